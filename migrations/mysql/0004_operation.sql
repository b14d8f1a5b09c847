-- Timed pauses and schedules, what holds a trigger up, discards that are asked for, and alerts.

CREATE TABLE IF NOT EXISTS rowcall_timer (
    trigger_name VARCHAR(100) NOT NULL PRIMARY KEY,
    paused_until BIGINT,
    schedule MEDIUMTEXT NOT NULL,
    scheduled_through BIGINT NOT NULL,
    run_by VARCHAR(100) NOT NULL
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE IF NOT EXISTS rowcall_underway (
    firing_id VARCHAR(100) NOT NULL PRIMARY KEY,
    trigger_name VARCHAR(100) NOT NULL,
    lease_token VARCHAR(100) NOT NULL,
    runner MEDIUMTEXT NOT NULL,
    process_id BIGINT,
    began_at BIGINT NOT NULL,
    stalls_at BIGINT NOT NULL,
    row_keys MEDIUMTEXT NOT NULL,
    is_interrupted BOOLEAN NOT NULL
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE IF NOT EXISTS rowcall_lock (
    trigger_name VARCHAR(100) NOT NULL PRIMARY KEY,
    since BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    cause MEDIUMTEXT NOT NULL,
    row_keys MEDIUMTEXT NOT NULL
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE IF NOT EXISTS rowcall_discard (
    id VARCHAR(100) NOT NULL PRIMARY KEY,
    trigger_name VARCHAR(100) NOT NULL,
    row_key MEDIUMTEXT NOT NULL,
    expires_at BIGINT NOT NULL,
    stage VARCHAR(100) NOT NULL,
    error MEDIUMTEXT
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE IF NOT EXISTS rowcall_tried (
    trigger_name VARCHAR(100) NOT NULL PRIMARY KEY,
    digests LONGBLOB NOT NULL
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE IF NOT EXISTS rowcall_told (
    trigger_name VARCHAR(100) NOT NULL PRIMARY KEY,
    revision BIGINT NOT NULL,
    problems MEDIUMTEXT NOT NULL,
    parked_at BIGINT NOT NULL,
    silence_at BIGINT NOT NULL,
    gaps BIGINT NOT NULL
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE IF NOT EXISTS rowcall_alert (
    id VARCHAR(100) NOT NULL,
    channel VARCHAR(100) NOT NULL,
    body MEDIUMTEXT NOT NULL,
    made_at BIGINT NOT NULL,
    due_at BIGINT NOT NULL,
    error MEDIUMTEXT,
    PRIMARY KEY (channel, id)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;
