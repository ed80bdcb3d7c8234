-- Indexed text has the "C" collation: it compares fastest, and sorts as SQLite does.

CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION '% is append-only', TG_TABLE_NAME;
END $$;

-- Room in each page lets a save update its row in place, touching no index.
CREATE TABLE drafts (
    id text COLLATE "C" PRIMARY KEY,
    number text COLLATE "C" NOT NULL UNIQUE,
    merchant text COLLATE "C" NOT NULL,
    reference text COLLATE "C",
    authority text NOT NULL,
    created_at timestamptz NOT NULL,
    status text COLLATE "C" NOT NULL,
    supplier text COLLATE "C" NOT NULL,
    claimable_at timestamptz,
    edited_revision bigint,
    reviewed_revision bigint,
    feedback text,
    grant_id text,
    grant_epoch text,
    holder text,
    lease_seconds bigint,
    expired_grants bigint NOT NULL,
    currency text NOT NULL,
    order_by text COLLATE "C",
    -- Number, supplier and reference in capitals, since the databases fold case differently.
    search_text text COLLATE "C" NOT NULL DEFAULT '',
    -- A save changes the columns from here on, so no index covers them.
    high_water_generation bigint NOT NULL,
    lease_extended_at timestamptz,
    revision bigint NOT NULL,
    etag text NOT NULL,
    total numeric NOT NULL,
    line_count bigint NOT NULL,
    unpriced_lines bigint NOT NULL,
    sku_digest bigint NOT NULL,
    updated_at timestamptz NOT NULL
) WITH (fillfactor = 60);
CREATE UNIQUE INDEX drafts_by_reference ON drafts (reference, merchant)
    WHERE reference IS NOT NULL AND status <> 'deleted';
CREATE INDEX drafts_by_merchant ON drafts (merchant, id);
CREATE INDEX drafts_by_merchant_status ON drafts (merchant, status, id);
CREATE INDEX drafts_by_status ON drafts (status, id);
CREATE INDEX drafts_by_supplier ON drafts (supplier, id);
CREATE INDEX drafts_claimable ON drafts (claimable_at, id) WHERE claimable_at IS NOT NULL;
CREATE INDEX drafts_claimable_by_merchant ON drafts (merchant, claimable_at, id)
    WHERE claimable_at IS NOT NULL;

-- `content` is text because jsonb would reorder `metadata`. Cast it to query it.
CREATE TABLE draft_revisions (
    draft_id text COLLATE "C" NOT NULL,
    revision bigint NOT NULL,
    etag text NOT NULL,
    generation bigint,
    holder text,
    actor text NOT NULL,
    currency text NOT NULL,
    total numeric NOT NULL,
    created_at timestamptz NOT NULL,
    content text NOT NULL,
    PRIMARY KEY (draft_id, revision)
);
CREATE TRIGGER draft_revisions_refuse_change BEFORE UPDATE OR DELETE OR TRUNCATE ON draft_revisions
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();

-- The SKUs of each draft's current revision, for the `sku` filter and for flags.
CREATE TABLE draft_skus (
    draft_id text COLLATE "C" NOT NULL,
    sku text COLLATE "C" NOT NULL,
    merchant text COLLATE "C" NOT NULL,
    destination_digest bigint NOT NULL,
    overlaps_until_seconds bigint NOT NULL,
    -- The rest is set while the draft is approved.
    approved_at timestamptz,
    quantity_millionths bigint,
    unit_cost_millionths bigint,
    currency text,
    PRIMARY KEY (draft_id, sku)
);
CREATE INDEX draft_skus_overlapping
    ON draft_skus (sku, merchant, destination_digest, overlaps_until_seconds);
CREATE INDEX draft_skus_approved ON draft_skus (sku, merchant, approved_at)
    INCLUDE (quantity_millionths, unit_cost_millionths, currency) WHERE approved_at IS NOT NULL;

