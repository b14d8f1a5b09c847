-- Changes are set aside one by one and in order, a lease's rows have verdicts of their own, and what
-- is stored for a trigger says what it is about.

CREATE TABLE IF NOT EXISTS rowcall_set_aside (
    trigger_name TEXT NOT NULL,
    serial BIGINT NOT NULL,
    item BLOB NOT NULL,
    waits_for TEXT NOT NULL,
    failures INTEGER NOT NULL,
    attempts INTEGER NOT NULL,
    successes_before BIGINT NOT NULL,
    successes_seen BIGINT NOT NULL,
    since BIGINT NOT NULL,
    due_at BIGINT NOT NULL,
    error TEXT NOT NULL,
    -- In hexadecimal: the change's ID, and a digest of the content that it stands for.
    sent_as TEXT NOT NULL,
    PRIMARY KEY (trigger_name, serial)
) WITHOUT ROWID;
CREATE INDEX rowcall_set_aside_wait ON rowcall_set_aside (trigger_name, waits_for, serial);

CREATE TABLE IF NOT EXISTS rowcall_lane (
    trigger_name TEXT NOT NULL,
    lane TEXT NOT NULL,
    serial BIGINT NOT NULL,
    PRIMARY KEY (trigger_name, lane, serial)
) WITHOUT ROWID;
CREATE INDEX rowcall_lane_serial ON rowcall_lane (trigger_name, serial);

CREATE TABLE IF NOT EXISTS rowcall_counter (
    trigger_name TEXT NOT NULL PRIMARY KEY,
    last_serial BIGINT NOT NULL,
    -- In microseconds: when `max-rate` next lets a row go.
    rate_at BIGINT NOT NULL
);

CREATE TABLE IF NOT EXISTS rowcall_subject (
    trigger_name TEXT NOT NULL PRIMARY KEY,
    table_digest TEXT NOT NULL,
    description TEXT NOT NULL
);
CREATE INDEX rowcall_subject_table ON rowcall_subject (table_digest);

CREATE TABLE IF NOT EXISTS rowcall_lease_part (
    first_id BIGINT NOT NULL,
    part INTEGER NOT NULL,
    verdict TEXT NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (first_id, part)
);

INSERT INTO rowcall_lease_part
SELECT k.first_id, k.part, l.verdict, k.data FROM rowcall_lease_keys k JOIN rowcall_lease l ON l.first_id = k.first_id;

INSERT INTO rowcall_set_aside
SELECT trigger_name, ROW_NUMBER() OVER (PARTITION BY trigger_name ORDER BY since, key_digest), item,
       CASE WHEN parked THEN 'person' ELSE 'time' END,
       failures, attempts, successes_before, successes_seen, since, due_at, error, ''
FROM rowcall_suspect;

INSERT INTO rowcall_lane
SELECT trigger_name, key_digest, ROW_NUMBER() OVER (PARTITION BY trigger_name ORDER BY since, key_digest) FROM rowcall_suspect;

INSERT INTO rowcall_counter SELECT trigger_name, COUNT(*), 0 FROM rowcall_suspect GROUP BY trigger_name;

DROP TABLE rowcall_lease_keys;
DROP TABLE rowcall_suspect;
