//! Audits a batch's rejections, within the rate limit. The transaction still commits, since a
//! rollback would erase the audit events.

use std::{
    collections::{HashMap, HashSet},
    mem,
};

use crate::{
    domain::{DraftId, Error, GrantId},
    rules::{self, REJECTED_CONTENTS_MAX, Rejection},
    store::{RejectionCounters, StoreResult, WriteTransaction},
};

#[derive(Default)]
pub struct RejectionLog<'c> {
    /// Each with its command's index in the batch.
    unaudited: Vec<(usize, Rejection<'c>)>,
    changed_counters: RejectionCounters,
    /// The number of rejected contents of each grant, on `counted_drafts`, this batch's included.
    content_counts: HashMap<(DraftId, GrantId), i64>,
    counted_drafts: HashSet<DraftId>,
}

impl<'c> RejectionLog<'c> {
    pub fn add(&mut self, index: usize, rejection: Rejection<'c>) {
        self.unaudited.push((index, rejection));
    }

    /// Appends the events of the rejections that were added. Returns each one's index and error,
    /// which is `rate_limited` for those that were not audited.
    pub fn append_events(
        &mut self,
        transaction: &mut WriteTransaction<'_>,
    ) -> StoreResult<Vec<(usize, Error)>> {
        let mut counter_ids: Vec<_> =
            self.unaudited.iter().map(|(_, rejection)| rejection.counter_id).collect();
        counter_ids.retain(|id| !self.changed_counters.contains_key(id));
        let stored_counters = transaction.load_rejection_counters(&counter_ids)?;

        let (mut errors, mut audited) = (Vec::new(), Vec::new());
        for (index, rejection) in mem::take(&mut self.unaudited) {
            let id = rejection.counter_id;
            let mut counter = self
                .changed_counters
                .get(&id)
                .or(stored_counters.get(&id))
                .copied()
                .unwrap_or_default();
            match rules::count_rejection(
                &mut counter,
                rejection.error.code,
                rejection.event.occurred_at,
            ) {
                Ok(()) => {
                    self.changed_counters.insert(id, counter);
                    audited.push((index, rejection));
                }
                Err(rate_limited) => errors.push((index, rate_limited)),
            }
        }

        let with_content = audited.iter().filter(|(_, rejection)| rejection.content.is_some());
        let mut draft_ids: Vec<_> =
            with_content.filter_map(|(_, rejection)| rejection.event.draft_id.as_ref()).collect();
        draft_ids.retain(|&id| self.counted_drafts.insert(id.clone()));
        self.content_counts.extend(transaction.count_rejected_contents(&draft_ids)?);
        for (index, rejection) in audited {
            let content = self.select_content_to_store(&rejection);
            transaction.append_rejection(*rejection.event, content);
            errors.push((index, rejection.error));
        }
        Ok(errors)
    }

    /// An agent that never stops must not fill the disk with content that it could not write.
    fn select_content_to_store(&mut self, rejection: &Rejection<'_>) -> Option<(GrantId, String)> {
        let (grant_id, content) = rejection.content?;
        let count = self
            .content_counts
            .entry((rejection.event.draft_id.clone()?, grant_id.clone()))
            .or_default();
        *count += 1;
        (*count <= REJECTED_CONTENTS_MAX).then(|| (grant_id.clone(), content.json.clone()))
    }

    pub fn flush(self, transaction: &mut WriteTransaction<'_>) -> StoreResult<()> {
        transaction.save_rejection_counters(&self.changed_counters)
    }
}
