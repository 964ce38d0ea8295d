-- `sealed` holds what redaction took out of a row, encrypted with a key that is not in the store.
ALTER TABLE journal ADD COLUMN sealed BLOB;
-- `private` held the same unencrypted. Opening the store seals it, and finds it by this index.
CREATE INDEX journal_unsealed ON journal (turn_key) WHERE private IS NOT NULL;

ALTER TABLE shared_values ADD COLUMN sealed BLOB;
-- For a user's state, the turn that wrote it last. Deleting that turn deletes the value.
ALTER TABLE shared_values ADD COLUMN turn_id TEXT;
CREATE INDEX shared_values_by_turn ON shared_values (turn_id) WHERE turn_id IS NOT NULL;

-- In hex. New pseudonyms are made with the store's own key; the others came with imported stores.
CREATE TABLE pseudonym_keys (
    key TEXT PRIMARY KEY,
    is_own BIGINT NOT NULL
);
CREATE UNIQUE INDEX pseudonym_keys_own ON pseudonym_keys (is_own) WHERE is_own = 1;

-- Words are now normalised, and replaced text is dropped. A negative `since` indexes the whole turn again.
DELETE FROM unindexed;
INSERT INTO unindexed (turn_key, since, revision, queued_at) SELECT key, -1, 0, 0 FROM turns;
