//! `deliveries`: the outbox. A row is inserted in the transaction of the change that it announces,
//! and is updated only under the outbox's lock.

use diesel::{
    dsl::{AsExprOf, Eq, Or, sql},
    prelude::*,
    sql_types::Bool,
};

use crate::{
    domain::{Delivery, DeliveryId, DeliveryState, Draft, DraftId, MessageType, Scope, Time},
    store::{
        ReadTransaction, StoreResult, StoredJson, WriteTransaction,
        backend::{
            bulk::{BindValue, Statement, column, parameter},
            types::DbTimestamp,
        },
        schema::deliveries,
    },
};

/// These are literals, since bound values would not match the partial index.
const IS_UNDELIVERED: &str = "state IN ('pending', 'sending', 'failed')";
/// A message waits for its draft's earlier messages to the same webhook.
const IS_NEXT_IN_SEQUENCE: &str = "(sequence = 1 OR NOT EXISTS (
    SELECT 1 FROM deliveries AS earlier
    WHERE earlier.draft_id = deliveries.draft_id AND earlier.webhook = deliveries.webhook
      AND earlier.sequence < deliveries.sequence AND earlier.state NOT IN ('done', 'dropped')))";

define_row!(DeliveryRow for Delivery in deliveries {
    id: DeliveryId,
    draft_id: DraftId,
    sequence: i64,
    draft_number: String,
    merchant: String,
    webhook: String,
    message_type: MessageType,
    webhook_id: String,
    state: DeliveryState,
    queued_at: Time,
    attempts: i64,
    failures: i64,
    failing_since: Option<Time>,
    last_failure: Option<String>,
    next_attempt_at: Option<Time>,
});

impl ReadTransaction<'_> {
    /// Sorted by draft, webhook and sequence.
    pub fn list_deliveries<'a>(
        &mut self,
        drafts: impl IntoIterator<Item = &'a Draft>,
    ) -> StoreResult<Vec<Delivery>> {
        let query = deliveries::table
            .filter(deliveries::draft_id.eq_any(drafts.into_iter().map(|draft| draft.id.as_str())))
            .order((deliveries::draft_id, deliveries::webhook, deliveries::sequence));
        Ok(load_rows!(self, DeliveryRow, query).map(Delivery::from).collect())
    }

    pub fn find_delivery(&mut self, id: &DeliveryId) -> StoreResult<Option<Delivery>> {
        Ok(load_rows!(self, DeliveryRow, deliveries::table.find(id.as_str()))
            .next()
            .map(Delivery::from))
    }

    /// The undelivered messages whose last attempt failed, oldest first.
    pub fn list_failed_deliveries(
        &mut self,
        scope: &Scope,
        limit: i64,
    ) -> StoreResult<Vec<Delivery>> {
        let query = deliveries::table
            .filter(sql::<Bool>(IS_UNDELIVERED).and(deliveries::last_failure.is_not_null()))
            .filter(is_covered_by(scope))
            .order(deliveries::queued_at)
            .limit(limit);
        Ok(load_rows!(self, DeliveryRow, query).map(Delivery::from).collect())
    }

    /// The messages that may be sent to `webhook` now, in order of due time.
    pub fn list_due_deliveries(
        &mut self,
        webhook: &str,
        scope: &Scope,
        limit: i64,
    ) -> StoreResult<Vec<Delivery>> {
        let query = deliveries::table
            .filter(deliveries::webhook.eq(webhook))
            .filter(deliveries::next_attempt_at.le(DbTimestamp(self.now())))
            .filter(is_covered_by(scope).and(sql::<Bool>(IS_NEXT_IN_SEQUENCE)))
            .order(deliveries::next_attempt_at)
            .limit(limit);
        Ok(load_rows!(self, DeliveryRow, query).map(Delivery::from).collect())
    }

    /// The draft after the change that `delivery` announces.
    pub fn load_payload(&mut self, delivery: &Delivery) -> StoreResult<Draft> {
        let query = deliveries::table
            .find(delivery.id.as_str())
            .select((deliveries::format_version, deliveries::payload));
        let (format_version, json) =
            with_connection!(self.connection, |connection| query.get_result(connection))?;
        Ok(StoredJson { format_version, json }.decode()?)
    }

    pub fn find_oldest_undelivered_time(&mut self) -> StoreResult<Option<Time>> {
        let query = deliveries::table
            .filter(sql::<Bool>(IS_UNDELIVERED))
            .select(deliveries::queued_at)
            .order(deliveries::queued_at);
        Ok(with_connection!(self.connection, |connection| query.first(connection).optional())?)
    }
}

