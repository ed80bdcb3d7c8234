-- The response to each request that had an Idempotency-Key. `response` is JSON in the format
-- `format_version`.
ALTER TABLE receipts RENAME TO idempotency_records;
ALTER TABLE idempotency_records RENAME COLUMN outcome TO response;
ALTER TABLE idempotency_records ADD COLUMN format_version INTEGER NOT NULL DEFAULT 1;
DROP INDEX receipts_by_age;
CREATE INDEX idempotency_records_by_age ON idempotency_records (created_at);

ALTER TABLE sign_ins RENAME COLUMN key_id TO principal_id;
DROP INDEX sign_ins_by_key;
CREATE INDEX sign_ins_by_principal ON sign_ins (principal_id, kind, expires_at);

-- The outbox. `sequence` orders a draft's messages, so a type can recur. `payload` is JSON in the
-- format `format_version`: the draft after the change that the message announces, without content.
ALTER TABLE deliveries RENAME COLUMN snapshot TO payload;
-- Without this pragma, an operator's views on `deliveries` would follow the table that is dropped.
PRAGMA legacy_alter_table = ON;
ALTER TABLE deliveries RENAME TO old_deliveries;
PRAGMA legacy_alter_table = OFF;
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
    payload TEXT NOT NULL,
    format_version INTEGER NOT NULL,
    id TEXT NOT NULL PRIMARY KEY,
    sequence INTEGER NOT NULL
) STRICT;
INSERT INTO deliveries
SELECT *, 1, webhook_id || '/' || webhook, CASE type WHEN 'draft.approved' THEN 1 ELSE 2 END
FROM old_deliveries;
DROP TABLE old_deliveries;
CREATE UNIQUE INDEX deliveries_by_draft ON deliveries (draft_id, webhook, sequence);
CREATE INDEX deliveries_due ON deliveries (webhook, next_attempt_at)
    WHERE next_attempt_at IS NOT NULL;
CREATE INDEX deliveries_undelivered ON deliveries (queued_at)
    WHERE state IN ('pending', 'sending', 'failed');
