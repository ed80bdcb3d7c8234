//! Audited rejections, and the rate limit that keeps a looping client from filling the audit table.
//! The limit applies only to a request that would be rejected anyway.

use chrono::TimeDelta;

use super::{Command, plan::build_event};
use crate::{
    domain::{
        Code, Draft, Error, Event, EventKind, Generation, GrantId, RateLimit, Result, Time,
        ValidatedContent, WindowCounter, digest,
    },
    tokens::VerifiedGrant,
};

const REJECTION_RATE_LIMIT: RateLimit = RateLimit { count_max: 100, window: TimeDelta::hours(1) };
/// The number of rejected contents that are stored for one grant.
pub const REJECTED_CONTENTS_MAX: i64 = 10;

pub struct Rejection<'c> {
    pub error: Error,
    pub event: Box<Event>,
    /// The rate-limit counter that it increments.
    pub counter_id: RejectionCounterId,
    /// The content that a verified grant tried to write.
    pub content: Option<(&'c GrantId, &'c ValidatedContent)>,
}

/// Each id covers one draft, so that the draft's row lock also protects the counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RejectionCounterId(pub [u8; 16]);

impl RejectionCounterId {
    fn from_parts(parts: &[&str]) -> Self {
        Self(digest::truncate_to_128_bits(&digest::hash_parts(parts)))
    }
}

impl<'c> Rejection<'c> {
    /// It counts against the principal, since a client can vary an invalid token.
    pub(super) fn new(command: &Command, draft: &Draft, error: Error, now: Time) -> Self {
        let attempted = command.action.content().map(|content| &content.summary);
        let event = Box::new(Event {
            reason: Some(error.code.as_str().to_owned()),
            detail: Some(error.detail.clone()),
            current_holder: draft.current_grant().map(|grant| grant.holder.clone()),
            attempted_total: attempted.map(|summary| summary.total),
            attempted_currency: attempted.map(|summary| summary.currency.to_string()),
            ..build_event(command, draft, EventKind::Rejection, now)
        });
        let counter_parts = ["api_key", draft.id.as_str(), command.principal.id.as_str()];
        Self {
            error,
            event,
            counter_id: RejectionCounterId::from_parts(&counter_parts),
            content: None,
        }
    }

    /// Records the holder and generation that the request presented.
    pub(super) fn with_holder(mut self, holder: &str, generation: Generation) -> Self {
        self.event.holder = Some(holder.to_owned());
        self.event.generation = Some(generation);
        self
    }

    /// For a token that is valid for the draft. It counts against that token.
    pub(super) fn with_grant(mut self, grant: &'c VerifiedGrant, command: &'c Command) -> Self {
        let generation = grant.generation().to_string();
        let counter_parts = ["token", grant.draft_id().as_str(), grant.id().as_str(), &generation];
        self.counter_id = RejectionCounterId::from_parts(&counter_parts);
        self.content = command.action.content().map(|content| (grant.id(), content));
        self.with_holder(grant.holder(), grant.generation())
    }
}

/// Counts a rejection that has `code`. At the limit, returns the error that replaces it.
pub fn count_rejection(counter: &mut WindowCounter, code: Code, now: Time) -> Result<()> {
    counter.increment(REJECTION_RATE_LIMIT, now).map_err(|retry_after_seconds| {
        let cause = format!(
            "The request is rejected as {}, after {} rejections within an hour. Stop sending it; a \
             valid request is not limited",
            code.as_str(),
            REJECTION_RATE_LIMIT.count_max
        );
        Error::rate_limited(&cause, retry_after_seconds)
            .with_details(|details| details.rejected_as = Some(code))
    })
}

pub(super) fn build_stale_token_error(
    detail: String,
    presented: Generation,
    draft: &Draft,
) -> Error {
    Code::StaleToken.with_detail(detail).with_details(|details| {
        details.generation = Some(presented);
        details.high_water_generation = Some(draft.high_water_generation);
    })
}
