-- Timed pauses and schedules, what holds a trigger up, discards that are asked for, and alerts.

CREATE TABLE IF NOT EXISTS rowcall_timer (
    trigger_name TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    paused_until BIGINT,
    schedule TEXT NOT NULL,
    scheduled_through BIGINT NOT NULL,
    run_by TEXT COLLATE "C" NOT NULL
);

CREATE TABLE IF NOT EXISTS rowcall_underway (
    firing_id TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    trigger_name TEXT COLLATE "C" NOT NULL,
    lease_token TEXT COLLATE "C" NOT NULL,
    runner TEXT NOT NULL,
    process_id BIGINT,
    began_at BIGINT NOT NULL,
    stalls_at BIGINT NOT NULL,
    row_keys TEXT NOT NULL,
    is_interrupted BOOLEAN NOT NULL
);

CREATE TABLE IF NOT EXISTS rowcall_lock (
    trigger_name TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    since BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    cause TEXT NOT NULL,
    row_keys TEXT NOT NULL
);

CREATE TABLE IF NOT EXISTS rowcall_discard (
    id TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    trigger_name TEXT COLLATE "C" NOT NULL,
    row_key TEXT NOT NULL,
    expires_at BIGINT NOT NULL,
    stage TEXT COLLATE "C" NOT NULL,
    error TEXT
);

CREATE TABLE IF NOT EXISTS rowcall_tried (
    trigger_name TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    digests BYTEA NOT NULL
);

CREATE TABLE IF NOT EXISTS rowcall_told (
    trigger_name TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    revision BIGINT NOT NULL,
    problems TEXT NOT NULL,
    parked_at BIGINT NOT NULL,
    silence_at BIGINT NOT NULL,
    gaps BIGINT NOT NULL
);

CREATE TABLE IF NOT EXISTS rowcall_alert (
    id TEXT COLLATE "C" NOT NULL,
    channel TEXT COLLATE "C" NOT NULL,
    body TEXT NOT NULL,
    made_at BIGINT NOT NULL,
    due_at BIGINT NOT NULL,
    error TEXT,
    PRIMARY KEY (channel, id)
);
