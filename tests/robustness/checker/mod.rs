//! Checks a history against the eight guarantees. Drafts are independent, so each is checked
//! separately.
//!
//! One request is known to precede another only if it ended before the other was sent.

mod tests;

use std::collections::{HashMap, HashSet};

use crate::history::{
    Action, Counters, DeliveryMode, History, ObservedState, Outcome, Request, StoredDraft, Verb,
};

/// The error codes that are audited when they reject a fenced request.
const AUDITED_ERROR_CODES: [&str; 7] = [
    "invalid_token",
    "epoch_ended",
    "stale_token",
    "draft_not_open",
    "grant_ended",
    "generation_reused",
    "revision_mismatch",
];

#[derive(Debug)]
pub struct Violation {
    pub guarantee: u8,
    pub draft: String,
    #[expect(dead_code, reason = "printed with `Debug`")]
    pub detail: String,
}

pub fn check_history(history: &History) -> (Vec<Violation>, Counters) {
    let mut by_draft = HashMap::<&str, Vec<&Request>>::new();
    for request in &history.requests {
        by_draft.entry(&request.draft).or_default().push(request);
    }
    let mut violations = Vec::new();
    let mut counters = count_outcomes(history);
    let absent = StoredDraft::default();
    for (id, requests) in &by_draft {
        let stored = history.stored.drafts.get(*id).unwrap_or(&absent);
        let draft = DraftChecker { history, requests, stored };
        let mut findings =
            Findings { draft: id, violations: &mut violations, counters: &mut counters };
        for request in requests {
            draft.check_order(request, &mut findings);
            draft.check_rejection(request, &mut findings);
            draft.check_durability(request, &mut findings);
            draft.check_idempotency(request, &mut findings);
            draft.check_approval(request, &mut findings);
        }
        draft.check_owners(&mut findings);
        draft.check_revisions(&mut findings);
    }
    (violations, counters)
}

struct Findings<'a> {
    draft: &'a str,
    violations: &'a mut Vec<Violation>,
    counters: &'a mut Counters,
}

impl Findings<'_> {
    fn require(
        &mut self,
        condition: bool,
        guarantee: u8,
        description: &str,
        evidence: impl std::fmt::Debug,
    ) {
        if !condition {
            let draft = self.draft.to_owned();
            let detail = format!("{description}: {evidence:?}");
            self.violations.push(Violation { guarantee, draft, detail });
        }
    }
}

struct DraftChecker<'a> {
    history: &'a History,
    requests: &'a [&'a Request],
    stored: &'a StoredDraft,
}

