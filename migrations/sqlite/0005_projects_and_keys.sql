CREATE INDEX turns_by_project ON turns (project, started_at) WHERE project IS NOT NULL;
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
    created_at INTEGER NOT NULL,
    revoked_at INTEGER
);
CREATE UNIQUE INDEX access_keys_by_name ON access_keys (name) WHERE revoked_at IS NULL;

-- Set for a chunk that lists others. It is negative, and stands in `chunk_uses` where a turn's key would.
ALTER TABLE chunks ADD COLUMN list_key INTEGER;

-- Fewer and larger merges.
INSERT INTO search (search, rank) VALUES ('automerge', 8), ('crisismerge', 32), ('hashsize', 4194304);