impl WriteTransaction<'_> {
    /// Each delivery comes with its payload. The drafts' rows must be locked.
    pub fn insert_deliveries(&mut self, deliveries: &[(Delivery, &Draft)]) -> StoreResult<()> {
        let mut rows = Vec::with_capacity(deliveries.len());
        for (delivery, draft) in deliveries {
            let payload = StoredJson::encode(Draft::clone(draft))?;
            let row = rows.push_mut(bind_progress(delivery));
            row.extend([
                column("id", &delivery.id),
                column("draft_id", &delivery.draft_id),
                column("sequence", delivery.sequence),
                column("webhook", &delivery.webhook),
                column("type", <&str>::from(delivery.message_type)),
                column("draft_number", &delivery.draft_number),
                column("merchant", &delivery.merchant),
                column("webhook_id", &delivery.webhook_id),
                column("queued_at", delivery.queued_at),
                column("format_version", payload.format_version),
                column("payload", payload.json),
            ]);
        }
        self.execute_bulk(Statement::insert_into("deliveries"), &rows)
    }

    /// `deliveries` must have been read under [`Self::lock_outbox`].
    pub fn update_deliveries(&mut self, deliveries: &[Delivery]) -> StoreResult<()> {
        let mut rows = Vec::with_capacity(deliveries.len());
        for delivery in deliveries {
            rows.push_mut(bind_progress(delivery)).push(parameter("id", &delivery.id));
        }
        self.execute_bulk(
            Statement::Update { table: "deliveries", filter: "deliveries.id = :id" },
            &rows,
        )
    }

    /// Makes the messages that wait to be retried for `webhook` due now. On SQLite that includes
    /// those in the state `sending`, since no other server can be sending them.
    pub fn expedite_deliveries(&mut self, webhook: &str) -> StoreResult<()> {
        let now = DbTimestamp(self.now());
        let is_only_server = (!self.is_postgres()).into_sql::<Bool>();
        let waiting = deliveries::table
            .filter(deliveries::webhook.eq(webhook).and(deliveries::next_attempt_at.gt(now)))
            .filter(deliveries::state.ne(<&str>::from(DeliveryState::Sending)).or(is_only_server));
        let update = diesel::update(waiting).set(deliveries::next_attempt_at.eq(now));
        with_connection!(self.connection, |connection| update.execute(connection))?;
        Ok(())
    }

    /// Drops the undelivered messages for `webhook`, except those of `kept_merchants`. Returns
    /// their number.
    pub fn drop_deliveries(
        &mut self,
        webhook: &str,
        kept_merchants: &[String],
    ) -> StoreResult<usize> {
        let out_of_scope = deliveries::table
            .filter(deliveries::webhook.eq(webhook).and(sql::<Bool>(IS_UNDELIVERED)))
            .filter(deliveries::merchant.ne_all(kept_merchants));
        let update = diesel::update(out_of_scope).set((
            deliveries::state.eq(<&str>::from(DeliveryState::Dropped)),
            deliveries::next_attempt_at.eq(None::<DbTimestamp>),
        ));
        Ok(with_connection!(self.connection, |connection| update.execute(connection))?)
    }
}

fn is_covered_by(scope: &Scope) -> Or<Eq<deliveries::merchant, &str>, AsExprOf<bool, Bool>> {
    let covers_all = scope.merchant().is_none().into_sql::<Bool>();
    deliveries::merchant.eq(scope.merchant().unwrap_or_default()).or(covers_all)
}

/// The columns that an attempt or a retry changes.
fn bind_progress(delivery: &Delivery) -> Vec<BindValue<'_>> {
    vec![
        column("state", <&str>::from(delivery.state)),
        column("attempts", delivery.attempts),
        column("failures", delivery.failures),
        column("failing_since", delivery.failing_since),
        column("last_failure", &delivery.last_failure),
        column("next_attempt_at", delivery.next_attempt_at),
    ]
}
