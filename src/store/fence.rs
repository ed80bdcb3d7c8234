//! The fence: the conditional UPDATE through which every command changes an existing draft.
//!
//! The comparison and the change are one statement on one row, so no pause of an agent or of this
//! process can come between them. The revision or the audit event follows in the same transaction.
//!
//! - The high-water generation never decreases, so a generation below it is rejected forever.
//! - At the high-water generation, only the grant that raised it passes. Ending a grant clears
//!   `grant_id`.
//! - A restore can lower the high-water generation, but it also ends the epoch, and the epoch
//!   cannot change during a transaction.

use std::collections::{BTreeMap, HashSet};

use super::{
    StoreResult, WriteTransaction,
    backend::bulk::{BindValue, Statement, parameter},
    queries::draft_row,
};
use crate::{
    domain::{Draft, DraftId},
    rules::{Change, FenceCondition},
    tokens::VerifiedGrant,
};

/// `:token_grant` is null for an acquire or a merchant's request, which carry no token.
const FENCE: &str = "
        drafts.id = :id
    AND drafts.high_water_generation <= :generation
    AND (:token_grant IS NULL OR (
                (drafts.high_water_generation <> :generation OR drafts.grant_id = :token_grant)
            AND drafts.status = 'open'
            AND drafts.authority = :token_issuer
            AND :token_epoch = :store_epoch))
    AND (:if_match IS NULL OR drafts.etag = :if_match)";

impl WriteTransaction<'_> {
    /// Takes at most one change per draft, each with the row that it was planned on. Returns the
    /// ids of the drafts that changed.
    pub fn update_through_fence<'a>(
        &mut self,
        changes: impl Iterator<Item = (&'a Draft, &'a Change<'a>)>,
    ) -> StoreResult<HashSet<DraftId>> {
        // SQLite rewrites an index whenever its column is set, so there an unchanged indexed column
        // is left out. PostgreSQL compares the values itself, so one statement serves all rows.
        let sets_all = self.is_postgres();
        let mut rows_by_shape = BTreeMap::<_, Vec<_>>::new();
        for (before, Change { draft, condition, .. }) in changes {
            let sets_listing =
                sets_all || draft_row::bind_listing(before) != draft_row::bind_listing(draft);
            let sets_work_queue = sets_all || before.claimable_at != draft.claimable_at;
            let mut row = bind_condition(draft, condition);
            row.extend(draft_row::bind_unindexed(draft));
            if sets_listing {
                row.extend(draft_row::bind_listing(draft));
            }
            if sets_work_queue {
                row.extend(draft_row::bind_work_queue(draft));
            }
            rows_by_shape.entry((sets_listing, sets_work_queue)).or_default().push(row);
        }
        let mut changed_ids = HashSet::new();
        for rows in rows_by_shape.values() {
            let update = Statement::Update { table: "drafts", filter: FENCE };
            changed_ids.extend(self.execute_bulk_on_drafts(update, rows)?);
        }
        Ok(changed_ids)
    }
}

fn bind_condition<'a>(draft: &'a Draft, condition: &FenceCondition<'a>) -> Vec<BindValue<'a>> {
    vec![
        parameter("id", &draft.id),
        parameter("generation", condition.generation),
        parameter("token_grant", condition.grant.map(VerifiedGrant::id)),
        parameter("token_issuer", condition.grant.map(VerifiedGrant::issuer)),
        parameter("token_epoch", condition.grant.map(VerifiedGrant::epoch)),
        parameter("store_epoch", &draft.epoch),
        parameter("if_match", condition.etag),
    ]
}