CREATE TABLE audit_events (
    id bigint PRIMARY KEY,
    occurred_at timestamptz NOT NULL,
    epoch text NOT NULL,
    merchant text COLLATE "C",
    draft_id text COLLATE "C",
    kind text COLLATE "C" NOT NULL,
    reason text COLLATE "C",
    operation text,
    actor text,
    request_id text,
    detail text,
    holder text COLLATE "C",
    generation bigint,
    high_water_generation bigint,
    revision bigint,
    currency text,
    total numeric,
    previous_holder text,
    previous_generation bigint,
    previous_expires_at timestamptz,
    current_holder text,
    attempted_total numeric,
    attempted_currency text
);
-- A search merges one run of one index for each kind. Columns after `id` spare it the table.
CREATE INDEX audit_events_by_kind ON audit_events (kind, id);
CREATE INDEX audit_events_by_draft_id ON audit_events (draft_id, kind, id);
CREATE INDEX audit_events_by_merchant ON audit_events (merchant, kind, id);
CREATE INDEX audit_events_by_reason ON audit_events (reason, kind, id, merchant)
    WHERE reason IS NOT NULL;
CREATE INDEX audit_events_by_holder ON audit_events (holder, kind, id, merchant, reason)
    WHERE holder IS NOT NULL;
CREATE TRIGGER audit_events_refuse_change BEFORE UPDATE OR DELETE OR TRUNCATE ON audit_events
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();

-- Takes the lock under which events are numbered, until the transaction ends, and gives the last id.
-- Unlike a subquery, a function sees what committed while it waited.
CREATE FUNCTION lock_audit_feed(wait_ms text) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('lock_timeout', wait_ms, true);
    PERFORM pg_advisory_xact_lock(1685218932, 2);
    RETURN coalesce((SELECT max(id) FROM audit_events), 0);
END $$;

-- The times in each completed block of 1,024 ids, which turn `since` and `until` into ids.
CREATE TABLE audit_blocks (
    first_id bigint PRIMARY KEY,
    earliest timestamptz NOT NULL,
    latest timestamptz NOT NULL
);

-- The takeovers and rejections in those blocks, by UTC day.
CREATE TABLE audit_conflict_days (
    merchant text COLLATE "C" NOT NULL,
    day text COLLATE "C" NOT NULL,
    kind text COLLATE "C" NOT NULL,
    reason text COLLATE "C" NOT NULL,
    events bigint NOT NULL,
    PRIMARY KEY (merchant, day, kind, reason)
);

CREATE VIEW takeovers AS
SELECT id, occurred_at, epoch, merchant, draft_id, reason, operation, actor, request_id,
       holder, generation, previous_holder, previous_generation, previous_expires_at,
       round(extract(epoch FROM occurred_at - previous_expires_at), 3) AS seconds_after_expiry,
       revision, currency, total
FROM audit_events
WHERE kind = 'takeover';

-- Each with the takeover that took the mark past its generation, if one did.
CREATE VIEW rejections AS
SELECT refused.id, refused.occurred_at, refused.epoch, refused.merchant, refused.draft_id,
       refused.reason, refused.operation, refused.actor, refused.request_id, refused.detail,
       refused.holder, refused.generation, refused.current_holder, refused.high_water_generation,
       refused.revision, refused.currency, refused.total,
       refused.attempted_currency, refused.attempted_total,
       takeover.id AS takeover_id, takeover.occurred_at AS taken_over_at,
       round(extract(epoch FROM refused.occurred_at - takeover.occurred_at), 3)
           AS seconds_after_takeover
FROM audit_events AS refused
LEFT JOIN audit_events AS takeover ON takeover.id = (
    SELECT id FROM audit_events AS earlier
    WHERE earlier.draft_id = refused.draft_id AND earlier.kind = 'takeover'
      AND earlier.id < refused.id
      AND earlier.previous_generation <= refused.generation
      AND earlier.generation > refused.generation
    -- The sum keeps the planner from walking back through the events of all drafts.
    ORDER BY earlier.id + 0 DESC LIMIT 1)
WHERE refused.kind = 'rejection';

-- The events, and the saves, which are the only revisions that have no event.
CREATE VIEW draft_timeline AS
SELECT draft_id, merchant, occurred_at, id AS event_id, kind, reason, actor, holder, generation,
       revision, currency, total, detail
FROM audit_events
WHERE draft_id IS NOT NULL
UNION ALL
SELECT saved.draft_id, drafts.merchant, saved.created_at, NULL, 'saved', NULL, saved.actor,
       saved.holder, saved.generation, saved.revision, saved.currency, saved.total, NULL
FROM draft_revisions AS saved JOIN drafts ON drafts.id = saved.draft_id
WHERE saved.revision > 1 AND saved.generation IS NOT NULL;

CREATE TABLE rejected_contents (
    event_id bigint PRIMARY KEY,
    draft_id text COLLATE "C" NOT NULL,
    grant_id text COLLATE "C" NOT NULL,
    content text NOT NULL
);
CREATE INDEX rejected_contents_by_grant ON rejected_contents (draft_id, grant_id);

