//! `rejection_counters`: the state of the rate limit on rejections, shared by all instances.

use std::collections::HashMap;

use diesel::{prelude::*, sql_types::BigInt};

use crate::{
    domain::WindowCounter,
    rules::RejectionCounterId,
    store::{
        StoreResult, WriteTransaction,
        backend::{
            DbConnection,
            bulk::{Statement, column},
            prepared::prepared,
            types::{DbTimestamp, UtcTime},
        },
        schema::rejection_counters as counters,
    },
};

pub type RejectionCounters = HashMap<RejectionCounterId, WindowCounter>;

impl WriteTransaction<'_> {
    /// Returns those of `ids` that are stored. Their drafts must be locked.
    pub fn load_rejection_counters(
        &mut self,
        ids: &[RejectionCounterId],
    ) -> StoreResult<RejectionCounters> {
        let columns = (counters::id, counters::rejection_count, counters::window_ends_at);
        let rows = load_by_binary_ids!(
            self,
            counters::table.select(columns),
            counters::id,
            ids.iter().map(|id| id.0.as_slice())
        );
        let convert_row = |(id, count, window_ends_at): (Vec<u8>, _, _)| {
            Some((RejectionCounterId(id.try_into().ok()?), WindowCounter { count, window_ends_at }))
        };
        Ok(rows.into_iter().filter_map(convert_row).collect())
    }

    pub fn save_rejection_counters(&mut self, counters: &RejectionCounters) -> StoreResult<()> {
        let rows = counters.iter().map(|(id, counter)| {
            [
                column("id", id.0.as_slice()),
                column("rejection_count", counter.count),
                column("window_ends_at", counter.window_ends_at),
            ]
        });
        let on_conflict = "ON CONFLICT (id) DO UPDATE
            SET rejection_count = excluded.rejection_count, window_ends_at = excluded.window_ends_at";
        let upsert = Statement::Insert { table: "rejection_counters", on_conflict };
        self.execute_bulk(upsert, &rows.collect::<Vec<_>>())
    }

    /// Deletes up to `limit` counters whose window has ended. Returns their number.
    pub fn delete_expired_rejection_counters(&mut self, limit: i64) -> StoreResult<usize> {
        // Waiting for a row could deadlock with a batch that reuses several expired counters.
        let suffix = if self.is_postgres() { " FOR UPDATE SKIP LOCKED)" } else { ")" };
        let delete = prepared::<()>(
            "DELETE FROM rejection_counters WHERE id IN (
                 SELECT id FROM rejection_counters WHERE window_ends_at < ",
        )
        .bind::<UtcTime, _>(DbTimestamp(self.now()), " LIMIT ")
        .bind::<BigInt, _>(limit, suffix);
        Ok(with_connection!(self.connection, |connection| delete.execute(connection))?)
    }
}
