-- Times are ISO 8601 text in UTC. Totals are text, since SQLite's numbers are floats.

CREATE TABLE drafts (
    id TEXT NOT NULL PRIMARY KEY,
    number TEXT NOT NULL UNIQUE,
    merchant TEXT NOT NULL,
    reference TEXT,
    authority TEXT NOT NULL,
    created_at TEXT NOT NULL,
    status TEXT NOT NULL,
    supplier TEXT NOT NULL,
    claimable_at TEXT,
    edited_revision INTEGER,
    reviewed_revision INTEGER,
    feedback TEXT,
    grant_id TEXT,
    grant_epoch TEXT,
    holder TEXT,
    lease_seconds INTEGER,
    expired_grants INTEGER NOT NULL,
    currency TEXT NOT NULL,
    order_by TEXT,
    -- Number, supplier and reference in capitals, since the databases fold case differently.
    search_text TEXT NOT NULL DEFAULT '',
    -- A save changes the columns from here on, so no index covers them.
    high_water_generation INTEGER NOT NULL,
    lease_extended_at TEXT,
    revision INTEGER NOT NULL,
    etag TEXT NOT NULL,
    total TEXT NOT NULL,
    line_count INTEGER NOT NULL,
    unpriced_lines INTEGER NOT NULL,
    sku_digest INTEGER NOT NULL,
    updated_at TEXT NOT NULL
) STRICT;
CREATE UNIQUE INDEX drafts_by_reference ON drafts (reference, merchant)
    WHERE reference IS NOT NULL AND status <> 'deleted';
CREATE INDEX drafts_by_merchant ON drafts (merchant, id);
CREATE INDEX drafts_by_merchant_status ON drafts (merchant, status, id);
CREATE INDEX drafts_by_status ON drafts (status, id);
CREATE INDEX drafts_by_supplier ON drafts (supplier, id);
CREATE INDEX drafts_claimable ON drafts (claimable_at, id) WHERE claimable_at IS NOT NULL;
CREATE INDEX drafts_claimable_by_merchant ON drafts (merchant, claimable_at, id)
    WHERE claimable_at IS NOT NULL;

CREATE TABLE draft_revisions (
    draft_id TEXT NOT NULL,
    revision INTEGER NOT NULL,
    etag TEXT NOT NULL,
    generation INTEGER,
    holder TEXT,
    actor TEXT NOT NULL,
    currency TEXT NOT NULL,
    total TEXT NOT NULL,
    created_at TEXT NOT NULL,
    content TEXT NOT NULL,
    PRIMARY KEY (draft_id, revision)
) STRICT;
CREATE TRIGGER draft_revisions_refuse_update BEFORE UPDATE ON draft_revisions
    BEGIN SELECT RAISE(ABORT, 'draft_revisions is append-only'); END;
CREATE TRIGGER draft_revisions_refuse_delete BEFORE DELETE ON draft_revisions
    BEGIN SELECT RAISE(ABORT, 'draft_revisions is append-only'); END;
-- REPLACE deletes a row without firing the trigger above, and may name it by its rowid. With ABORT
-- here, every insert would first copy each page that it changes.
CREATE TRIGGER draft_revisions_refuse_replace BEFORE INSERT ON draft_revisions
    WHEN NEW.rowid > 0 OR EXISTS (
        SELECT 1 FROM draft_revisions WHERE draft_id = NEW.draft_id AND revision = NEW.revision)
    BEGIN SELECT RAISE(FAIL, 'draft_revisions is append-only'); END;

-- The SKUs of each draft's current revision, for the `sku` filter and for flags.
CREATE TABLE draft_skus (
    draft_id TEXT NOT NULL,
    sku TEXT NOT NULL,
    merchant TEXT NOT NULL,
    destination_digest INTEGER NOT NULL,
    overlaps_until_seconds INTEGER NOT NULL,
    -- The rest is set while the draft is approved.
    approved_at TEXT,
    quantity_millionths INTEGER,
    unit_cost_millionths INTEGER,
    currency TEXT,
    PRIMARY KEY (draft_id, sku)
) STRICT, WITHOUT ROWID;
CREATE INDEX draft_skus_overlapping
    ON draft_skus (sku, merchant, destination_digest, overlaps_until_seconds);
CREATE INDEX draft_skus_approved
    ON draft_skus (sku, merchant, approved_at, quantity_millionths, unit_cost_millionths, currency)
    WHERE approved_at IS NOT NULL;

CREATE TABLE audit_events (
    id INTEGER PRIMARY KEY,
    occurred_at TEXT NOT NULL,
    epoch TEXT NOT NULL,
    merchant TEXT,
    draft_id TEXT,
    kind TEXT NOT NULL,
    reason TEXT,
    operation TEXT,
    actor TEXT,
    request_id TEXT,
    detail TEXT,
    holder TEXT,
    generation INTEGER,
    high_water_generation INTEGER,
    revision INTEGER,
    currency TEXT,
    total TEXT,
    previous_holder TEXT,
    previous_generation INTEGER,
    previous_expires_at TEXT,
    current_holder TEXT,
    attempted_total TEXT,
    attempted_currency TEXT
) STRICT;
-- A search merges one run of one index for each kind. Columns after `id` spare it the table.
CREATE INDEX audit_events_by_kind ON audit_events (kind);
CREATE INDEX audit_events_by_draft_id ON audit_events (draft_id, kind);
CREATE INDEX audit_events_by_merchant ON audit_events (merchant, kind);
CREATE INDEX audit_events_by_reason ON audit_events (reason, kind, id, merchant)
    WHERE reason IS NOT NULL;
CREATE INDEX audit_events_by_holder ON audit_events (holder, kind, id, merchant, reason)
    WHERE holder IS NOT NULL;
