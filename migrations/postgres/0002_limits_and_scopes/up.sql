-- Logical replication rejects an UPDATE of a table that has no primary key.
ALTER TABLE store_state ADD COLUMN id bigint PRIMARY KEY DEFAULT 1 CHECK (id = 1);

-- Version 0.1.0 does not check the schema version while it runs. It reads this table in every
-- transaction, so the new name stops it.
ALTER TABLE epoch_witness RENAME TO epoch_server_identity;

-- Whether a new session would be read-only. ALTER DATABASE and ALTER ROLE do not reach the sessions
-- that are open, so their stored settings are read here, the most specific first.
CREATE FUNCTION is_read_only() RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN current_setting('default_transaction_read_only')::boolean OR coalesce((
        SELECT split_part(setting, '=', 2)::boolean
        FROM pg_db_role_setting, unnest(setconfig) AS setting
        WHERE starts_with(setting, 'default_transaction_read_only=')
          AND setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
          AND setrole IN (0, (SELECT oid FROM pg_roles WHERE rolname = session_user))
        ORDER BY setrole = 0, setdatabase = 0 LIMIT 1), false);
END $$;

-- Keeps a new epoch or a migration from starting until this transaction ends. Returns the identity
-- of the latest epoch's row and the schema version. Returns null on a read-only server, and if the
-- lock is taken: the caller already holds locks on tables, so it must not wait.
-- Unlike a subquery, a function sees what committed after the calling statement began.
CREATE OR REPLACE FUNCTION hold_epoch() RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    epoch_row text;
BEGIN
    IF pg_try_advisory_xact_lock_shared(1685218932, 1) AND NOT is_read_only() THEN
        SELECT concat_ws('/', id, tableoid, xmin, (SELECT max(version) FROM __diesel_schema_migrations))
        INTO epoch_row FROM epochs ORDER BY number DESC LIMIT 1;
    END IF;
    RETURN epoch_row;
END $$;

-- For whom approvals are queued: every scope that any server's settings gave a webhook. An empty
-- `merchant` means all merchants, and is then the webhook's only row.
CREATE TABLE webhook_scopes (
    name text COLLATE "C" NOT NULL,
    merchant text COLLATE "C" NOT NULL,
    PRIMARY KEY (name, merchant)
);
INSERT INTO webhook_scopes SELECT name, coalesce(merchant, '') FROM webhooks;
DROP TABLE webhooks;

-- A name is unique within a merchant, so that one merchant cannot probe for another's. An existing
-- key's id is its name, from which its idempotency records were derived.
ALTER TABLE api_keys ADD COLUMN id text COLLATE "C";
UPDATE api_keys SET id = name;
ALTER TABLE api_keys DROP CONSTRAINT api_keys_pkey, ADD PRIMARY KEY (id);
CREATE UNIQUE INDEX api_keys_by_name ON api_keys (name, coalesce(merchant, ''));

ALTER TABLE sign_ins RENAME COLUMN key_name TO key_id;
CREATE INDEX sign_ins_by_key ON sign_ins (key_id, kind, expires_at);

-- The audited rejections of one token, or of one API key on one draft, in the current window.
CREATE TABLE rejection_counters (
    id bytea PRIMARY KEY,
    rejection_count bigint NOT NULL,
    window_ends_at timestamptz NOT NULL
);
CREATE INDEX rejection_counters_by_window_end ON rejection_counters (window_ends_at);

-- Finds the waiting drafts that are dated in the future, after the clock was set back.
CREATE INDEX drafts_claimable_without_lease ON drafts (claimable_at, id)
    WHERE claimable_at IS NOT NULL AND lease_seconds IS NULL;
