//! A merchant's commands: edit, approve, decline, return, cancel, delete and revoke.
//! None of them waits for a lease. Each ends the current grant.

use super::{Change, Effect, Plan, plan::set_displaced_grant};
use crate::domain::{
    Code, Decision, Draft, Error, Event, EventKind, Generation, Grant, IfMatch, MessageType,
    Result, Status, ValidatedContent,
};

pub(super) fn plan_edit<'c>(
    mut change: Change<'c>,
    content: &'c ValidatedContent,
    if_match: &'c IfMatch,
) -> Result<Plan<'c>> {
    require_reviewed_revision(&mut change, Status::is_undecided, if_match)?;
    let ended = change.end_grant(Status::Submitted);
    change.add_revision(content);
    require_lines(&change.draft)?;
    change.draft.edited_revision = Some(change.draft.revision);
    change.draft.reviewed_revision = Some(change.draft.revision);
    add_review_event(&mut change, EventKind::Edited, ended);
    Ok(change.respond_with_draft())
}

/// The approval rule: a draft can be approved if it is undecided, has a line, and `if_match` names
/// its current revision. This also plans the other decisions. The service has checked the role.
pub(super) fn plan_decision<'c>(
    mut change: Change<'c>,
    decision: Decision,
    comment: Option<&str>,
    if_match: &'c IfMatch,
) -> Result<Plan<'c>> {
    let is_allowed = |status: Status| match decision {
        Decision::Cancel => status == Status::Approved,
        _ => status.is_undecided(),
    };
    require_reviewed_revision(&mut change, is_allowed, if_match)?;
    change.draft.feedback = None;
    let (status, kind) = match decision {
        Decision::Approve => {
            require_lines(&change.draft)?;
            change
                .effects
                .extend([Effect::CloseSkus, Effect::EnqueueMessage(MessageType::Approved)]);
            (Status::Approved, EventKind::Approved)
        }
        Decision::Cancel => {
            change
                .effects
                .extend([Effect::CloseSkus, Effect::EnqueueMessage(MessageType::Cancelled)]);
            (Status::Cancelled, EventKind::Cancelled)
        }
        Decision::Decline => {
            change.effects.push(Effect::CloseSkus);
            (Status::Declined, EventKind::Declined)
        }
        Decision::Return => {
            change.draft.feedback = comment.map(str::to_owned);
            change.draft.reviewed_revision = Some(change.draft.revision);
            (Status::Open, EventKind::Returned)
        }
    };
    let ended = change.end_grant(status);
    add_review_event(&mut change, kind, ended).detail = comment.map(str::to_owned);
    Ok(change.respond_with_draft())
}

pub(super) fn plan_delete<'c>(mut change: Change<'c>, if_match: &'c IfMatch) -> Result<Plan<'c>> {
    require_reviewed_revision(&mut change, |status| !status.was_approved(), if_match)?;
    let ended = change.end_grant(Status::Deleted);
    add_review_event(&mut change, EventKind::Deleted, ended);
    change.effects.push(Effect::CloseSkus);
    Ok(Plan::Change(change))
}

/// Ends the current grant. With `generation`, ends it only if it has that generation.
pub(super) fn plan_revoke(
    mut change: Change<'_>,
    generation: Option<Generation>,
) -> Result<Plan<'_>> {
    let high_water = change.draft.high_water_generation;
    if change.draft.status == Status::Deleted {
        return Err(Error::draft_deleted());
    }
    let names_other_grant = generation.is_some_and(|generation| generation != high_water);
    if change.draft.current_grant().is_none() || names_other_grant {
        return Ok(Plan::NoChange);
    }
    // A revoke keeps the expiry count. Only a return declares that the cause has been fixed.
    let expiry_count = change.draft.count_consecutive_expiries(change.now);
    let ended = change.end_grant(Status::Open);
    change.draft.expired_grants = expiry_count;
    change.update_work_queue(change.now);
    let event = add_review_event(&mut change, EventKind::Revoked, ended);
    event.holder = event.previous_holder.clone();
    event.generation = Some(high_water);
    Ok(Plan::Change(change))
}

fn add_review_event<'a>(
    change: &'a mut Change<'_>,
    kind: EventKind,
    ended: Option<Grant>,
) -> &'a mut Event {
    let high_water = change.draft.high_water_generation;
    let event = change.add_event(kind);
    set_displaced_grant(event, ended, high_water);
    event
}

/// A merchant acts on exactly the revision that they reviewed. The fence checks that etag too.
fn require_reviewed_revision<'c>(
    change: &mut Change<'c>,
    is_allowed: impl Fn(Status) -> bool,
    if_match: &'c IfMatch,
) -> Result<()> {
    change.condition.etag = if_match.select_etag(&change.draft.etag);
    check_status_and_etag(&change.draft, is_allowed, if_match)
}

/// Returns the error that an edit of `draft` with `if_match` would get, whatever its content.
pub fn check_editable(draft: &Draft, if_match: &IfMatch) -> Result<()> {
    check_status_and_etag(draft, Status::is_undecided, if_match)
}

fn check_status_and_etag(
    draft: &Draft,
    is_allowed: impl Fn(Status) -> bool,
    if_match: &IfMatch,
) -> Result<()> {
    match draft.status {
        Status::Deleted => Err(Error::draft_deleted()),
        status if !is_allowed(status) => Err(build_not_open_error(draft)),
        _ => check_etag(draft, if_match, true),
    }
}

pub(super) fn check_etag(draft: &Draft, if_match: &IfMatch, is_required: bool) -> Result<()> {
    match if_match.select_etag(&draft.etag) {
        None if is_required => Err(Code::RevisionRequired
            .with_detail("Read the draft, then send its etag in the If-Match header.")),
        Some(etag) if etag != draft.etag => Err(Code::RevisionMismatch.with_detail(format!(
            "The draft is at revision {}, which is not the one that you named. Read it again.",
            draft.revision
        ))),
        _ => Ok(()),
    }
}

pub(super) fn require_lines(draft: &Draft) -> Result<()> {
    match draft.summary.line_count {
        0 => Err(Error::invalid("/lines", "must have a line before it is submitted or approved")),
        _ => Ok(()),
    }
}

pub(super) fn build_not_open_error(draft: &Draft) -> Error {
    Code::DraftNotOpen.with_detail(format!(
        "The draft is {}, which does not allow this request. Stop, and read the draft.",
        draft.status
    ))
}
