//! Which webhooks get a message, and when a failed delivery is retried.

use std::time::Duration;

use chrono::TimeDelta;

use crate::domain::{
    Attempt, AttemptOutcome, Code, Delivery, DeliveryState, Draft, MessageType, RESPONSE_TIMEOUT,
    Result, Status, Subscription, Time, digest, generate_id,
};

/// After this, another attempt may replace one that never finished. It covers the claim's commit
/// (4 s), `RESPONSE_TIMEOUT` and the outcome's commit (4 s).
const CLAIM_TTL: Duration = RESPONSE_TIMEOUT.saturating_add(Duration::from_secs(10));
/// A longer `Retry-After` is reduced to this, so that one response cannot suspend an order forever.
const RETRY_AFTER_MAX: Duration = Duration::from_hours(24);
/// Each delay grows by a random fraction up to this, so that retries do not arrive together.
const JITTER_MAX: f64 = 0.2;
/// 410 Gone: the receiver asks for no more attempts.
const STATUS_GONE: i64 = 410;
/// The delay after each failed attempt. The last value repeats.
const BACKOFF_SECONDS: [u64; 12] = [1, 2, 5, 10, 30, 60, 120, 300, 900, 1800, 3600, 4 * 3600];
/// Longer than a weekend with a holiday.
const RETRY_PERIOD: TimeDelta = TimeDelta::days(4);

/// Returns the deliveries to add for one message. `draft` is its state after the change that the
/// message announces, and `existing` are its deliveries so far. Planning it again adds nothing.
pub fn plan_deliveries(
    draft: &Draft,
    message_type: MessageType,
    subscriptions: &[Subscription],
    existing: &[Delivery],
) -> Vec<Delivery> {
    let webhook_id = compute_webhook_id(draft, message_type);
    let same_message = existing.iter().find(|delivery| delivery.webhook_id == webhook_id);
    let last_sequence = existing.iter().map(|delivery| delivery.sequence).max().unwrap_or(0);
    let sequence = same_message.map_or(last_sequence + 1, |delivery| delivery.sequence);

    let is_recipient = |subscription: &&Subscription| {
        let queued = || existing.iter().filter(|delivery| delivery.webhook == subscription.name);
        let has_message = queued().any(|delivery| delivery.webhook_id == webhook_id);
        let has_approval = queued().any(|delivery| delivery.message_type == MessageType::Approved);
        // A cancellation goes only to a webhook for which the approval was queued.
        let is_relevant = message_type != MessageType::Cancelled || has_approval;
        subscription.scope.covers(&draft.merchant) && is_relevant && !has_message
    };
    let build_delivery = |subscription: &Subscription| Delivery {
        id: generate_id(),
        draft_id: draft.id.clone(),
        sequence,
        draft_number: draft.number.clone(),
        merchant: draft.merchant.clone(),
        webhook: subscription.name.clone(),
        message_type,
        webhook_id: webhook_id.clone(),
        state: DeliveryState::Pending,
        queued_at: draft.updated_at,
        attempts: 0,
        failures: 0,
        failing_since: None,
        last_failure: None,
        next_attempt_at: Some(draft.updated_at),
    };
    subscriptions.iter().filter(is_recipient).map(build_delivery).collect()
}

/// Nothing in it is sequential or random, so a restore cannot change it.
fn compute_webhook_id(draft: &Draft, message_type: MessageType) -> String {
    let digest = digest::hash_parts([draft.id.as_str(), &draft.etag, message_type.into()]);
    format!("msg_{:032x}", u128::from_be_bytes(digest::truncate_to_128_bits(&digest)))
}

/// The message that an admin's retry sends for `draft`.
pub fn select_message_to_retry(draft: &Draft) -> Result<MessageType> {
    match draft.status {
        Status::Approved => Ok(MessageType::Approved),
        Status::Cancelled => Ok(MessageType::Cancelled),
        status => Err(Code::DraftNotOpen
            .with_detail(format!("The draft is {status}. Only an approved order is sent."))),
    }
}

