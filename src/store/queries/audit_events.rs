//! The columns of `audit_events`, and appending to it and to `rejected_contents`.

use std::{collections::HashMap, mem};

use diesel::{dsl::count_star, prelude::*, sql_types::BigInt};

use crate::{
    domain::{
        Amount, DraftId, EpochId, Event, EventId, EventKind, Generation, GrantId, RevisionNumber,
        Time,
    },
    store::{
        ReadTransaction, StoreResult, WriteTransaction,
        backend::{
            DbConnection, PendingEvent,
            bulk::{BindValue, Statement, column},
            prepared::prepared,
        },
        schema::{audit_events, rejected_contents},
    },
};

define_row!(EventRow for Event in audit_events {
    id: EventId,
    occurred_at: Time,
    epoch: EpochId,
    merchant: Option<String>,
    draft_id: Option<DraftId>,
    kind: EventKind,
    reason: Option<String>,
    operation: Option<String>,
    actor: Option<String>,
    request_id: Option<String>,
    detail: Option<String>,
    holder: Option<String>,
    generation: Option<Generation>,
    high_water_generation: Option<Generation>,
    revision: Option<RevisionNumber>,
    currency: Option<String>,
    total: Option<Amount>,
    previous_holder: Option<String>,
    previous_generation: Option<Generation>,
    previous_expires_at: Option<Time>,
    current_holder: Option<String>,
    attempted_total: Option<Amount>,
    attempted_currency: Option<String>,
});

/// Every column but `id`.
fn bind_event(event: &Event) -> Vec<BindValue<'_>> {
    vec![
        column("occurred_at", event.occurred_at),
        column("epoch", &event.epoch),
        column("merchant", &event.merchant),
        column("draft_id", event.draft_id.as_ref()),
        column("kind", <&str>::from(event.kind)),
        column("reason", &event.reason),
        column("operation", &event.operation),
        column("actor", &event.actor),
        column("request_id", &event.request_id),
        column("detail", &event.detail),
        column("holder", &event.holder),
        column("generation", event.generation),
        column("high_water_generation", event.high_water_generation),
        column("revision", event.revision),
        column("currency", &event.currency),
        column("total", event.total),
        column("previous_holder", &event.previous_holder),
        column("previous_generation", event.previous_generation),
        column("previous_expires_at", event.previous_expires_at),
        column("current_holder", &event.current_holder),
        column("attempted_total", event.attempted_total),
        column("attempted_currency", &event.attempted_currency),
    ]
}

impl ReadTransaction<'_> {
    /// Returns `EventId::ZERO` if there is no event.
    pub fn get_last_event_id(&mut self) -> StoreResult<EventId> {
        let query = audit_events::table.select(audit_events::id).order(audit_events::id.desc());
        let last =
            with_connection!(self.connection, |connection| query.first(connection).optional())?;
        Ok(last.unwrap_or(EventId::ZERO))
    }

    /// The number of stored rejected contents, for each grant on `draft_ids` that has any.
    pub fn count_rejected_contents(
        &mut self,
        draft_ids: &[&DraftId],
    ) -> StoreResult<HashMap<(DraftId, GrantId), i64>> {
        use rejected_contents::{draft_id, grant_id, table};
        if draft_ids.is_empty() {
            return Ok(HashMap::new());
        }
        let query = table
            .filter(draft_id.eq_any(draft_ids.iter().map(|id| id.as_str())))
            .group_by((draft_id, grant_id))
            .select(((draft_id, grant_id), count_star()));
        let counts: Vec<((DraftId, GrantId), i64)> =
            with_connection!(self.connection, |connection| query.load(connection))?;
        Ok(counts.into_iter().collect())
    }
}

impl WriteTransaction<'_> {
    /// Adds an audit event to this transaction. It is inserted last, just before the commit.
    pub fn append_event(&mut self, event: Event) {
        self.append_rejection(event, None);
    }

    /// `rejected_content` is the JSON that a grant tried to write.
    pub fn append_rejection(&mut self, event: Event, rejected_content: Option<(GrantId, String)>) {
        self.pending_events.push(PendingEvent { event, rejected_content });
    }

    /// Numbers the events under the feed's lock, so that ids have no gaps and commit in order.
    /// That lock is taken last, so no transaction that holds it waits for another.
    pub(in crate::store) fn insert_pending_events(&mut self) -> StoreResult<Vec<Event>> {
        let mut pending_events = mem::take(&mut self.pending_events);
        if pending_events.is_empty() {
            return Ok(Vec::new());
        }
        let mut last_id = self.lock_audit_feed()?;
        let (mut event_rows, mut content_rows) = (Vec::new(), Vec::new());
        for PendingEvent { event, rejected_content } in &mut pending_events {
            last_id = last_id.next();
            event.id = last_id;
            let row = event_rows.push_mut(bind_event(event));
            // SQLite assigns the same id itself. With an explicit one it keeps a statement journal.
            row.extend(self.is_postgres().then(|| column("id", last_id)));
            if let Some((grant_id, json)) = rejected_content {
                content_rows.push([
                    column("event_id", last_id),
                    column("draft_id", event.draft_id.as_ref()),
                    column("grant_id", &*grant_id),
                    column("content", &*json),
                ]);
            }
        }
        self.execute_bulk(Statement::insert_into("audit_events"), &event_rows)?;
        self.execute_bulk(Statement::insert_into("rejected_contents"), &content_rows)?;
        Ok(pending_events.into_iter().map(|pending| pending.event).collect())
    }

    /// Holds the feed's lock until the commit. Returns the last id so far.
    fn lock_audit_feed(&mut self) -> StoreResult<EventId> {
        let DbConnection::Postgres(connection) = &mut *self.connection else {
            return self.get_last_event_id();
        };
        Ok(prepared::<BigInt>("SELECT lock_audit_feed()").get_result(connection)?)
    }
}
