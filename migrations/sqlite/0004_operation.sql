-- Timed pauses and schedules, what holds a trigger up, discards that are asked for, and alerts.

CREATE TABLE IF NOT EXISTS rowcall_timer (
    trigger_name TEXT NOT NULL PRIMARY KEY,
    paused_until BIGINT,
    schedule TEXT NOT NULL,
    scheduled_through BIGINT NOT NULL,
    run_by TEXT NOT NULL
);

CREATE TABLE IF NOT EXISTS rowcall_underway (
    firing_id TEXT NOT NULL PRIMARY KEY,
    trigger_name TEXT NOT NULL,
    lease_token TEXT NOT NULL,
    runner TEXT NOT NULL,
    process_id BIGINT,
    began_at BIGINT NOT NULL,
    stalls_at BIGINT NOT NULL,
    row_keys TEXT NOT NULL,
    is_interrupted BOOLEAN NOT NULL
);

CREATE TABLE IF NOT EXISTS rowcall_lock (
    trigger_name TEXT NOT NULL PRIMARY KEY,
    since BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    cause TEXT NOT NULL,
    row_keys TEXT NOT NULL
);

CREATE TABLE IF NOT EXISTS rowcall_discard (
    id TEXT NOT NULL PRIMARY KEY,
    trigger_name TEXT NOT NULL,
    row_key TEXT NOT NULL,
    expires_at BIGINT NOT NULL,
    stage TEXT NOT NULL,
    error TEXT
);

CREATE TABLE IF NOT EXISTS rowcall_tried (
    trigger_name TEXT NOT NULL PRIMARY KEY,
    digests BLOB NOT NULL
);

CREATE TABLE IF NOT EXISTS rowcall_told (
    trigger_name TEXT NOT NULL PRIMARY KEY,
    revision BIGINT NOT NULL,
    problems TEXT NOT NULL,
    parked_at BIGINT NOT NULL,
    silence_at BIGINT NOT NULL,
    gaps BIGINT NOT NULL
);

CREATE TABLE IF NOT EXISTS rowcall_alert (
    id TEXT NOT NULL,
    channel TEXT NOT NULL,
    body TEXT NOT NULL,
    made_at BIGINT NOT NULL,
    due_at BIGINT NOT NULL,
    error TEXT,
    PRIMARY KEY (channel, id)
);