CREATE TRIGGER audit_events_refuse_update BEFORE UPDATE ON audit_events
    BEGIN SELECT RAISE(ABORT, 'audit_events is append-only'); END;
CREATE TRIGGER audit_events_refuse_delete BEFORE DELETE ON audit_events
    BEGIN SELECT RAISE(ABORT, 'audit_events is append-only'); END;
CREATE TRIGGER audit_events_refuse_replace BEFORE INSERT ON audit_events
    WHEN NEW.id > 0 AND EXISTS (SELECT 1 FROM audit_events WHERE id = NEW.id)
    BEGIN SELECT RAISE(FAIL, 'audit_events is append-only'); END;

-- The times in each completed block of 1,024 ids, which turn `since` and `until` into ids.
CREATE TABLE audit_blocks (
    first_id INTEGER PRIMARY KEY,
    earliest TEXT NOT NULL,
    latest TEXT NOT NULL
) STRICT;

-- The takeovers and rejections in those blocks, by UTC day.
CREATE TABLE audit_conflict_days (
    merchant TEXT NOT NULL,
    day TEXT NOT NULL,
    kind TEXT NOT NULL,
    reason TEXT NOT NULL,
    events INTEGER NOT NULL,
    PRIMARY KEY (merchant, day, kind, reason)
) STRICT, WITHOUT ROWID;

CREATE VIEW takeovers AS
SELECT id, occurred_at, epoch, merchant, draft_id, reason, operation, actor, request_id,
       holder, generation, previous_holder, previous_generation, previous_expires_at,
       round((julianday(occurred_at) - julianday(previous_expires_at)) * 86400, 3) AS seconds_after_expiry,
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
       round((julianday(refused.occurred_at) - julianday(takeover.occurred_at)) * 86400, 3)
           AS seconds_after_takeover
FROM audit_events AS refused
LEFT JOIN audit_events AS takeover ON takeover.id = (
    SELECT id FROM audit_events AS earlier
    WHERE earlier.draft_id = refused.draft_id AND earlier.kind = 'takeover'
      AND earlier.id < refused.id
      AND earlier.previous_generation <= refused.generation
      AND earlier.generation > refused.generation
    ORDER BY earlier.id DESC LIMIT 1)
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
    event_id INTEGER PRIMARY KEY,
    draft_id TEXT NOT NULL,
    grant_id TEXT NOT NULL,
    content TEXT NOT NULL
) STRICT;
CREATE INDEX rejected_contents_by_grant ON rejected_contents (draft_id, grant_id);

-- For whom approvals are queued. A server adds those in its settings when it starts.
CREATE TABLE webhooks (
    name TEXT PRIMARY KEY,
    merchant TEXT
) STRICT;

-- The outbox. `snapshot` is the draft as the decision left it, without its content.
CREATE TABLE deliveries (
    draft_id TEXT NOT NULL,
    webhook TEXT NOT NULL,
    type TEXT NOT NULL,
    draft_number TEXT NOT NULL,
    merchant TEXT NOT NULL,
    webhook_id TEXT NOT NULL,
    queued_at TEXT NOT NULL,
    state TEXT NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    failures INTEGER NOT NULL DEFAULT 0,
    failing_since TEXT,
    last_failure TEXT,
    next_attempt_at TEXT,
    snapshot TEXT NOT NULL,
    PRIMARY KEY (draft_id, webhook, type)
) STRICT;
CREATE INDEX deliveries_due ON deliveries (webhook, next_attempt_at)
    WHERE next_attempt_at IS NOT NULL;
CREATE INDEX deliveries_undelivered ON deliveries (queued_at)
    WHERE state IN ('pending', 'sending', 'failed');

CREATE TABLE delivery_attempts (
    draft_id TEXT NOT NULL,
    id INTEGER NOT NULL,
    webhook TEXT NOT NULL,
    type TEXT NOT NULL,
    webhook_id TEXT NOT NULL,
    attempt INTEGER NOT NULL,
    outcome TEXT NOT NULL,
    http_status INTEGER,
    detail TEXT NOT NULL,
    started_at TEXT NOT NULL,
    finished_at TEXT,
    PRIMARY KEY (draft_id, id)
) STRICT, WITHOUT ROWID;

-- What each call with an Idempotency-Key answered.
CREATE TABLE receipts (
    id BLOB NOT NULL UNIQUE,
    fingerprint BLOB NOT NULL,
    created_at TEXT NOT NULL,
    outcome TEXT NOT NULL
) STRICT;
CREATE INDEX receipts_by_age ON receipts (created_at);

CREATE TABLE api_keys (
    name TEXT PRIMARY KEY,
    role TEXT NOT NULL,
    merchant TEXT,
    created_at TEXT NOT NULL,
    revoked_at TEXT,
    secret_hash BLOB NOT NULL UNIQUE
) STRICT;

-- Browser sessions and one-time links.
CREATE TABLE sign_ins (
    secret_hash BLOB PRIMARY KEY,
    kind TEXT NOT NULL,
    key_name TEXT NOT NULL,
    epoch TEXT NOT NULL,
    expires_at TEXT NOT NULL
) STRICT;

CREATE TABLE epochs (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    floor INTEGER NOT NULL,
    cause TEXT NOT NULL,
    started_at TEXT NOT NULL
) STRICT;

-- Apart from `epochs`, so that analysts can be given that table.
CREATE TABLE epoch_secrets (
    epoch TEXT PRIMARY KEY,
    secret TEXT NOT NULL
) STRICT;

-- One row. A server that finds fewer commits here than it has made knows of a restore.
CREATE TABLE store_state (commits INTEGER NOT NULL) STRICT;
INSERT INTO store_state VALUES (0);
