-- Every table has a primary key, which replication tools need. SQLite cannot add one in place.
ALTER TABLE store_state RENAME TO old_store_state;
CREATE TABLE store_state (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    commits INTEGER NOT NULL
) STRICT;
INSERT INTO store_state SELECT 1, commits FROM old_store_state;
DROP TABLE old_store_state;

ALTER TABLE receipts RENAME TO old_receipts;
CREATE TABLE receipts (
    id BLOB NOT NULL PRIMARY KEY,
    fingerprint BLOB NOT NULL,
    created_at TEXT NOT NULL,
    outcome TEXT NOT NULL
) STRICT;
INSERT INTO receipts SELECT id, fingerprint, created_at, outcome FROM old_receipts;
DROP TABLE old_receipts;
CREATE INDEX receipts_by_age ON receipts (created_at);

-- For whom approvals are queued: every scope that any server's settings gave a webhook. An empty
-- `merchant` means all merchants, and is then the webhook's only row.
CREATE TABLE webhook_scopes (
    name TEXT NOT NULL,
    merchant TEXT NOT NULL,
    PRIMARY KEY (name, merchant)
) STRICT;
INSERT INTO webhook_scopes SELECT name, coalesce(merchant, '') FROM webhooks;
DROP TABLE webhooks;

-- A name is unique within a merchant, so that one merchant cannot probe for another's. An existing
-- key's id is its name, from which its idempotency records were derived.
ALTER TABLE api_keys RENAME TO old_api_keys;
CREATE TABLE api_keys (
    id TEXT NOT NULL PRIMARY KEY,
    name TEXT NOT NULL,
    role TEXT NOT NULL,
    merchant TEXT,
    created_at TEXT NOT NULL,
    revoked_at TEXT,
    secret_hash BLOB NOT NULL UNIQUE
) STRICT;
INSERT INTO api_keys
SELECT name, name, role, merchant, created_at, revoked_at, secret_hash FROM old_api_keys;
DROP TABLE old_api_keys;
CREATE UNIQUE INDEX api_keys_by_name ON api_keys (name, coalesce(merchant, ''));

ALTER TABLE sign_ins RENAME COLUMN key_name TO key_id;
CREATE INDEX sign_ins_by_key ON sign_ins (key_id, kind, expires_at);

-- The audited rejections of one token, or of one API key on one draft, in the current window.
CREATE TABLE rejection_counters (
    id BLOB NOT NULL PRIMARY KEY,
    rejection_count INTEGER NOT NULL,
    window_ends_at TEXT NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX rejection_counters_by_window_end ON rejection_counters (window_ends_at);

-- Finds the waiting drafts that are dated in the future, after the clock was set back.
CREATE INDEX drafts_claimable_without_lease ON drafts (claimable_at, id)
    WHERE claimable_at IS NOT NULL AND lease_seconds IS NULL;
