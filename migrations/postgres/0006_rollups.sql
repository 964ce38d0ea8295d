CREATE INDEX digests_by_time ON digests (started_at);

-- The digests of a period's plain turns, added up. Times are in microseconds. A period with few turns has no row.
CREATE TABLE rollups (
    length BIGINT NOT NULL,
    start BIGINT NOT NULL,
    body BYTEA NOT NULL,
    PRIMARY KEY (length, start)
);
-- Each row outdates the rollup of its period, and those of the longer periods around it. An id is never used again.
CREATE TABLE changed_periods (
    id BIGSERIAL PRIMARY KEY,
    length BIGINT NOT NULL,
    start BIGINT NOT NULL
);
CREATE INDEX changed_periods_by_time ON changed_periods (length, start);
INSERT INTO changed_periods (length, start) SELECT DISTINCT 900000000, started_at - started_at % 900000000 FROM digests;
