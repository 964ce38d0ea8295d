CREATE INDEX turns_by_project ON turns (project, started_at, key) WHERE project IS NOT NULL;
-- Retention counts the age of these from when they came.
CREATE INDEX turns_from_the_future ON turns (heard_at) WHERE started_at > heard_at;

-- The project of the key that stored the row. Null for a key that reaches all of them.
ALTER TABLE early_scores ADD COLUMN project TEXT;
ALTER TABLE eval_runs ADD COLUMN project TEXT;

CREATE TABLE access_keys (
    hash TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    role TEXT NOT NULL,
    project TEXT,
    created_at BIGINT NOT NULL,
    revoked_at BIGINT
);
CREATE UNIQUE INDEX access_keys_by_name ON access_keys (name) WHERE revoked_at IS NULL;

-- Set for a chunk that lists others. It is negative, and stands in `chunk_uses` where a turn's key would.
ALTER TABLE chunks ADD COLUMN list_key BIGINT;

-- Writers no longer take turns at one row. Each adds to the row of its own backend, and the counts are the sums.
LOCK TABLE totals;
CREATE SEQUENCE turn_keys;
SELECT setval('turn_keys', last_key + 1, false) FROM totals;
-- Without this column, a replica of an older version stops writing, and cannot give a key out twice.
ALTER TABLE totals DROP COLUMN last_key;
ALTER TABLE totals ADD COLUMN writer BIGINT NOT NULL DEFAULT 0 PRIMARY KEY;

-- A replica reads the rows whose transactions its last snapshot did not see.
ALTER TABLE changes ADD COLUMN xid BIGINT NOT NULL DEFAULT txid_current();
ALTER TABLE changes ADD COLUMN replica TEXT;
CREATE INDEX changes_by_xid ON changes (xid);
