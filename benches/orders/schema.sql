-- The schema of the hand-written peer. Compression and fill factor are those of draftfence's tables.

CREATE TABLE drafts (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    merchant text COLLATE "C" NOT NULL,
    supplier text COLLATE "C" NOT NULL,
    status text NOT NULL,
    high_water_generation bigint NOT NULL,
    lease_expires_at timestamptz,
    revision bigint NOT NULL,
    total numeric NOT NULL,
    updated_at timestamptz NOT NULL
) WITH (fillfactor = 60);

CREATE TABLE revisions (
    draft_id bigint,
    revision bigint,
    generation bigint NOT NULL,
    created_at timestamptz NOT NULL,
    content text COMPRESSION lz4 NOT NULL,
    PRIMARY KEY (draft_id, revision)
);

-- The lines of each draft's current revision. Free space lets a save update a quantity in place.
CREATE TABLE lines (
    draft_id bigint,
    sku text COLLATE "C",
    quantity bigint NOT NULL,
    unit_cost_cents bigint NOT NULL,
    PRIMARY KEY (draft_id, sku)
) WITH (fillfactor = 60);
CREATE INDEX lines_by_sku ON lines (sku);

CREATE TABLE positions (
    merchant text COLLATE "C",
    sku text COLLATE "C",
    submitted_quantity bigint NOT NULL,
    approved_quantity bigint NOT NULL,
    PRIMARY KEY (merchant, sku)
) WITH (fillfactor = 60);

CREATE TABLE events (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    draft_id bigint NOT NULL,
    kind text NOT NULL,
    generation bigint NOT NULL,
    revision bigint NOT NULL,
    occurred_at timestamptz NOT NULL
);
CREATE INDEX events_by_draft ON events (draft_id, id);

-- A repeated key violates the primary key, which rolls back its statement.
CREATE TABLE idempotency_keys (
    idempotency_key bigint PRIMARY KEY,
    draft_id bigint NOT NULL,
    revision bigint NOT NULL,
    created_at timestamptz NOT NULL
);

-- The planner settings of draftfence's writer sessions. Each statement is planned once, while the
-- tables are empty, so the plan must be restricted to index lookups.
ALTER DATABASE postgres SET plan_cache_mode = force_generic_plan;
ALTER DATABASE postgres SET enable_seqscan = off;
ALTER DATABASE postgres SET enable_bitmapscan = off;
ALTER DATABASE postgres SET enable_hashjoin = off;
ALTER DATABASE postgres SET enable_mergejoin = off;
ALTER DATABASE postgres SET jit = off;
