-- What was last found of each trigger, and the times in which it may have missed changes.

CREATE TABLE IF NOT EXISTS rowcall_diagnosis (
    trigger_name VARCHAR(100) NOT NULL PRIMARY KEY,
    capture MEDIUMTEXT,
    verified_at BIGINT,
    problem MEDIUMTEXT,
    problem_since BIGINT,
    warnings MEDIUMTEXT NOT NULL
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE IF NOT EXISTS rowcall_gap (
    trigger_name VARCHAR(100) NOT NULL,
    id VARCHAR(36) NOT NULL,
    began_at BIGINT,
    ended_at BIGINT,
    cause MEDIUMTEXT NOT NULL,
    PRIMARY KEY (trigger_name, id)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;
