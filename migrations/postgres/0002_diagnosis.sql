-- What was last found of each trigger, and the times in which it may have missed changes.

CREATE TABLE IF NOT EXISTS rowcall_diagnosis (
    trigger_name TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    capture TEXT,
    verified_at BIGINT,
    problem TEXT,
    problem_since BIGINT,
    warnings TEXT NOT NULL
);

CREATE TABLE IF NOT EXISTS rowcall_gap (
    trigger_name TEXT COLLATE "C" NOT NULL,
    id TEXT COLLATE "C" NOT NULL,
    began_at BIGINT,
    ended_at BIGINT,
    cause TEXT NOT NULL,
    PRIMARY KEY (trigger_name, id)
);
