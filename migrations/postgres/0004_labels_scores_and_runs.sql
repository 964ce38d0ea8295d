-- The label of the test run that a turn belongs to.
ALTER TABLE turns ADD COLUMN test_run TEXT;
CREATE INDEX turns_by_test_run ON turns (test_run, started_at) WHERE test_run IS NOT NULL;

-- These three are derived from the spans. `kind` is 0 for a plain turn, 1 for a fork and 2 for a turn of a test run.
DROP TABLE digests;
CREATE TABLE digests (
    turn_key BIGINT PRIMARY KEY,
    started_at BIGINT NOT NULL,
    kind BIGINT NOT NULL,
    body BYTEA NOT NULL
);
-- `name` is that of a filter. `number` is set where `text` is one.
CREATE TABLE labels (
    name TEXT COLLATE "C" NOT NULL,
    text TEXT COLLATE "C" NOT NULL,
    started_at BIGINT NOT NULL,
    turn_key BIGINT NOT NULL,
    kind BIGINT NOT NULL,
    number DOUBLE PRECISION,
    PRIMARY KEY (name, text, started_at, turn_key)
);
CREATE INDEX labels_by_turn ON labels (turn_key, name);
-- Hashes and numbers of the arguments and results of a turn's tool calls.
CREATE TABLE sketches (
    turn_key BIGINT PRIMARY KEY,
    body BYTEA NOT NULL
);
DELETE FROM unindexed;
INSERT INTO unindexed (turn_key, since, revision, queued_at) SELECT key, -1, 0, 0 FROM turns;

-- Scores whose turn has not come. All others are in their turn's body.
CREATE TABLE early_scores (
    turn_id TEXT NOT NULL,
    at BIGINT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX early_scores_by_turn ON early_scores (turn_id);

-- Each `body` is JSON.
CREATE TABLE eval_runs (
    id TEXT PRIMARY KEY,
    label TEXT NOT NULL,
    started_at BIGINT NOT NULL,
    body TEXT NOT NULL
);
CREATE TABLE eval_attempts (
    run_id TEXT NOT NULL,
    place TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (run_id, place)
);

-- What only one replica may do, such as one firing of a schedule, and sums that all of them add to.
CREATE TABLE claims (
    name TEXT PRIMARY KEY,
    at BIGINT NOT NULL,
    amount DOUBLE PRECISION NOT NULL
);
CREATE INDEX claims_by_time ON claims (at);
-- Alerts that the webhook has not yet taken.
CREATE TABLE alerts (
    name TEXT PRIMARY KEY,
    due_at BIGINT NOT NULL,
    attempts BIGINT NOT NULL,
    body TEXT NOT NULL
);
