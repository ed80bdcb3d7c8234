//! The record of a run: requests and responses, injected faults, and the final state of the store.

mod counters;
mod snapshot;

use std::{
    sync::{Arc, LazyLock},
    time::Instant,
};

pub use self::{
    counters::Counters,
    snapshot::{StoreSnapshot, StoredDraft, StoredRevision},
};
use crate::faults::FaultKind;

/// Microseconds on a monotonic clock that all clients share.
pub type Timestamp = u128;

pub fn now() -> Timestamp {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_micros()
}

#[derive(Default)]
pub struct History {
    pub requests: Vec<Request>,
    pub faults: Vec<Fault>,
    pub stored: StoreSnapshot,
}

/// One attempt at an operation.
#[derive(Clone, Debug)]
pub struct Request {
    /// Shared by all attempts. It is the `Idempotency-Key`, and the total of any content.
    pub operation: i64,
    /// The `X-Request-Id`, which audit rows record.
    pub request_id: i64,
    pub draft: Arc<str>,
    pub action: Action,
    pub delivery: DeliveryMode,
    /// Just before the last byte was sent. The request cannot have taken effect earlier.
    pub sent_at: Timestamp,
    pub ended_at: Timestamp,
    pub outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Create,
    Read,
    Acquire {
        holder: String,
    },
    Fenced {
        verb: Verb,
        grant: Arc<Grant>,
        if_revision: Option<i64>,
    },
    /// A PUT with a bare number, or with another draft's token.
    Forged,
    Revoke {
        generation: i64,
    },
    Return,
    Approve,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Save,
    Renew,
    Release,
    Submit,
}

#[derive(Debug, PartialEq)]
pub struct Grant {
    pub generation: i64,
    pub holder: String,
    /// Whether the authority deliberately reissued a generation that was already used.
    pub is_reuse: bool,
    /// The grant's epoch was current at some time between `requested_at` and `received_at`.
    pub requested_at: Timestamp,
    pub received_at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DeliveryMode {
    Normal,
    Delayed,
    Duplicated,
    ResponseLost,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Accepted(ObservedState),
    Rejected(String),
    /// A 503 with `may_have_taken_effect: false`.
    NoEffect,
    /// No response, or a 503 with `may_have_taken_effect: true`. The request may take effect at any
    /// later time, or never.
    Unknown,
}

/// The draft state in a response. Fields that the response omits are 0.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ObservedState {
    pub revision: i64,
    pub high_water_generation: i64,
    pub total: i64,
    pub is_replay: bool,
}

#[derive(Debug)]
pub struct Fault {
    pub kind: FaultKind,
    pub started_at: Timestamp,
    /// A time at which the service was ready again.
    pub ended_at: Timestamp,
    pub ends_epoch: bool,
    /// For a restore or failover: the backup has every write acknowledged before this time.
    pub copied_at: Option<Timestamp>,
}

impl Request {
    pub fn get_accepted_state(&self) -> Option<ObservedState> {
        match self.outcome {
            Outcome::Accepted(observed) => Some(observed),
            _ => None,
        }
    }

    /// Whether this was accepted and not a replay, so it took effect between `sent_at` and
    /// `ended_at`.
    pub fn is_first_success(&self) -> bool {
        self.get_accepted_state().is_some_and(|observed| !observed.is_replay)
    }

    pub fn may_have_taken_effect(&self) -> bool {
        matches!(self.outcome, Outcome::Accepted(_) | Outcome::Unknown)
    }

    pub fn as_fenced(&self) -> Option<(Verb, &Grant)> {
        match &self.action {
            Action::Fenced { verb, grant, .. } => Some((*verb, grant)),
            _ => None,
        }
    }

    pub fn is_save(&self) -> bool {
        matches!(self.as_fenced(), Some((Verb::Save, _)))
    }

    /// Returns the generation and holder that this request proves were installed.
    pub fn get_owner(&self) -> Option<(i64, &str)> {
        match (&self.action, self.get_accepted_state()?) {
            (Action::Acquire { holder }, observed) => {
                Some((observed.high_water_generation, holder))
            }
            // Releasing an ended generation succeeds for any holder.
            (Action::Fenced { verb: Verb::Release, .. }, _) => None,
            (Action::Fenced { grant, .. }, _) => Some((grant.generation, &grant.holder)),
            _ => None,
        }
    }
}

impl History {
    /// Returns whether a restore or failover may have rolled back `request`.
    pub fn may_have_dropped(&self, request: &Request) -> bool {
        let may_drop = |fault: &Fault| {
            fault.copied_at.is_some_and(|copied_at| {
                copied_at < request.ended_at && request.sent_at < fault.ended_at
            })
        };
        self.faults.iter().any(may_drop)
    }

    pub fn describe_draft(&self, draft: &str) -> String {
        let mut requests: Vec<_> =
            self.requests.iter().filter(|request| &*request.draft == draft).collect();
        requests.sort_by_key(|request| request.sent_at);
        let requests: Vec<_> = requests.iter().map(|request| format!("{request:?}")).collect();
        format!("{:#?}\n{}\n{:#?}", self.faults, requests.join("\n"), self.stored.drafts.get(draft))
    }
}

/// Parses a total such as `1234.00` as an integer.
pub fn parse_whole_total(total: &str) -> i64 {
    total.trim_end_matches(".00").parse().unwrap()
}
