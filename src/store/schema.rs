//! Every table and column, as diesel sees them on both databases. `migrations/` says what they are
//! for. The views are for analysts only.

macro_rules! define_tables {
    ($($name:ident $primary_key:tt $columns:tt)*) => {$(
        diesel::table! {
            use diesel::sql_types::*;
            use crate::store::backend::types::*;

            $name $primary_key $columns
        }
    )*};
}

define_tables! {
    drafts (id) {
        id -> Text,
        number -> Text,
        merchant -> Text,
        reference -> Nullable<Text>,
        authority -> Text,
        created_at -> UtcTime,
        status -> Text,
        supplier -> Text,
        claimable_at -> Nullable<UtcTime>,
        edited_revision -> Nullable<BigInt>,
        reviewed_revision -> Nullable<BigInt>,
        feedback -> Nullable<Text>,
        grant_id -> Nullable<Text>,
        grant_epoch -> Nullable<Text>,
        holder -> Nullable<Text>,
        lease_seconds -> Nullable<BigInt>,
        expired_grants -> BigInt,
        currency -> Text,
        #[sql_name = "order_by"]
        order_by_date -> Nullable<IsoDate>,
        search_text -> Text,
        high_water_generation -> BigInt,
        lease_extended_at -> Nullable<UtcTime>,
        revision -> BigInt,
        etag -> Text,
        total -> Total,
        line_count -> BigInt,
        unpriced_lines -> BigInt,
        sku_digest -> BigInt,
        updated_at -> UtcTime,
    }

    draft_revisions (draft_id, revision) {
        draft_id -> Text,
        revision -> BigInt,
        etag -> Text,
        generation -> Nullable<BigInt>,
        holder -> Nullable<Text>,
        actor -> Text,
        currency -> Text,
        total -> Total,
        created_at -> UtcTime,
        content -> Text,
    }

    draft_skus (draft_id, sku) {
        draft_id -> Text,
        sku -> Text,
        merchant -> Text,
        destination_digest -> BigInt,
        overlaps_until_seconds -> BigInt,
        approved_at -> Nullable<UtcTime>,
        quantity_millionths -> Nullable<BigInt>,
        unit_cost_millionths -> Nullable<BigInt>,
        currency -> Nullable<Text>,
    }

    audit_events (id) {
        id -> BigInt,
        occurred_at -> UtcTime,
        epoch -> Text,
        merchant -> Nullable<Text>,
        draft_id -> Nullable<Text>,
        kind -> Text,
        reason -> Nullable<Text>,
        operation -> Nullable<Text>,
        actor -> Nullable<Text>,
        request_id -> Nullable<Text>,
        detail -> Nullable<Text>,
        holder -> Nullable<Text>,
        generation -> Nullable<BigInt>,
        high_water_generation -> Nullable<BigInt>,
        revision -> Nullable<BigInt>,
        currency -> Nullable<Text>,
        total -> Nullable<Total>,
        previous_holder -> Nullable<Text>,
        previous_generation -> Nullable<BigInt>,
        previous_expires_at -> Nullable<UtcTime>,
        current_holder -> Nullable<Text>,
        attempted_total -> Nullable<Total>,
        attempted_currency -> Nullable<Text>,
    }

    audit_blocks (first_id) {
        first_id -> BigInt,
        earliest -> UtcTime,
        latest -> UtcTime,
    }

    audit_conflict_days (merchant, day, kind, reason) {
        merchant -> Text,
        day -> IsoDate,
        kind -> Text,
        reason -> Text,
        events -> BigInt,
    }

    webhook_scopes (name, merchant) {
        name -> Text,
        merchant -> Text,
    }

    deliveries (id) {
        id -> Text,
        draft_id -> Text,
        sequence -> BigInt,
        webhook -> Text,
        #[sql_name = "type"]
        message_type -> Text,
        draft_number -> Text,
        merchant -> Text,
        webhook_id -> Text,
        queued_at -> UtcTime,
        state -> Text,
        attempts -> BigInt,
        failures -> BigInt,
        failing_since -> Nullable<UtcTime>,
        last_failure -> Nullable<Text>,
        next_attempt_at -> Nullable<UtcTime>,
        payload -> Text,
        format_version -> BigInt,
    }

    delivery_attempts (draft_id, id) {
        draft_id -> Text,
        id -> BigInt,
        webhook -> Text,
        #[sql_name = "type"]
        message_type -> Text,
        webhook_id -> Text,
        attempt -> BigInt,
        outcome -> Text,
        http_status -> Nullable<BigInt>,
        detail -> Text,
        started_at -> UtcTime,
        finished_at -> Nullable<UtcTime>,
    }

    rejected_contents (event_id) {
        event_id -> BigInt,
        draft_id -> Text,
        grant_id -> Text,
        content -> Text,
    }

    idempotency_records (id) {
        id -> Binary,
        fingerprint -> Binary,
        created_at -> UtcTime,
        response -> Text,
        format_version -> BigInt,
    }

    rejection_counters (id) {
        id -> Binary,
        rejection_count -> BigInt,
        window_ends_at -> UtcTime,
    }

    api_keys (id) {
        id -> Text,
        name -> Text,
        role -> Text,
        merchant -> Nullable<Text>,
        created_at -> UtcTime,
        revoked_at -> Nullable<UtcTime>,
        secret_hash -> Binary,
    }

    sign_ins (secret_hash) {
        secret_hash -> Binary,
        kind -> Text,
        principal_id -> Text,
        epoch -> Text,
        expires_at -> UtcTime,
    }

    epochs (number) {
        number -> BigInt,
        id -> Text,
        floor -> BigInt,
        cause -> Text,
        started_at -> UtcTime,
    }

    epoch_secrets (epoch) {
        epoch -> Text,
        secret -> Text,
    }

    store_state (id) {
        id -> BigInt,
        commits -> BigInt,
    }

    // Only on PostgreSQL.
    epoch_server_identity (epoch) {
        epoch -> Text,
        server_started_at -> UtcTime,
        identity -> Text,
    }
}

diesel::allow_tables_to_appear_in_same_query!(api_keys, sign_ins);