-- The default compression costs more than all the rest of a save.
DO $$
BEGIN
    ALTER TABLE draft_revisions ALTER content SET COMPRESSION lz4;
    ALTER TABLE rejected_contents ALTER content SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    NULL;
END $$;

-- For whom approvals are queued. A server adds those in its settings when it starts.
CREATE TABLE webhooks (
    name text COLLATE "C" PRIMARY KEY,
    merchant text
);

-- The outbox. `snapshot` is the draft as the decision left it, without its content.
CREATE TABLE deliveries (
    draft_id text COLLATE "C" NOT NULL,
    webhook text COLLATE "C" NOT NULL,
    type text COLLATE "C" NOT NULL,
    draft_number text NOT NULL,
    merchant text NOT NULL,
    webhook_id text NOT NULL,
    queued_at timestamptz NOT NULL,
    state text NOT NULL,
    attempts bigint NOT NULL DEFAULT 0,
    failures bigint NOT NULL DEFAULT 0,
    failing_since timestamptz,
    last_failure text,
    next_attempt_at timestamptz,
    snapshot text NOT NULL,
    PRIMARY KEY (draft_id, webhook, type)
);
CREATE INDEX deliveries_due ON deliveries (webhook, next_attempt_at)
    WHERE next_attempt_at IS NOT NULL;
CREATE INDEX deliveries_undelivered ON deliveries (queued_at)
    WHERE state IN ('pending', 'sending', 'failed');

CREATE TABLE delivery_attempts (
    draft_id text COLLATE "C" NOT NULL,
    id bigint NOT NULL,
    webhook text NOT NULL,
    type text NOT NULL,
    webhook_id text NOT NULL,
    attempt bigint NOT NULL,
    outcome text NOT NULL,
    http_status bigint,
    detail text NOT NULL,
    started_at timestamptz NOT NULL,
    finished_at timestamptz,
    PRIMARY KEY (draft_id, id)
);

-- What each call with an Idempotency-Key answered.
CREATE TABLE receipts (
    id bytea PRIMARY KEY,
    fingerprint bytea NOT NULL,
    created_at timestamptz NOT NULL,
    outcome text NOT NULL
);
CREATE INDEX receipts_by_age ON receipts (created_at);

CREATE TABLE api_keys (
    name text COLLATE "C" PRIMARY KEY,
    role text NOT NULL,
    merchant text,
    created_at timestamptz NOT NULL,
    revoked_at timestamptz,
    secret_hash bytea NOT NULL UNIQUE
);

-- Browser sessions and one-time links.
CREATE TABLE sign_ins (
    secret_hash bytea PRIMARY KEY,
    kind text NOT NULL,
    key_name text COLLATE "C" NOT NULL,
    epoch text NOT NULL,
    expires_at timestamptz NOT NULL
);

CREATE TABLE epochs (
    number bigint PRIMARY KEY,
    id text NOT NULL UNIQUE,
    floor bigint NOT NULL,
    cause text NOT NULL,
    started_at timestamptz NOT NULL
);

-- Keeps a new epoch from starting until this transaction ends, and names the latest epoch's row.
-- Null if one is starting: the caller already holds locks on tables, so it must not wait.
-- Unlike a subquery, a function sees what committed after the calling statement began.
CREATE FUNCTION hold_epoch() RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    epoch_row text;
BEGIN
    IF pg_try_advisory_xact_lock_shared(1685218932, 1) THEN
        SELECT concat_ws('/', id, tableoid, xmin) INTO epoch_row FROM epochs ORDER BY number DESC LIMIT 1;
    END IF;
    RETURN epoch_row;
END $$;

-- Apart from `epochs`, so that analysts can be given that table.
CREATE TABLE epoch_secrets (
    epoch text PRIMARY KEY,
    secret text NOT NULL
);

-- One row: what PostgreSQL looked like when the current epoch began. It is UNLOGGED so that
-- a crash, a promotion and a base backup each leave it empty.
CREATE UNLOGGED TABLE epoch_witness (
    epoch text PRIMARY KEY,
    server_started_at timestamptz NOT NULL,
    identity text NOT NULL
);

-- One row, which the readiness probe writes to.
CREATE TABLE store_state (commits bigint NOT NULL);
INSERT INTO store_state VALUES (0);