impl DraftChecker<'_> {
    fn list_accepted_before(&self, request: &Request) -> impl Iterator<Item = &Request> {
        self.requests.iter().copied().filter(|other| {
            other.ended_at < request.sent_at && other.get_accepted_state().is_some()
        })
    }

    /// Guarantees 1, 2, 4 and 5: which requests may be accepted. These hold across restores too.
    fn check_order(&self, request: &Request, findings: &mut Findings<'_>) {
        let is_forged = request.action == Action::Forged;
        findings.require(
            !is_forged || request.get_accepted_state().is_none(),
            4,
            "a forged token was accepted",
            request,
        );
        let Some((generation, _)) = request.get_owner().filter(|_| request.is_first_success())
        else {
            return;
        };
        for earlier in self.list_accepted_before(request) {
            let guarantee = if matches!(earlier.action, Action::Acquire { .. }) { 2 } else { 1 };
            let is_highest =
                earlier.get_owner().is_none_or(|(installed, _)| installed <= generation);
            findings.require(
                is_highest,
                guarantee,
                "a stale request was accepted",
                (request, earlier),
            );
            let ended_generation = match &earlier.action {
                Action::Fenced { verb: Verb::Release | Verb::Submit, grant, .. } => {
                    grant.generation
                }
                Action::Revoke { generation } => *generation,
                _ => 0,
            };
            findings.require(
                ended_generation != generation,
                5,
                "an ended grant was accepted",
                (request, earlier),
            );
        }
        if let Some((_, grant)) = request.as_fenced() {
            let mut epoch_ending_faults =
                self.history.faults.iter().filter(|fault| fault.ends_epoch);
            let epoch_end = epoch_ending_faults.find(|fault| {
                grant.received_at < fault.started_at && fault.ended_at < request.sent_at
            });
            findings.require(
                epoch_end.is_none(),
                5,
                "a token outlived its epoch",
                (request, epoch_end),
            );
        }
    }

    /// Guarantee 3: leases here last one second, but only another request or a new epoch may cause
    /// a holder's request to be rejected.
    fn check_rejection(&self, request: &Request, findings: &mut Findings<'_>) {
        let Outcome::Rejected(code) = &request.outcome else { return };
        findings.require(code != "internal", 6, "the server returned an internal error", request);
        let Some((_, grant)) = request.as_fenced() else { return };
        let mut causes = self
            .requests
            .iter()
            .filter(|other| other.sent_at < request.ended_at && other.may_have_taken_effect());
        let mut faults =
            self.history.faults.iter().filter(|fault| fault.started_at < request.ended_at);
        let is_explained = match code.as_str() {
            "stale_token" => causes.any(|cause| match &cause.action {
                Action::Acquire { .. } => cause
                    .get_accepted_state()
                    .is_none_or(|state| state.high_water_generation > grant.generation),
                _ => {
                    cause.as_fenced().is_some_and(|(_, other)| other.generation > grant.generation)
                }
            }),
            "generation_reused" => {
                causes.filter_map(|cause| cause.as_fenced()).any(|(_, other)| {
                    other.generation == grant.generation && other.holder != grant.holder
                })
            }
            "grant_ended" if grant.is_reuse => true,
            "grant_ended" | "draft_not_open" => causes.any(|cause| match &cause.action {
                Action::Fenced { verb: Verb::Submit, .. } | Action::Return | Action::Approve => {
                    true
                }
                Action::Fenced { verb: Verb::Release, grant: released, .. } => {
                    released.generation == grant.generation
                }
                action => *action == Action::Revoke { generation: grant.generation },
            }),
            "epoch_ended" => {
                faults.any(|fault| fault.ends_epoch && grant.requested_at < fault.ended_at)
            }
            "invalid_token" | "not_found" => {
                faults.any(|fault| fault.copied_at.is_some() && grant.requested_at < fault.ended_at)
            }
            "revision_mismatch" => {
                matches!(request.action, Action::Fenced { if_revision: Some(_), .. })
            }
            // The server timed out a delayed request.
            _ => code == "request_timeout",
        };
        findings.require(is_explained, 3, "a holder was rejected without cause", request);
    }

    /// Guarantee 6: every acknowledged request is in the store, and visible to later reads.
    fn check_durability(&self, request: &Request, findings: &mut Findings<'_>) {
        let row = self.history.stored.audit_rows.get(&request.request_id).map(String::as_str);
        let is_stored = match (&request.outcome, &request.action) {
            (Outcome::Accepted(observed), _) if request.is_save() => {
                let mut revisions = self.stored.revisions.iter();
                revisions.any(|revision| {
                    revision.revision == observed.revision && revision.total == request.operation
                })
            }
            (Outcome::Accepted(observed), Action::Read) => {
                let earlier_requests = self.list_accepted_before(request);
                let mut retained =
                    earlier_requests.filter(|earlier| !self.history.may_have_dropped(earlier));
                let is_ahead = |state: ObservedState| {
                    state.revision > observed.revision
                        || state.high_water_generation > observed.high_water_generation
                };
                let missed_write =
                    retained.find(|earlier| earlier.get_accepted_state().is_some_and(is_ahead));
                return findings.require(
                    missed_write.is_none(),
                    6,
                    "a read missed an earlier write",
                    (request, missed_write),
                );
            }
            (Outcome::Accepted(observed), _) if observed.is_replay => return,
            (Outcome::Accepted(_), Action::Create) => row == Some("created"),
            (Outcome::Accepted(_), Action::Acquire { .. }) => {
                matches!(row, Some("granted" | "takeover"))
            }
            (Outcome::Accepted(_), Action::Fenced { verb: Verb::Submit, .. }) => {
                row == Some("submitted")
            }
            (Outcome::Accepted(_), Action::Return) => row == Some("returned"),
            (Outcome::Accepted(_), Action::Approve) => row == Some("approved"),
            (Outcome::Rejected(code), Action::Fenced { .. } | Action::Forged)
                if AUDITED_ERROR_CODES.contains(&code.as_str()) =>
            {
                row == Some(code)
            }
            (Outcome::NoEffect, _) => {
                return findings.require(
                    row.is_none(),
                    6,
                    "a request without effect has an audit row",
                    request,
                );
            }
            _ => return,
        };
        let may_be_lost = self.history.may_have_dropped(request);
        findings.require(
            is_stored || may_be_lost,
            6,
            "an acknowledged request is not in the store",
            request,
        );
        let description = if request.get_accepted_state().is_some() {
            "acknowledged writes"
        } else {
            "rejections"
        };
        let status = if is_stored { "kept" } else { "dropped by a restore or failover" };
        findings.counters.increment(format!("{description}: {status}"));
    }

    /// Guarantee 7: attempts with one idempotency key take effect once, and `If-Match` orders
    /// writes.
    fn check_idempotency(&self, request: &Request, findings: &mut Findings<'_>) {
        let Some(observed) =
            request.get_accepted_state().filter(|_| request.action != Action::Read)
        else {
            return;
        };
        if let Action::Fenced { verb: Verb::Save, if_revision: Some(expected_revision), .. } =
            request.action
        {
            findings.require(
                observed.revision == expected_revision + 1,
                7,
                "a save ignored If-Match",
                request,
            );
        }
        for duplicate in self.requests.iter().filter(|other| other.operation == request.operation) {
            let is_same_response = duplicate.get_accepted_state().is_none_or(|state| {
                (state.revision, state.high_water_generation)
                    == (observed.revision, observed.high_water_generation)
            });
            let may_be_lost = || {
                [request, duplicate].iter().any(|attempt| self.history.may_have_dropped(attempt))
            };
            findings.require(
                is_same_response || may_be_lost(),
                7,
                "a retry got a different response",
                (request, duplicate),
            );
        }
    }

    /// Guarantee 8: the last stored revision is the approved one.
    fn check_approval(&self, request: &Request, findings: &mut Findings<'_>) {
        let Some(observed) =
            request.get_accepted_state().filter(|_| request.action == Action::Approve)
        else {
            return;
        };
        let last = self.stored.revisions.last().map(|last| (last.revision, last.total));
        let is_unchanged =
            self.stored.status == "approved" && last == Some((observed.revision, observed.total));
        let may_be_lost = self.history.may_have_dropped(request);
        findings.require(
            is_unchanged || may_be_lost,
            8,
            "an approved draft changed",
            (request, last),
        );
    }

    /// Guarantee 5, over all responses and stored revisions, including those lost in a restore.
    fn check_owners(&self, findings: &mut Findings<'_>) {
        let stored = self.stored.revisions.iter().filter_map(|revision| revision.owner.as_ref());
        let stored = stored.map(|(generation, holder)| (*generation, holder.as_str()));
        let mut owners = HashMap::new();
        for (generation, holder) in
            self.requests.iter().filter_map(|request| request.get_owner()).chain(stored)
        {
            let first = *owners.entry(generation).or_insert(holder);
            findings.require(
                first == holder,
                5,
                "a generation has two owners",
                (generation, first, holder),
            );
        }
    }

    /// Guarantees 1, 6 and 7 in commit order, which also covers requests without a response.
    fn check_revisions(&self, findings: &mut Findings<'_>) {
        let mut high_water_generation = 0;
        let mut operations = HashSet::new();
        for revision in self.stored.revisions.iter().filter(|revision| revision.revision > 1) {
            let (generation, holder) = revision.owner.clone().unwrap_or_default();
            findings.require(
                generation >= high_water_generation,
                1,
                "a stale write is stored",
                revision,
            );
            high_water_generation = high_water_generation.max(generation);
            findings.require(
                operations.insert(revision.total),
                7,
                "a save is stored twice",
                revision,
            );
            let saves = self
                .requests
                .iter()
                .filter(|save| save.operation == revision.total && save.may_have_taken_effect());
            let is_sent = saves
                .filter_map(|save| save.as_fenced())
                .any(|(_, grant)| grant.generation == generation && grant.holder == holder);
            findings.require(is_sent, 6, "a rejected or unsent save is stored", revision);
        }
    }
}

fn count_outcomes(history: &History) -> Counters {
    let mut counters = Counters::default();
    for fault in &history.faults {
        counters.increment("faults");
        counters.increment(format!("faults: {:?}", fault.kind));
    }
    for request in &history.requests {
        counters.increment("operations");
        counters.increment(format!("delivery: {:?}", request.delivery));
        counters.increment(match &request.outcome {
            Outcome::Accepted(observed) if observed.is_replay => "outcome: replayed".to_owned(),
            Outcome::Accepted(_) => "outcome: accepted".to_owned(),
            Outcome::Rejected(code) => format!("outcome: rejected, {code}"),
            Outcome::NoEffect => "outcome: 503 without effect".to_owned(),
            Outcome::Unknown => "outcome: unknown".to_owned(),
        });
        if request.delivery == DeliveryMode::Delayed
            && request.outcome == Outcome::Rejected("stale_token".to_owned())
        {
            counters.increment("delivery: Delayed until its grant was superseded");
        }
    }
    counters
}
