-- The response to each request that had an Idempotency-Key. `response` is JSON in the format
-- `format_version`.
ALTER TABLE receipts RENAME TO idempotency_records;
ALTER TABLE idempotency_records RENAME COLUMN outcome TO response;
ALTER TABLE idempotency_records ADD COLUMN format_version bigint NOT NULL DEFAULT 1;
ALTER INDEX receipts_pkey RENAME TO idempotency_records_pkey;
ALTER INDEX receipts_by_age RENAME TO idempotency_records_by_age;

ALTER TABLE sign_ins RENAME COLUMN key_id TO principal_id;
ALTER INDEX sign_ins_by_key RENAME TO sign_ins_by_principal;

-- The outbox. `sequence` orders a draft's messages, so a type can recur. `payload` is JSON in the
-- format `format_version`: the draft after the change that the message announces, without content.
-- Ids are not serial, since logical replication does not copy a sequence's value.
ALTER TABLE deliveries RENAME COLUMN snapshot TO payload;
ALTER TABLE deliveries
    ADD COLUMN format_version bigint, ADD COLUMN id text COLLATE "C", ADD COLUMN sequence bigint;
UPDATE deliveries SET format_version = 1, id = webhook_id || '/' || webhook,
    sequence = CASE type WHEN 'draft.approved' THEN 1 ELSE 2 END;
ALTER TABLE deliveries
    ALTER format_version SET NOT NULL, ALTER sequence SET NOT NULL,
    DROP CONSTRAINT deliveries_pkey, ADD PRIMARY KEY (id);
CREATE UNIQUE INDEX deliveries_by_draft ON deliveries (draft_id, webhook, sequence);

DROP FUNCTION hold_epoch(), lock_audit_feed(text);

-- Takes the lock under which events are numbered, until the transaction ends, and returns the last
-- id. Unlike a subquery, a function sees what committed while it waited.
CREATE FUNCTION lock_audit_feed() RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(1685218932, 2);
    RETURN coalesce((SELECT max(id) FROM audit_events), 0);
END $$;
