-- Each capture's journal. Its changes are numbered from 1, and those up to expired_number are gone.

CREATE TABLE IF NOT EXISTS rowcall_journal (
    trigger_name VARCHAR(100) NOT NULL PRIMARY KEY,
    id VARCHAR(100) NOT NULL,
    last_number BIGINT NOT NULL,
    expired_number BIGINT NOT NULL,
    written_bytes BIGINT NOT NULL,
    expired_bytes BIGINT NOT NULL
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE IF NOT EXISTS rowcall_journal_page (
    trigger_name VARCHAR(100) NOT NULL,
    last_number BIGINT NOT NULL,
    part INTEGER NOT NULL,
    parts INTEGER NOT NULL,
    first_number BIGINT NOT NULL,
    written_at BIGINT NOT NULL,
    bytes_through BIGINT NOT NULL,
    data LONGBLOB NOT NULL,
    PRIMARY KEY (trigger_name, last_number, part)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;
