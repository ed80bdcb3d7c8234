//! A plan: the row that a command would produce, what is recorded with it, and its effects.

use super::{Command, Rejection};
use crate::{
    domain::{
        BUILTIN, Draft, Epoch, Event, EventKind, Generation, Grant, MessageType, Revision,
        RevisionNumber, STUCK_EXPIRY_COUNT, Status, Time, ValidatedContent, format_etag,
    },
    tokens::VerifiedGrant,
};

/// Everything that a rule may read. The executor loads it while it holds the draft's lock.
pub struct PlanContext<'a> {
    pub draft: &'a Draft,
    pub epoch: &'a Epoch,
    /// The database's time.
    pub now: Time,
}

#[expect(clippy::large_enum_variant, reason = "nearly every plan is the large variant")]
pub enum Plan<'c> {
    /// To be applied through the fence.
    Change(Change<'c>),
    /// The command succeeds and changes nothing.
    NoChange,
    /// The command fails, and that is audited.
    Rejected(Rejection<'c>),
}

/// The result of a successful command, from which the service builds its response.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Saved { revision: RevisionNumber, generation: Generation },
    Renewed { generation: Generation, holder: String, expires_at: Time },
    Draft(Box<Draft>),
    Done,
}

/// A write to another table that a change requires. The executor infers none from the draft's
/// state, and applies these only if the fence accepts the change.
#[derive(Debug)]
pub enum Effect<'c> {
    /// The set of SKUs or the destination is new.
    IndexSkus(&'c ValidatedContent),
    /// The draft was decided or deleted, which changes what its SKUs count for in flags.
    CloseSkus,
    EnqueueMessage(MessageType),
}

/// The values that the conditional UPDATE compares with the stored row.
#[derive(Clone, Copy)]
pub struct FenceCondition<'c> {
    pub generation: Generation,
    /// `None` for an acquire or a merchant's request, which are decided under the row's lock.
    pub grant: Option<&'c VerifiedGrant>,
    pub etag: Option<&'c str>,
}

pub struct Change<'c> {
    pub command: &'c Command,
    /// The draft after the change.
    pub draft: Draft,
    pub condition: FenceCondition<'c>,
    pub revision: Option<(Revision, &'c ValidatedContent)>,
    pub events: Vec<Event>,
    pub effects: Vec<Effect<'c>>,
    pub outcome: Outcome,
    pub(super) now: Time,
}

impl<'c> Change<'c> {
    pub(super) fn new(command: &'c Command, context: &PlanContext<'_>) -> Self {
        let generation = context.draft.high_water_generation;
        Self {
            command,
            draft: context.draft.clone(),
            condition: FenceCondition { generation, grant: None, etag: None },
            revision: None,
            events: Vec::new(),
            effects: Vec::new(),
            outcome: Outcome::Done,
            now: context.now,
        }
    }

    /// Adds an audit event that shows the draft's state at this point of the change.
    pub(super) fn add_event(&mut self, kind: EventKind) -> &mut Event {
        self.draft.updated_at = self.now;
        self.events.push_mut(build_event(self.command, &self.draft, kind, self.now))
    }

    /// Adds a revision, which is attributed to the draft's grant if it has one.
    pub(super) fn add_revision(&mut self, content: &'c ValidatedContent) {
        let draft = &mut self.draft;
        let is_first = draft.revision == RevisionNumber::ZERO;
        if is_first || draft.summary.sku_digest != content.summary.sku_digest {
            self.effects.push(Effect::IndexSkus(content));
        }
        draft.revision = draft.revision.next();
        draft.etag = format_etag(draft.revision, &content.digest);
        draft.summary = content.summary.clone();
        draft.updated_at = self.now;
        let revision = Revision {
            revision: draft.revision,
            etag: draft.etag.clone(),
            generation: draft.grant.as_ref().map(|_| draft.high_water_generation),
            holder: draft.grant.as_ref().map(|grant| grant.holder.clone()),
            actor: self.command.principal.name.clone(),
            currency: content.summary.currency.code().to_owned(),
            total: content.summary.total,
            created_at: self.now,
        };
        self.revision = Some((revision, content));
    }

    /// Raises the high-water generation to `generation`, and audits the grant or takeover.
    pub(super) fn install_grant(&mut self, generation: Generation, mut grant: Grant) {
        grant.extend_lease(self.now);
        let (holder, expires_at) = (grant.holder.clone(), grant.expires_at);
        let previous_generation = self.draft.high_water_generation;
        self.draft.expired_grants = self.draft.count_consecutive_expiries(self.now);
        let previous = self.draft.grant.replace(grant);
        let reason = previous.as_ref().map(|previous| self.classify_takeover(previous));
        self.draft.high_water_generation = generation;
        self.condition.generation = generation;

        // Like a save, the takeover of a live lease does not need to advance `claimable_at`.
        let retained = self.draft.claimable_at.filter(|_| reason == Some("forced"));
        self.update_work_queue(retained.map_or(expires_at, |time| time.min(expires_at)));

        let kind = if previous.is_some() { EventKind::Takeover } else { EventKind::Granted };
        let event = self.add_event(kind);
        event.reason = reason.map(str::to_owned);
        event.holder = Some(holder);
        event.generation = Some(generation);
        set_displaced_grant(event, previous, previous_generation);
    }

    /// Returns the audit `reason` for displacing `previous`.
    fn classify_takeover(&self, previous: &Grant) -> &'static str {
        if previous.epoch != self.draft.epoch {
            "new_epoch"
        } else if self.draft.authority != BUILTIN {
            "higher_generation"
        } else if previous.expires_at <= self.now {
            "expired"
        } else {
            "forced"
        }
    }

    /// Sets `status`, and returns the grant that this ends. The high-water generation stays, so
    /// that the grant's token can never write again.
    pub(super) fn end_grant(&mut self, status: Status) -> Option<Grant> {
        self.draft.status = status;
        self.draft.expired_grants = 0;
        let ended = self.draft.grant.take();
        self.update_work_queue(self.now);
        ended
    }

    /// Makes the draft claimable from `claimable_at`, or removes it from the queue if ineligible.
    pub(super) fn update_work_queue(&mut self, claimable_at: Time) {
        let draft = &mut self.draft;
        let expiry_count_by_then = draft.expired_grants + i64::from(draft.grant.is_some());
        let is_eligible = draft.status == Status::Open
            && draft.authority == BUILTIN
            && expiry_count_by_then < STUCK_EXPIRY_COUNT;
        draft.claimable_at = is_eligible.then_some(claimable_at);
    }

    /// Finishes a change whose response is the draft.
    pub(super) fn respond_with_draft(mut self) -> Plan<'c> {
        self.outcome = Outcome::Draft(Box::new(self.draft.clone()));
        Plan::Change(self)
    }
}

/// Every audit event of a command starts here, rejections included.
pub(super) fn build_event(command: &Command, draft: &Draft, kind: EventKind, now: Time) -> Event {
    Event {
        operation: Some(command.action.operation().to_owned()),
        actor: Some(command.principal.name.clone()),
        request_id: Some(command.request_id.clone()),
        ..Event::for_draft(draft, kind, now)
    }
}

pub(super) fn set_displaced_grant(event: &mut Event, grant: Option<Grant>, generation: Generation) {
    if let Some(grant) = grant {
        event.previous_holder = Some(grant.holder);
        event.previous_generation = Some(generation);
        event.previous_expires_at = Some(grant.expires_at);
    }
}
