//! Applies the revisions and effects of accepted plans. They are buffered, so that a batch writes
//! each table once.

use std::collections::HashMap;

use crate::{
    domain::{Delivery, Draft, DraftId, MessageType, Revision, RevisionNumber, ValidatedContent},
    rules::{Effect, outbox},
    store::{NewRevision, SkuChange, StoreResult, WriteTransaction},
};

#[derive(Default)]
pub struct PendingWrites<'c> {
    revisions: Vec<NewRevision<'c>>,
    /// Only a draft's last content in the batch is indexed.
    sku_changes: HashMap<DraftId, SkuChange<'c>>,
    closed_drafts: Vec<Draft>,
    messages: Vec<(Draft, MessageType)>,
}

impl<'c> PendingWrites<'c> {
    /// `draft` is the state after the change.
    pub fn add(
        &mut self,
        draft: &Draft,
        revision: Option<(Revision, &'c ValidatedContent)>,
        effects: Vec<Effect<'c>>,
    ) {
        if let Some((revision, content)) = revision {
            self.revisions.push(NewRevision {
                draft_id: draft.id.clone(),
                revision,
                content_json: &content.json,
            });
        }
        for effect in effects {
            match effect {
                Effect::IndexSkus(content) => {
                    let is_new = draft.revision == RevisionNumber::FIRST;
                    let change = SkuChange { merchant: draft.merchant.clone(), content, is_new };
                    self.sku_changes.insert(draft.id.clone(), change);
                }
                Effect::CloseSkus => self.closed_drafts.push(draft.clone()),
                Effect::EnqueueMessage(message_type) => {
                    self.messages.push((draft.clone(), message_type))
                }
            }
        }
    }

    pub fn flush(self, transaction: &mut WriteTransaction<'_>) -> StoreResult<()> {
        transaction.insert_revisions(&self.revisions)?;
        transaction.index_skus(&self.sku_changes)?;
        self.closed_drafts.iter().try_for_each(|draft| transaction.close_skus(draft))?;
        enqueue_messages(transaction, &self.messages)
    }
}

/// Adds `messages` to the outbox, in order, for each subscribed webhook that does not have them.
/// The drafts' rows must be locked.
pub fn enqueue_messages(
    transaction: &mut WriteTransaction<'_>,
    messages: &[(Draft, MessageType)],
) -> StoreResult<()> {
    if messages.is_empty() {
        return Ok(());
    }
    let subscriptions = transaction.list_subscriptions()?;
    if subscriptions.is_empty() {
        return Ok(());
    }
    let mut deliveries_by_draft = HashMap::<DraftId, Vec<Delivery>>::new();
    for delivery in transaction.list_deliveries(messages.iter().map(|(draft, _)| draft))? {
        deliveries_by_draft.entry(delivery.draft_id.clone()).or_default().push(delivery);
    }
    let mut new_deliveries = Vec::new();
    for (draft, message_type) in messages {
        let existing = deliveries_by_draft.entry(draft.id.clone()).or_default();
        let planned = outbox::plan_deliveries(draft, *message_type, &subscriptions, existing);
        // One batch can approve and cancel the same draft.
        existing.extend_from_slice(&planned);
        new_deliveries.extend(planned.into_iter().map(|delivery| (delivery, draft)));
    }
    transaction.insert_deliveries(&new_deliveries)
}
