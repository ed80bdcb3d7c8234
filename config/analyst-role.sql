-- A PostgreSQL role that reads draftfence's public tables and views, for all merchants.
-- It is read-only, and cannot read API keys, sessions, idempotency records or signing keys.
--
-- Run this after `draftfence migrate`, in draftfence's database, as a user who may create roles
-- and grant on its tables. The script is idempotent. Then create a login role for each analyst:
--
--   CREATE ROLE ana LOGIN PASSWORD 'choose one' IN ROLE draftfence_analyst;

DO $$
BEGIN
    CREATE ROLE draftfence_analyst NOLOGIN;
EXCEPTION WHEN duplicate_object THEN
    NULL;
END $$;

DO $$
BEGIN
    EXECUTE format('GRANT CONNECT ON DATABASE %I TO draftfence_analyst', current_database());
    EXECUTE format('GRANT USAGE ON SCHEMA %I TO draftfence_analyst', current_schema());
END $$;

GRANT SELECT ON
    audit_events, rejected_contents, drafts, draft_revisions, draft_skus, epochs,
    deliveries, delivery_attempts, takeovers, rejections, draft_timeline
TO draftfence_analyst;
