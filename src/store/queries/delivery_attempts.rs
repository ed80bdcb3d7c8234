//! `delivery_attempts`: every request to a webhook's receiver.

use diesel::prelude::*;

use crate::{
    domain::{Attempt, AttemptOutcome, Draft, DraftId, MessageType, Time},
    store::{
        ReadTransaction, StoreResult, WriteTransaction, backend::types::DbTimestamp,
        schema::delivery_attempts as attempts,
    },
};

define_row!(AttemptRow for Attempt in attempts {
    id: i64,
    webhook: String,
    message_type: MessageType,
    webhook_id: String,
    attempt: i64,
    outcome: AttemptOutcome,
    http_status: Option<i64>,
    detail: String,
    started_at: Time,
    finished_at: Option<Time>,
});

impl ReadTransaction<'_> {
    /// Oldest first, starting after `after_id`.
    pub fn list_attempts(
        &mut self,
        draft: &Draft,
        after_id: i64,
        limit: i64,
    ) -> StoreResult<Vec<Attempt>> {
        let query = attempts::table
            .filter(attempts::draft_id.eq(draft.id.as_str()).and(attempts::id.gt(after_id)))
            .order(attempts::id)
            .limit(limit);
        Ok(load_rows!(self, AttemptRow, query).map(Attempt::from).collect())
    }
}

impl WriteTransaction<'_> {
    /// Ids count from 1 for each draft. Call this under [`Self::lock_outbox`].
    pub fn get_next_attempt_id(&mut self, draft_id: &DraftId) -> StoreResult<i64> {
        let query = attempts::table
            .filter(attempts::draft_id.eq(draft_id.as_str()))
            .select(attempts::id)
            .order(attempts::id.desc());
        let last_id =
            with_connection!(self.connection, |connection| query.first(connection).optional())?;
        Ok(last_id.unwrap_or(0) + 1)
    }

    pub fn insert_attempt(&mut self, draft_id: &DraftId, attempt: &Attempt) -> StoreResult<()> {
        let insert = diesel::insert_into(attempts::table).values((
            attempts::draft_id.eq(draft_id.as_str()),
            attempts::id.eq(attempt.id),
            attempts::webhook.eq(&attempt.webhook),
            attempts::message_type.eq(<&str>::from(attempt.message_type)),
            attempts::webhook_id.eq(&attempt.webhook_id),
            attempts::attempt.eq(attempt.attempt),
            attempts::outcome.eq(<&str>::from(attempt.outcome)),
            attempts::detail.eq(&attempt.detail),
            attempts::started_at.eq(DbTimestamp(attempt.started_at)),
        ));
        with_connection!(self.connection, |connection| insert.execute(connection))?;
        Ok(())
    }

    /// Returns false if `attempt` was already finished, or was lost in a restore.
    pub fn finish_attempt(&mut self, draft_id: &DraftId, attempt: &Attempt) -> StoreResult<bool> {
        let unfinished = attempts::table
            .find((draft_id.as_str(), attempt.id))
            .filter(attempts::started_at.eq(DbTimestamp(attempt.started_at)))
            .filter(attempts::finished_at.is_null());
        let update = diesel::update(unfinished).set((
            attempts::outcome.eq(<&str>::from(attempt.outcome)),
            attempts::http_status.eq(attempt.http_status),
            attempts::detail.eq(&attempt.detail),
            attempts::finished_at.eq(DbTimestamp(self.now())),
        ));
        Ok(with_connection!(self.connection, |connection| update.execute(connection))? > 0)
    }
}