/// Returns those of one draft's `deliveries` that a retry makes due at `now`, with their backoff
/// reset: the undelivered ones or, if there are none, each webhook's `latest` message.
pub fn plan_retry(
    mut deliveries: Vec<Delivery>,
    latest: MessageType,
    subscriptions: &[Subscription],
    now: Time,
) -> Vec<Delivery> {
    let is_subscribed = |delivery: &Delivery| {
        subscriptions.iter().any(|Subscription { name, scope }| {
            *name == delivery.webhook && scope.covers(&delivery.merchant)
        })
    };
    let is_latest = |delivery: &Delivery| delivery.message_type == latest;
    let is_done = |delivery: &Delivery| delivery.state == DeliveryState::Done;
    deliveries.retain(is_subscribed);
    // An approval must never follow its own cancellation, which does not wait for a dropped one.
    deliveries.retain(|delivery| is_latest(delivery) || delivery.state != DeliveryState::Dropped);
    if deliveries.iter().all(is_done) {
        deliveries.retain(is_latest);
    } else {
        deliveries.retain(|delivery| !is_done(delivery));
    }
    for delivery in &mut deliveries {
        delivery.failures = 0;
        delivery.failing_since = None;
        if delivery.state != DeliveryState::Sending {
            delivery.state = DeliveryState::Pending;
            delivery.next_attempt_at = Some(now);
        }
    }
    deliveries
}

/// The attempt starts as `unknown`, which stays true if the server stops during it.
pub fn begin_attempt(delivery: &mut Delivery, attempt_id: i64, now: Time) -> Attempt {
    delivery.attempts += 1;
    delivery.state = DeliveryState::Sending;
    delivery.next_attempt_at = Some(now + CLAIM_TTL);
    Attempt {
        id: attempt_id,
        webhook: delivery.webhook.clone(),
        message_type: delivery.message_type,
        webhook_id: delivery.webhook_id.clone(),
        attempt: delivery.attempts,
        outcome: AttemptOutcome::Unknown,
        http_status: None,
        detail: "No response has been recorded.".to_owned(),
        started_at: now,
        finished_at: None,
    }
}

/// An `attempt` that a later one has replaced changes nothing. `retry_after` is the delay that the
/// receiver asked for, or zero.
pub fn finish_attempt(
    delivery: &mut Delivery,
    attempt: &Attempt,
    retry_after: Duration,
    now: Time,
) {
    if delivery.state != DeliveryState::Sending || delivery.attempts != attempt.attempt {
        return;
    }
    if attempt.outcome == AttemptOutcome::Delivered {
        delivery.state = DeliveryState::Done;
        delivery.next_attempt_at = None;
        delivery.failures = 0;
        delivery.failing_since = None;
        delivery.last_failure = None;
        return;
    }
    let failing_for = now - *delivery.failing_since.get_or_insert(now);
    let is_gone = attempt.http_status == Some(STATUS_GONE);
    let backoff = compute_backoff(delivery.failures, failing_for).filter(|_| !is_gone);
    let delay = backoff.map(|backoff| backoff.max(retry_after.min(RETRY_AFTER_MAX)));
    delivery.next_attempt_at = delay.map(|delay| now + add_jitter(delay));
    delivery.state = if delay.is_some() { DeliveryState::Pending } else { DeliveryState::Failed };
    delivery.failures += 1;
    delivery.last_failure = Some(attempt.detail.clone());
}

/// Returns `None` once both `BACKOFF_SECONDS` and `RETRY_PERIOD` are exhausted, so that neither a
/// long outage of this server nor frequent restarts end the retries early.
pub(super) fn compute_backoff(failure_count: i64, failing_for: TimeDelta) -> Option<Duration> {
    let scheduled =
        usize::try_from(failure_count).ok().and_then(|index| BACKOFF_SECONDS.get(index));
    let repeated = BACKOFF_SECONDS.last().filter(|_| failing_for < RETRY_PERIOD);
    scheduled.or(repeated).copied().map(Duration::from_secs)
}

fn add_jitter(delay: Duration) -> Duration {
    delay.mul_f64(1.0 + rand::random_range(0.0..JITTER_MAX))
}
