use std::time::Duration;

use super::{super::outbox::*, *};
use crate::domain::{
    AttemptOutcome, Delivery,
    DeliveryState::{self, *},
    MessageType::{self, Approved, Cancelled},
    Subscription,
};

fn subscribe(name: &str, merchant: Option<&str>) -> Subscription {
    Subscription { name: name.to_owned(), scope: Scope::from_merchant(merchant.map(str::to_owned)) }
}

/// The deliveries to the webhook `erp`, after each of `messages` was queued.
fn enqueue(messages: &[MessageType]) -> Vec<Delivery> {
    let mut deliveries = Vec::new();
    for &message_type in messages {
        deliveries.extend(plan_deliveries(
            &State::open().draft,
            message_type,
            &[subscribe("erp", None)],
            &deliveries,
        ));
    }
    deliveries
}

fn describe(deliveries: &[Delivery]) -> String {
    let words: Vec<_> = deliveries
        .iter()
        .map(|delivery| format!("{}#{}", delivery.webhook, delivery.sequence))
        .collect();
    words.join(" ")
}

#[test]
fn message_is_queued_once_for_each_relevant_webhook() {
    let subscriptions = [
        subscribe("erp", None),
        subscribe("acme", Some("acme")),
        subscribe("globex", Some("globex")),
    ];
    for (queued, message_type, expected) in [
        (&[][..], Approved, "erp#1 acme#1"),
        (&[Approved], Approved, "acme#1"),
        (&[], Cancelled, ""),
        (&[Approved], Cancelled, "erp#2"),
        (&[Approved, Cancelled], Cancelled, ""),
    ] {
        let planned =
            plan_deliveries(&State::open().draft, message_type, &subscriptions, &enqueue(queued));
        assert_eq!(describe(&planned), expected);
    }
}

#[test]
fn message_type_recurs_for_another_revision() {
    let revised = State::with_skus(&["B"]).draft;
    let planned = plan_deliveries(
        &revised,
        Approved,
        &[subscribe("erp", None)],
        &enqueue(&[Approved, Cancelled]),
    );
    assert_eq!(describe(&planned), "erp#3");
}

#[test]
fn retry_never_sends_an_approval_after_its_cancellation() {
    for (states, expected) in [
        ([Failed, Pending], "erp#1 erp#2"),
        ([Done, Failed], "erp#2"),
        ([Done, Done], "erp#2"),
        ([Dropped, Done], "erp#2"),
    ] {
        let mut deliveries = enqueue(&[Approved, Cancelled]);
        deliveries.iter_mut().zip(states).for_each(|(delivery, state)| delivery.state = state);
        let retried = plan_retry(deliveries, Cancelled, &[subscribe("erp", None)], get_time(0));
        assert_eq!(describe(&retried), expected);
        assert!(retried.iter().all(|delivery| delivery.state == Pending));
    }
}

#[test]
fn attempt_outcome_sets_the_state_and_the_delay() {
    use AttemptOutcome::*;
    let table: [(_, _, _, DeliveryState, _); 5] = [
        (Delivered, Some(200), 0, Done, None),
        (Refused, Some(410), 0, Failed, None),
        (Unknown, None, 0, Pending, Some(1)),
        (Refused, Some(429), 600, Pending, Some(600)),
        (Refused, Some(429), 10_000_000, Pending, Some(86_400)),
    ];
    for (outcome, http_status, retry_after_seconds, state, delay_seconds) in table {
        let mut delivery = enqueue(&[Approved]).remove(0);
        let mut attempt = begin_attempt(&mut delivery, 1, get_time(0));
        attempt.outcome = outcome;
        attempt.http_status = http_status;

        finish_attempt(
            &mut delivery,
            &attempt,
            Duration::from_secs(retry_after_seconds),
            get_time(0),
        );

        assert_eq!(
            (delivery.state, delivery.next_attempt_at.is_some()),
            (state, delay_seconds.is_some())
        );
        if let Some((time, seconds)) = delivery.next_attempt_at.zip(delay_seconds) {
            assert!((seconds..=seconds * 6 / 5).contains(&time.timestamp()));
        }
    }
}

#[test]
fn retries_begin_within_five_seconds_and_end_after_four_days() {
    let (mut delays, mut failing_for) = (Vec::new(), TimeDelta::zero());
    for failure_count in 0..1000 {
        let Some(delay) = compute_backoff(failure_count, failing_for) else { break };
        delays.push(delay);
        failing_for += TimeDelta::from_std(delay).unwrap();
    }

    assert!(delays[0] < Duration::from_secs(5) && delays.is_sorted());
    assert!((TimeDelta::days(4)..TimeDelta::days(5)).contains(&failing_for));
}

#[test]
fn neither_elapsed_time_nor_failure_count_alone_ends_the_retries() {
    assert!(compute_backoff(1, TimeDelta::days(30)).is_some());
    assert!(compute_backoff(500, TimeDelta::hours(1)).is_some());
}
