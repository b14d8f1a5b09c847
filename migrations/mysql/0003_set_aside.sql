-- Changes are set aside one by one and in order, a lease's rows have verdicts of their own, and what
-- is stored for a trigger says what it is about.

CREATE TABLE IF NOT EXISTS rowcall_set_aside (
    trigger_name VARCHAR(100) NOT NULL,
    serial BIGINT NOT NULL,
    item LONGBLOB NOT NULL,
    waits_for VARCHAR(36) NOT NULL,
    failures INTEGER NOT NULL,
    attempts INTEGER NOT NULL,
    successes_before BIGINT NOT NULL,
    successes_seen BIGINT NOT NULL,
    since BIGINT NOT NULL,
    due_at BIGINT NOT NULL,
    error MEDIUMTEXT NOT NULL,
    -- In hexadecimal: the change's ID, and a digest of the content that it stands for.
    sent_as VARCHAR(64) NOT NULL,
    PRIMARY KEY (trigger_name, serial),
    INDEX rowcall_set_aside_wait (trigger_name, waits_for, serial)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE IF NOT EXISTS rowcall_lane (
    trigger_name VARCHAR(100) NOT NULL,
    lane VARCHAR(36) NOT NULL,
    serial BIGINT NOT NULL,
    PRIMARY KEY (trigger_name, lane, serial),
    INDEX rowcall_lane_serial (trigger_name, serial)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE IF NOT EXISTS rowcall_counter (
    trigger_name VARCHAR(100) NOT NULL PRIMARY KEY,
    last_serial BIGINT NOT NULL,
    -- In microseconds: when `max-rate` next lets a row go.
    rate_at BIGINT NOT NULL
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE IF NOT EXISTS rowcall_subject (
    trigger_name VARCHAR(100) NOT NULL PRIMARY KEY,
    table_digest VARCHAR(36) NOT NULL,
    description MEDIUMTEXT NOT NULL,
    INDEX rowcall_subject_table (table_digest)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE IF NOT EXISTS rowcall_lease_part (
    first_id BIGINT NOT NULL,
    part INTEGER NOT NULL,
    verdict VARCHAR(36) NOT NULL,
    data LONGBLOB NOT NULL,
    PRIMARY KEY (first_id, part)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

-- For a second run, after one that ended just before its version was noted.
CREATE TABLE IF NOT EXISTS rowcall_lease_keys (first_id BIGINT PRIMARY KEY, part INTEGER, data BLOB);
CREATE TABLE IF NOT EXISTS rowcall_suspect (
    trigger_name VARCHAR(100) PRIMARY KEY, key_digest TEXT, item BLOB, failures INTEGER, attempts INTEGER,
    successes_before BIGINT, successes_seen BIGINT, since BIGINT, due_at BIGINT, parked BOOLEAN, error TEXT
);

INSERT IGNORE INTO rowcall_lease_part
SELECT k.first_id, k.part, l.verdict, k.data FROM rowcall_lease_keys k JOIN rowcall_lease l ON l.first_id = k.first_id;

INSERT IGNORE INTO rowcall_set_aside
SELECT trigger_name, ROW_NUMBER() OVER (PARTITION BY trigger_name ORDER BY since, key_digest), item,
       CASE WHEN parked THEN 'person' ELSE 'time' END,
       failures, attempts, successes_before, successes_seen, since, due_at, error, ''
FROM rowcall_suspect;

INSERT IGNORE INTO rowcall_lane
SELECT trigger_name, key_digest, ROW_NUMBER() OVER (PARTITION BY trigger_name ORDER BY since, key_digest) FROM rowcall_suspect;

INSERT IGNORE INTO rowcall_counter SELECT trigger_name, COUNT(*), 0 FROM rowcall_suspect GROUP BY trigger_name;

DROP TABLE rowcall_lease_keys;
DROP TABLE rowcall_suspect;
