-- One order cycle as a pgbench script: four prepared statements, each its own transaction.
-- `\gset` aborts the run unless its statement returns one row, so a failed fence is an error.
--
-- pgbench has no arrays, so the lines are computed from `first_sku` and `sku_stride`, by the formula
-- of `SkuSequence`. The stored content is a constant order with eight random bytes, never parsed.

\set supplier random(0, :supplier_count - 1)
\set first_sku random(0, :sku_count - 1)
\set sku_stride 10 * random(0, :sku_count / 10 - 1) + 1

-- Create, with a lease.
\set change random(10000000, 99999999)
\set idempotency_key random(1, 9000000000000000000)
WITH new_lines AS (
    SELECT 'SK-' || sku_index AS sku,
           1 + (:change::bigint + sku_index) % 999 AS quantity,
           100 + sku_index % 9000 AS unit_cost_cents
    FROM generate_series(0, :line_count::int - 1) AS line_index,
         LATERAL (SELECT (:first_sku::int + line_index * :sku_stride::int) % :sku_count::int) AS skus (sku_index)
), draft AS (
    INSERT INTO drafts (merchant, supplier, status, high_water_generation, lease_expires_at, revision, total, updated_at)
    SELECT 'acme', 'Supplier ' || :supplier::text, 'open', 1, now() + interval '60 s', 1,
           sum(quantity * unit_cost_cents) / 100, now()
    FROM new_lines
    RETURNING id, high_water_generation AS generation, revision
), inserted_revision AS (
    INSERT INTO revisions
    SELECT id, revision, generation, now(), overlay(:content::text PLACING :change::text FROM 14) FROM draft
), inserted_lines AS (
    INSERT INTO lines SELECT id, sku, quantity, unit_cost_cents FROM draft, new_lines
), inserted_event AS (
    INSERT INTO events (draft_id, kind, generation, revision, occurred_at)
    SELECT id, 'created', generation, revision, now() FROM draft
), inserted_key AS (
    INSERT INTO idempotency_keys SELECT :idempotency_key::bigint, id, revision, now() FROM draft
)
SELECT id AS draft_id, generation FROM draft \gset

-- Save, with new quantities and `replaced_count` other SKUs.
\set change random(10000000, 99999999)
\set idempotency_key random(1, 9000000000000000000)
WITH new_lines AS (
    SELECT 'SK-' || sku_index AS sku,
           1 + (:change::bigint + sku_index) % 999 AS quantity,
           100 + sku_index % 9000 AS unit_cost_cents
    FROM generate_series(:replaced_count::int, :replaced_count::int + :line_count::int - 1) AS line_index,
         LATERAL (SELECT (:first_sku::int + line_index * :sku_stride::int) % :sku_count::int) AS skus (sku_index)
), draft AS (
    UPDATE drafts
    SET revision = revision + 1, lease_expires_at = now() + interval '60 s', updated_at = now(),
        total = (SELECT sum(quantity * unit_cost_cents) / 100 FROM new_lines)
    WHERE id = :draft_id AND status = 'open' AND high_water_generation = :generation
    RETURNING id, high_water_generation AS generation, revision
), inserted_revision AS (
    INSERT INTO revisions
    SELECT id, revision, generation, now(), overlay(:content::text PLACING :change::text FROM 14) FROM draft
), deleted_lines AS (
    DELETE FROM lines WHERE draft_id = (SELECT id FROM draft) AND sku NOT IN (SELECT sku FROM new_lines)
), upserted_lines AS (
    INSERT INTO lines SELECT id, sku, quantity, unit_cost_cents FROM draft, new_lines
    ON CONFLICT (draft_id, sku) DO UPDATE
    SET quantity = excluded.quantity, unit_cost_cents = excluded.unit_cost_cents
), inserted_key AS (
    INSERT INTO idempotency_keys SELECT :idempotency_key::bigint, id, revision, now() FROM draft
)
SELECT revision FROM draft \gset

-- Submit. The upsert locks positions in SKU order, here and at approval, which prevents deadlocks.
\set idempotency_key random(1, 9000000000000000000)
WITH draft AS (
    UPDATE drafts SET status = 'submitted', lease_expires_at = NULL, updated_at = now()
    WHERE id = :draft_id AND status = 'open' AND high_water_generation = :generation
    RETURNING id, merchant, high_water_generation AS generation, revision
), upserted_positions AS (
    INSERT INTO positions
    SELECT merchant, sku, quantity, 0 FROM draft JOIN lines ON lines.draft_id = draft.id ORDER BY sku
    ON CONFLICT (merchant, sku) DO UPDATE
    SET submitted_quantity = positions.submitted_quantity + excluded.submitted_quantity
), inserted_event AS (
    INSERT INTO events (draft_id, kind, generation, revision, occurred_at)
    SELECT id, 'submitted', generation, revision, now() FROM draft
), inserted_key AS (
    INSERT INTO idempotency_keys SELECT :idempotency_key::bigint, id, revision, now() FROM draft
)
SELECT revision FROM draft \gset

-- Approve the submitted revision.
\set idempotency_key random(1, 9000000000000000000)
WITH draft AS (
    UPDATE drafts SET status = 'approved', updated_at = now()
    WHERE id = :draft_id AND status = 'submitted' AND revision = :revision
    RETURNING id, merchant, high_water_generation AS generation, revision
), upserted_positions AS (
    INSERT INTO positions
    SELECT merchant, sku, 0, quantity FROM draft JOIN lines ON lines.draft_id = draft.id ORDER BY sku
    ON CONFLICT (merchant, sku) DO UPDATE
    SET submitted_quantity = positions.submitted_quantity - excluded.approved_quantity,
        approved_quantity = positions.approved_quantity + excluded.approved_quantity
), inserted_event AS (
    INSERT INTO events (draft_id, kind, generation, revision, occurred_at)
    SELECT id, 'approved', generation, revision, now() FROM draft
), inserted_key AS (
    INSERT INTO idempotency_keys SELECT :idempotency_key::bigint, id, revision, now() FROM draft
)
SELECT revision FROM draft \gset
