-- Other names that a turn is found by: `turn:` and the id of a turn that was joined to it, or `provider:` and the id
-- that a model's provider gave one of its replies or tool calls. `at` is when the proxy saw that.
CREATE TABLE turn_links (
    name TEXT NOT NULL,
    turn_key BIGINT NOT NULL,
    at BIGINT NOT NULL
);
CREATE INDEX turn_links_by_name ON turn_links (name);
CREATE INDEX turn_links_by_turn ON turn_links (turn_key);

-- One row. Turns with a key under `below_key` have yet to be read by the OTLP readers of this `version`.
CREATE TABLE rereading (
    version BIGINT NOT NULL,
    below_key BIGINT NOT NULL
);
INSERT INTO rereading SELECT 2, last_key + 1 FROM totals;
