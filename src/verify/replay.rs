//! Replays one draft's stored revisions and audit events, and reports what violates a guarantee.
//!
//! It shares no code with `rules` or the fence, so that a bug in those shows here.

use std::fmt;

use crate::domain::{
    Amount, Content, Draft, DraftId, EpochId, Event, EventKind, Generation, Revision,
    RevisionNumber, Status, digest, format_etag,
};

/// The guarantees that a stored history can contradict, with their numbers in `docs/guarantees.md`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Guarantee {
    #[strum(to_string = "guarantee 1 (no lower generation changes a draft)")]
    NoStaleWrite,
    #[strum(
        to_string = "guarantee 5 (a generation has one owner, and an ended grant never writes)"
    )]
    OneOwner,
    #[strum(to_string = "guarantee 6 (every change is stored with its record)")]
    Recorded,
    #[strum(to_string = "guarantee 8 (approved content never changes)")]
    ImmutableApproval,
}

#[derive(Debug)]
pub struct Violation {
    pub guarantee: Guarantee,
    /// `None` if only the missing row could have identified the draft.
    pub draft_id: Option<DraftId>,
    pub detail: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let location =
            self.draft_id.as_ref().map_or("audit_events".into(), |id| format!("draft {id}"));
        write!(formatter, "{location} violates {}: {}", self.guarantee, self.detail)
    }
}

/// Apply each event after the revisions up to that event's `revision`, and before any later one.
pub struct Replay<'a> {
    pub draft: &'a Draft,
    report: &'a mut dyn FnMut(Violation),
    state: State,
}

/// The draft's state according to its history so far.
#[derive(Default)]
struct State {
    is_created: bool,
    /// `None` until an event determines it, since a new draft may be open or submitted.
    status: Option<Status>,
    high_water: Generation,
    /// The holder of the grant at `high_water`, until it ends.
    holder: Option<String>,
    /// That grant's epoch, unless its event is missing.
    grant_epoch: Option<EpochId>,
    revision: RevisionNumber,
    total: Option<Amount>,
    /// A revision without a grant, until its `edited` event is applied.
    unaudited_revision: Option<RevisionNumber>,
}

impl<'a> Replay<'a> {
    pub fn new(draft: &'a Draft, report: &'a mut dyn FnMut(Violation)) -> Self {
        Self { draft, report, state: State::default() }
    }

    pub fn apply_revision(&mut self, revision: &Revision, content_json: &str) {
        let number = revision.revision;
        let subject = &format!("revision {number}");
        self.check_edit_is_audited();
        self.check_revisions_through(number.previous());
        self.state.revision = number;
        self.state.total = Some(revision.total);
        match revision.generation {
            // The first is written when the draft is created, before any grant.
            _ if number == RevisionNumber::FIRST => {}
            Some(generation) => self.check_grant(subject, generation, &revision.holder),
            None => {
                self.check_status(subject, Status::is_undecided);
                self.state.unaudited_revision = Some(number);
            }
        }
        if revision.etag != format_etag(number, &digest::hash_parts([content_json])) {
            self.report_change(format!("the content of {subject} does not match its etag"));
        } else if number == self.draft.revision {
            let total =
                serde_json::from_str::<Content>(content_json).ok().map(|content| content.total());
            if revision.etag != self.draft.etag || total != Some(self.draft.summary.total) {
                self.report_change(format!("the draft's etag or total is not that of {subject}"));
            }
        }
    }

    pub fn apply_event(&mut self, event: &Event) {
        use EventKind::*;
        // A delivery's event is not a change to the draft.
        if matches!(event.kind, Delivered | DeliveryFailed) {
            return;
        }
        let subject = &format!("event {}", event.id);
        if event.kind == Edited {
            self.state.unaudited_revision = None;
        }
        self.check_edit_is_audited();
        self.check_revisions_through(event.revision.unwrap_or_default());
        if self.state.total.is_some_and(|total| event.total != Some(total)) {
            let revision = self.state.revision;
            self.report_change(format!(
                "the total of revision {revision} differs from that in {subject}"
            ));
        }
        if event.kind != Created {
            self.check_created();
        }
        self.state.is_created = true;
        match event.kind {
            Granted | Takeover => self.install_grant(subject, event),
            Released | Revoked | Returned => self.end_grant(subject, event, Status::Open),
            Submitted | Edited => self.end_grant(subject, event, Status::Submitted),
            Approved => self.end_grant(subject, event, Status::Approved),
            Declined => self.end_grant(subject, event, Status::Declined),
            Cancelled => self.end_grant(subject, event, Status::Cancelled),
            Deleted => self.end_grant(subject, event, Status::Deleted),
            _ => {}
        }
        self.check_high_water(subject, event.high_water_generation.unwrap_or_default());
    }

    /// Compares the history with the draft's row.
    pub fn finish(mut self) {
        let draft = self.draft;
        self.check_created();
        self.check_edit_is_audited();
        self.check_revisions_through(draft.revision);
        let State { revision, status, high_water, .. } = self.state;
        if revision > draft.revision {
            self.report_change(format!(
                "its row is at revision {}, but it has a revision {revision}",
                draft.revision
            ));
        }
        if !status.map_or(draft.status.is_undecided(), |status| status == draft.status) {
            let expected = status.unwrap_or(Status::Open);
            self.report_change(format!(
                "it is {}, but its events leave it {expected}",
                draft.status
            ));
        }
        if draft.high_water_generation != high_water {
            return self.check_high_water("its row", draft.high_water_generation);
        }
        match (&self.state.holder, draft.grant.as_ref().map(|grant| &grant.holder)) {
            (expected, Some(holder)) if expected.as_ref() != Some(holder) => {
                let detail = format!("{holder:?} holds generation {high_water} without a grant");
                self.report(Guarantee::OneOwner, detail);
            }
            (Some(_), None) => self.report_missing(format!("the end of generation {high_water}")),
            _ => {}
        }
    }

