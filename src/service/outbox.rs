//! The outbox, for the delivery worker and for operators: subscriptions, claims and outcomes.
//!
//! An attempt is recorded before it is sent. That record is also a claim, which excludes other
//! instances until the attempt has timed out. A crash at any step leaves the delivery due again, so
//! the worst result is a duplicate message.

use std::time::Duration;

use chrono::TimeDelta;

use super::Service;
use crate::{
    domain::{
        Attempt, AttemptOutcome, DeliveryId, Draft, Event, EventKind, Result, Scope, Subscription,
    },
    rules::outbox,
    store::{StoreResult, WriteTransaction},
};

/// A transaction claims no more once it has read this much, so that it delays no other write.
const CLAIM_BYTES_MAX: usize = 1 << 20;

/// An attempt that has been recorded and may be sent.
pub struct Claim {
    pub delivery_id: DeliveryId,
    pub attempt: Attempt,
    /// The draft after the change that the message announces.
    pub draft: Draft,
    pub content_json: String,
}

#[derive(Clone)]
pub struct FinishedAttempt {
    pub delivery_id: DeliveryId,
    pub attempt: Attempt,
    /// The receiver's `Retry-After`, or zero.
    pub retry_after: Duration,
}

impl Service {
    pub async fn list_subscriptions(&self) -> Result<Vec<Subscription>> {
        self.store.read(|store| store.list_subscriptions()).await
    }

    /// For a server that starts. It never narrows a webhook's scopes. Messages that wait for a retry
    /// become due at once, since the settings may have been fixed.
    pub async fn add_subscription(&self, Subscription { name, scope }: Subscription) -> Result<()> {
        let write = self.executor.write(move |transaction| {
            transaction.lock_outbox()?;
            let stored = transaction.list_subscriptions()?;
            if !stored.iter().any(|other| other.name == name && other.scope.includes(&scope)) {
                if scope == Scope::All {
                    transaction.delete_subscriptions(&name)?;
                }
                transaction.insert_subscription(&name, &scope)?;
            }
            transaction.expedite_deliveries(&name)
        });
        write.await
    }

    /// Replaces the webhook's scopes with `merchants`; with none, the webhook is removed. Returns
    /// the number of other merchants' messages that are dropped, or `None` for an unknown `name`.
    pub async fn restrict_webhook(
        &self,
        name: String,
        merchants: Vec<String>,
    ) -> Result<Option<usize>> {
        let write = self.executor.write(move |transaction| {
            transaction.lock_outbox()?;
            let existed = transaction.delete_subscriptions(&name)?;
            for merchant in merchants.iter().filter(|_| existed) {
                transaction.insert_subscription(&name, &Scope::Merchant(merchant.clone()))?;
            }
            let dropped_count = transaction.drop_deliveries(&name, &merchants)?;
            Ok((existed || dropped_count > 0).then_some(dropped_count))
        });
        write.await
    }

    /// Records `finished` and claims up to `capacity` due messages, in one commit. It writes nothing
    /// if there is neither.
    pub async fn finish_and_claim_deliveries(
        &self,
        subscription: Subscription,
        finished: Vec<FinishedAttempt>,
        capacity: usize,
    ) -> Result<Vec<Claim>> {
        let limit = i64::try_from(capacity).unwrap_or(0);
        if finished.is_empty() {
            let Subscription { name, scope } = subscription.clone();
            let due = self
                .store
                .read(move |store| store.list_due_deliveries(&name, &scope, limit.min(1)));
            if due.await?.is_empty() {
                return Ok(Vec::new());
            }
        }
        let write = self.executor.write(move |transaction| {
            transaction.lock_outbox()?;
            finished.iter().try_for_each(|finished| record_outcome(transaction, finished))?;
            claim_due_deliveries(transaction, &subscription, limit)
        });
        write.await
    }

    pub async fn measure_oldest_undelivered_age(&self) -> Result<TimeDelta> {
        let age = self.store.read(|transaction| {
            let queued_at = transaction.find_oldest_undelivered_time()?;
            Ok(queued_at.map_or_default(|time| transaction.now() - time))
        });
        age.await
    }
}

fn claim_due_deliveries(
    transaction: &mut WriteTransaction<'_>,
    subscription: &Subscription,
    limit: i64,
) -> StoreResult<Vec<Claim>> {
    let mut due =
        transaction.list_due_deliveries(&subscription.name, &subscription.scope, limit)?;
    let (mut claims, mut claimed_bytes) = (Vec::new(), 0);
    for delivery in &mut due {
        let draft = transaction.load_payload(delivery)?;
        let content_json = transaction.load_content_json(&draft, draft.revision)?;
        let attempt_id = transaction.get_next_attempt_id(&draft.id)?;
        let attempt = outbox::begin_attempt(delivery, attempt_id, transaction.now());
        transaction.insert_attempt(&draft.id, &attempt)?;
        claimed_bytes += content_json.len();
        claims.push(Claim { delivery_id: delivery.id.clone(), attempt, draft, content_json });
        if claimed_bytes > CLAIM_BYTES_MAX {
            break;
        }
    }
    transaction.update_deliveries(&due[..claims.len()])?;
    Ok(claims)
}

/// It is idempotent, as it must be after a commit whose outcome is unknown.
fn record_outcome(
    transaction: &mut WriteTransaction<'_>,
    finished: &FinishedAttempt,
) -> StoreResult<()> {
    let FinishedAttempt { delivery_id, attempt, retry_after } = finished;
    // A restore may have removed any of these rows.
    let Some(mut delivery) = transaction.find_delivery(delivery_id)? else { return Ok(()) };
    let Some(draft) = transaction.find_draft(&Scope::All, &delivery.draft_id)? else {
        return Ok(());
    };
    if !transaction.finish_attempt(&draft.id, attempt)? {
        return Ok(());
    }
    let now = transaction.now();
    outbox::finish_attempt(&mut delivery, attempt, *retry_after, now);
    transaction.update_deliveries(&[delivery])?;

    let Attempt { webhook, message_type, attempt: number, outcome, detail, .. } = attempt;
    let has_failed = *outcome != AttemptOutcome::Delivered;
    let kind = if has_failed { EventKind::DeliveryFailed } else { EventKind::Delivered };
    transaction.append_event(Event {
        reason: has_failed.then(|| outcome.to_string()),
        operation: Some("deliver".to_owned()),
        detail: Some(format!("Attempt {number} to send {message_type} to {webhook}. {detail}")),
        ..Event::for_draft(&draft, kind, now)
    });
    Ok(())
}
