//! Finding, locking and inserting drafts. Only `store::fence` updates them, apart from the work
//! queue's `claimable_at`.

use std::collections::{HashMap, HashSet};

use diesel::{prelude::*, sql_types::Text};

use super::draft_row::{self, DraftRow};
use crate::{
    domain::{Draft, DraftId, Scope},
    store::{
        ReadTransaction, StoreResult, WriteTransaction,
        backend::{DbConnection, bulk::Statement, prepared::prepared},
        schema::drafts,
    },
};

impl ReadTransaction<'_> {
    /// Finds a deleted draft too.
    pub fn find_draft(&mut self, scope: &Scope, id: &DraftId) -> StoreResult<Option<Draft>> {
        let row = load_rows!(self, DraftRow, drafts::table.find(id.as_str())).next();
        let draft = row.map(|row| row.into_draft(self.epoch()));
        Ok(draft.filter(|draft| scope.covers(&draft.merchant)))
    }

    /// The line count of each of `ids` that `scope` covers.
    pub fn load_line_counts(
        &mut self,
        scope: &Scope,
        ids: &[DraftId],
    ) -> StoreResult<HashMap<String, i64>> {
        let query = drafts::table
            .filter(drafts::id.eq_any(ids.iter().map(DraftId::as_str)))
            .select((drafts::id, drafts::merchant, drafts::line_count));
        let rows: Vec<(String, String, i64)> =
            with_connection!(self.connection, |connection| query.load(connection))?;
        let covered = rows.into_iter().filter(|(_, merchant, _)| scope.covers(merchant));
        Ok(covered.map(|(id, _, line_count)| (id, line_count)).collect())
    }

    /// The id of the undeleted draft that has the merchant and the reference of `draft`.
    pub fn find_id_by_reference(&mut self, draft: &Draft) -> StoreResult<Option<DraftId>> {
        let Some(reference) = &draft.reference else { return Ok(None) };
        // The status is a literal, since a bound value would not match the partial index.
        let query =
            prepared::<Text>("SELECT id FROM drafts WHERE status <> 'deleted' AND reference = ")
                .bind::<Text, _>(reference, " AND merchant = ")
                .bind::<Text, _>(&draft.merchant, "");
        Ok(with_connection!(self.connection, |connection| query.get_result(connection).optional())?)
    }

    pub(super) fn convert_draft_rows(&self, rows: Vec<DraftRow>) -> Vec<Draft> {
        rows.into_iter().map(|row| row.into_draft(self.epoch())).collect()
    }
}

impl WriteTransaction<'_> {
    /// Waits for the row's lock, and holds it until the commit.
    pub fn lock_draft(&mut self, scope: &Scope, id: &DraftId) -> StoreResult<Option<Draft>> {
        if let DbConnection::Postgres(connection) = &mut *self.connection {
            drafts::table
                .find(id.as_str())
                .select(drafts::id)
                .for_no_key_update()
                .execute(connection)?;
        }
        self.find_draft(scope, id)
    }

    /// Locks without waiting. Returns the locked drafts, and the ids of those that another
    /// transaction holds. An id that does not exist is in neither.
    pub fn try_lock_drafts(
        &mut self,
        ids: &HashSet<&DraftId>,
    ) -> StoreResult<(Vec<Draft>, Vec<DraftId>)> {
        let connection = match &mut *self.connection {
            DbConnection::Postgres(connection) if !ids.is_empty() => connection,
            _ => {
                let drafts =
                    ids.iter().filter_map(|id| self.find_draft(&Scope::All, id).transpose());
                return Ok((drafts.collect::<StoreResult<_>>()?, Vec::new()));
            }
        };
        let query = drafts::table.filter(drafts::id.eq_any(ids.iter().map(|id| id.as_str())));
        let lock = query.clone().select(DraftRow::as_select()).for_no_key_update().skip_locked();
        let rows = lock.load(connection)?;
        let mut busy_ids = Vec::new();
        if rows.len() < ids.len() {
            busy_ids = query.select(drafts::id).load(connection)?;
        }
        let locked = self.convert_draft_rows(rows);
        busy_ids.retain(|id| locked.iter().all(|draft| draft.id != *id));
        Ok((locked, busy_ids))
    }

    /// Returns the ids of the drafts whose number and reference were not taken.
    pub fn insert_drafts(&mut self, mut drafts: Vec<&Draft>) -> StoreResult<Vec<DraftId>> {
        // Sorted, so that two transactions cannot deadlock on each other's references.
        drafts.sort_by_key(|draft| (&draft.reference, &draft.merchant));
        let rows: Vec<_> = drafts.into_iter().map(draft_row::bind_all).collect();
        let insert = Statement::Insert { table: "drafts", on_conflict: "ON CONFLICT DO NOTHING" };
        self.execute_bulk_on_drafts(insert, &rows)
    }
}