    fn install_grant(&mut self, subject: &str, event: &Event) {
        let (generation, high_water) =
            (event.generation.unwrap_or_default(), self.state.high_water);
        self.check_status(subject, |status| status == Status::Open);
        if generation <= high_water {
            let guarantee =
                if generation < high_water { Guarantee::NoStaleWrite } else { Guarantee::OneOwner };
            let detail = format!(
                "{subject} grants generation {generation} when the high-water generation is {high_water}"
            );
            self.report(guarantee, detail);
        } else if event.previous_generation != self.state.holder.as_ref().map(|_| high_water) {
            self.report_missing(format!("the change of owner before {subject}"));
        }
        self.state.holder = Some(event.holder.clone().unwrap_or_default());
        self.state.grant_epoch = Some(event.epoch.clone());
        self.state.high_water = generation;
        self.state.status = Some(Status::Open);
    }

    fn end_grant(&mut self, subject: &str, event: &Event, status: Status) {
        match (event.generation, status) {
            (Some(generation), _) => {
                if self.state.grant_epoch.as_ref().is_some_and(|epoch| *epoch != event.epoch) {
                    self.report(
                        Guarantee::OneOwner,
                        format!("{subject} is by a grant of an earlier epoch"),
                    );
                }
                self.check_grant(subject, generation, &event.holder);
            }
            (None, Status::Cancelled) if self.state.status != Some(Status::Approved) => {
                self.report_missing(format!("the approval that {subject} cancels"));
            }
            (None, Status::Cancelled) => {}
            (None, Status::Deleted) => {
                self.check_status(subject, |status| {
                    status.is_undecided() || status == Status::Declined
                });
            }
            (None, _) => self.check_status(subject, Status::is_undecided),
        }
        self.state.holder = None;
        self.state.grant_epoch = None;
        self.state.status = Some(status);
    }

    /// Checks what the fence should have required of a change by `generation` and `holder`.
    fn check_grant(&mut self, subject: &str, generation: Generation, holder: &Option<String>) {
        let (high_water, holder) = (self.state.high_water, holder.as_deref().unwrap_or_default());
        let describe = |problem: &str| {
            format!("{subject} is by {holder:?} at generation {generation}, {problem}")
        };
        self.check_status(subject, |status| status == Status::Open);
        match &self.state.holder {
            _ if generation < high_water => {
                let detail = describe(&format!("below the high-water generation, {high_water}"));
                self.report(Guarantee::NoStaleWrite, detail);
            }
            _ if generation > high_water => {
                self.report_missing(format!("the grant of generation {generation}"));
                self.state.high_water = generation;
                self.state.holder = Some(holder.to_owned());
                self.state.grant_epoch = None;
            }
            None => self.report(Guarantee::OneOwner, describe("whose grant had ended")),
            Some(owner) if owner != holder => {
                self.report(
                    Guarantee::OneOwner,
                    describe(&format!("which was granted to {owner:?}")),
                );
            }
            Some(_) => {}
        }
    }

    fn check_status(&mut self, subject: &str, is_allowed: impl Fn(Status) -> bool) {
        if let Some(status) = self.state.status.filter(|status| !is_allowed(*status)) {
            self.report_change(format!(
                "{subject} changes the draft while its events leave it {status}"
            ));
        }
    }

    fn check_high_water(&mut self, subject: &str, actual: Generation) {
        let expected = std::mem::replace(&mut self.state.high_water, actual);
        if actual < expected {
            let detail =
                format!("{subject} lowers the high-water generation from {expected} to {actual}");
            self.report(Guarantee::NoStaleWrite, detail);
        } else if actual > expected {
            self.report_missing(format!("the grant of generation {actual}"));
        }
    }

    fn check_revisions_through(&mut self, last: RevisionNumber) {
        if self.state.revision < last {
            self.report_change(format!(
                "revisions {} to {last} are missing",
                self.state.revision.next()
            ));
            self.state.revision = last;
            self.state.total = None;
        }
    }

    fn check_created(&mut self) {
        if !self.state.is_created {
            self.report_missing("its creation".to_owned());
        }
    }

    fn check_edit_is_audited(&mut self) {
        if let Some(number) = self.state.unaudited_revision.take() {
            self.report_missing(format!("revision {number}, which has no grant"));
        }
    }

    fn report_missing(&mut self, description: String) {
        self.report(Guarantee::Recorded, format!("no audit row records {description}"));
    }

    /// Reports a change that the history does not explain.
    fn report_change(&mut self, detail: String) {
        let was_approved =
            self.draft.status.was_approved() || self.state.status.is_some_and(Status::was_approved);
        self.report(
            if was_approved { Guarantee::ImmutableApproval } else { Guarantee::Recorded },
            detail,
        );
    }

    fn report(&mut self, guarantee: Guarantee, detail: String) {
        (self.report)(Violation { guarantee, draft_id: Some(self.draft.id.clone()), detail });
    }
}
