-- Times are microseconds since 1970. A `body` is compressed; see src/store/codec.rs.

-- One row. Every write transaction updates it first, which on PostgreSQL makes writers take turns.
CREATE TABLE totals (
    last_key BIGINT NOT NULL,
    turns BIGINT NOT NULL,
    spans BIGINT NOT NULL
);
INSERT INTO totals VALUES (0, 0, 0);

CREATE TABLE turns (
    key BIGINT PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    project TEXT,
    environment TEXT,
    conversation_id TEXT,
    user_id TEXT,
    forked_from TEXT,
    status TEXT NOT NULL,
    error_count BIGINT NOT NULL,
    span_count BIGINT NOT NULL,
    listed BIGINT NOT NULL,
    started_at BIGINT NOT NULL,
    -- Sort keys; -1 is unknown.
    duration_us BIGINT NOT NULL,
    cost_nano_usd BIGINT NOT NULL,
    heard_at BIGINT NOT NULL,
    -- When the sender counts as silent; null while nothing is expected of it.
    silent_at BIGINT,
    body BYTEA NOT NULL
);
CREATE INDEX turns_by_time ON turns (started_at, key);
CREATE INDEX turns_by_duration ON turns (duration_us, key);
CREATE INDEX turns_by_cost ON turns (cost_nano_usd, key);
CREATE INDEX turns_by_status ON turns (status, started_at, key);
CREATE INDEX turns_by_conversation ON turns (conversation_id, started_at, key) WHERE conversation_id IS NOT NULL;
CREATE INDEX turns_by_user ON turns (user_id, started_at, key) WHERE user_id IS NOT NULL;
CREATE INDEX turns_by_fork ON turns (forked_from) WHERE forked_from IS NOT NULL;
CREATE INDEX turns_by_silence ON turns (silent_at) WHERE silent_at IS NOT NULL;

-- The key is the turn's key shifted left by 24 bits plus the span's position, so a turn's spans lie together.
CREATE TABLE spans (
    key BIGINT PRIMARY KEY,
    id TEXT NOT NULL,
    body BYTEA NOT NULL
);

-- Pieces of large payloads, stored once however many spans repeat them.
CREATE TABLE chunks (
    hash BYTEA NOT NULL UNIQUE,
    body BYTEA NOT NULL
);
CREATE TABLE chunk_uses (
    turn_key BIGINT NOT NULL,
    hash BYTEA NOT NULL,
    PRIMARY KEY (turn_key, hash)
);
CREATE INDEX chunk_uses_by_hash ON chunk_uses (hash);

-- Turns whose changes after revision `since` are not yet in `search` and `digests`.
CREATE TABLE unindexed (
    turn_key BIGINT PRIMARY KEY,
    since BIGINT NOT NULL,
    revision BIGINT NOT NULL,
    queued_at BIGINT NOT NULL
);
-- The key is the turn's key shifted left by 24 bits plus the revision indexed.
CREATE TABLE search (
    key BIGINT NOT NULL,
    words TSVECTOR NOT NULL
);
CREATE INDEX search_by_key ON search (key);
CREATE INDEX search_by_word ON search USING GIN (words);
CREATE TABLE digests (
    turn_key BIGINT PRIMARY KEY,
    started_at BIGINT NOT NULL,
    facets TEXT NOT NULL,
    body BYTEA NOT NULL
);

-- The outcome of each step of the server's own runs. `private` is the unredacted body, kept only for a pause.
CREATE TABLE journal (
    turn_key BIGINT NOT NULL,
    step TEXT NOT NULL,
    body BYTEA NOT NULL,
    private BYTEA,
    PRIMARY KEY (turn_key, step)
);

-- The server's own unfinished turns. `state` is queued, active or parked.
CREATE TABLE runs (
    turn_id TEXT PRIMARY KEY,
    conversation_id TEXT NOT NULL,
    state TEXT NOT NULL,
    owner TEXT NOT NULL,
    beat_at BIGINT NOT NULL,
    stop_asked BIGINT NOT NULL DEFAULT 0
);
CREATE UNIQUE INDEX runs_one_at_a_time ON runs (conversation_id) WHERE state <> 'queued';

-- Values shared between conversations: bot state, user state and breakpoints. `name` and `value` are JSON.
CREATE TABLE shared_values (
    scope TEXT NOT NULL,
    name TEXT NOT NULL,
    value TEXT NOT NULL
);
-- A B-tree would refuse a long name. The write lock keeps names unique.
CREATE INDEX shared_values_by_scope ON shared_values USING hash (scope);

-- Committed events on their way to the other replicas, which a NOTIFY of the id wakes. Kept for a minute.
CREATE UNLOGGED TABLE changes (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at TIMESTAMPTZ NOT NULL DEFAULT now(),
    body BYTEA NOT NULL
);
