-- Times are microseconds since 1970. A `body` is compressed; see src/store/codec.rs.

-- One row. Every write transaction updates it first, which on PostgreSQL makes writers take turns.
CREATE TABLE totals (
    last_key INTEGER NOT NULL,
    turns INTEGER NOT NULL,
    spans INTEGER NOT NULL
);
INSERT INTO totals VALUES (0, 0, 0);

CREATE TABLE turns (
    key INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    project TEXT,
    environment TEXT,
    conversation_id TEXT,
    user_id TEXT,
    forked_from TEXT,
    status TEXT NOT NULL,
    error_count INTEGER NOT NULL,
    span_count INTEGER NOT NULL,
    listed INTEGER NOT NULL,
    started_at INTEGER NOT NULL,
    -- Sort keys; -1 is unknown.
    duration_us INTEGER NOT NULL,
    cost_nano_usd INTEGER NOT NULL,
    heard_at INTEGER NOT NULL,
    -- When the sender counts as silent; null while nothing is expected of it.
    silent_at INTEGER,
    body BLOB NOT NULL
);
CREATE INDEX turns_by_time ON turns (started_at);
CREATE INDEX turns_by_duration ON turns (duration_us);
CREATE INDEX turns_by_cost ON turns (cost_nano_usd);
CREATE INDEX turns_by_status ON turns (status, started_at);
CREATE INDEX turns_by_conversation ON turns (conversation_id, started_at) WHERE conversation_id IS NOT NULL;
CREATE INDEX turns_by_user ON turns (user_id, started_at) WHERE user_id IS NOT NULL;
CREATE INDEX turns_by_fork ON turns (forked_from) WHERE forked_from IS NOT NULL;
CREATE INDEX turns_by_silence ON turns (silent_at) WHERE silent_at IS NOT NULL;

-- The key is the turn's key shifted left by 24 bits plus the span's position, so a turn's spans lie together.
CREATE TABLE spans (
    key INTEGER PRIMARY KEY,
    id TEXT NOT NULL,
    body BLOB NOT NULL
);

-- Pieces of large payloads, stored once however many spans repeat them.
CREATE TABLE chunks (
    hash BLOB NOT NULL UNIQUE,
    body BLOB NOT NULL
);
CREATE TABLE chunk_uses (
    turn_key INTEGER NOT NULL,
    hash BLOB NOT NULL,
    PRIMARY KEY (turn_key, hash)
) WITHOUT ROWID;
CREATE INDEX chunk_uses_by_hash ON chunk_uses (hash);

-- Turns whose changes after revision `since` are not yet in `search` and `digests`.
CREATE TABLE unindexed (
    turn_key INTEGER PRIMARY KEY,
    since INTEGER NOT NULL,
    revision INTEGER NOT NULL,
    queued_at INTEGER NOT NULL
);
-- The rowid is the turn's key shifted left by 24 bits plus the revision indexed.
CREATE VIRTUAL TABLE search USING fts5(words, content='', contentless_delete=1, detail=none, tokenize='ascii');
CREATE VIRTUAL TABLE search_words USING fts5vocab(search, instance);
CREATE TABLE digests (
    turn_key INTEGER PRIMARY KEY,
    started_at INTEGER NOT NULL,
    facets TEXT NOT NULL,
    body BLOB NOT NULL
);

-- The outcome of each step of the server's own runs. `private` is the unredacted body, kept only for a pause.
CREATE TABLE journal (
    turn_key INTEGER NOT NULL,
    step TEXT NOT NULL,
    body BLOB NOT NULL,
    private BLOB,
    PRIMARY KEY (turn_key, step)
);

-- The server's own unfinished turns. `state` is queued, active or parked.
CREATE TABLE runs (
    turn_id TEXT PRIMARY KEY,
    conversation_id TEXT NOT NULL,
    state TEXT NOT NULL,
    owner TEXT NOT NULL,
    beat_at INTEGER NOT NULL,
    stop_asked INTEGER NOT NULL DEFAULT 0
);
CREATE UNIQUE INDEX runs_one_at_a_time ON runs (conversation_id) WHERE state <> 'queued';

-- Values shared between conversations: bot state, user state and breakpoints. `name` and `value` are JSON.
CREATE TABLE shared_values (
    scope TEXT NOT NULL,
    name TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (scope, name)
);
