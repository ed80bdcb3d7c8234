//! Creating a draft, and the built-in authority's grants.

use super::{
    Action, Change, Command, LeaseTerms, NewDraft, Outcome, Plan, PlanContext, Rejection,
    rejection::build_stale_token_error, review::build_not_open_error,
};
use crate::domain::{
    BUILTIN, Code, Draft, Error, EventKind, Generation, Grant, Result, Status, compute_grant_id,
    format_builtin_jti,
};

/// `context.draft` is the result of [`NewDraft::to_draft`].
pub(super) fn plan_create<'c>(
    mut change: Change<'c>,
    new_draft: &'c NewDraft,
    context: &PlanContext<'_>,
) -> Result<Plan<'c>> {
    if new_draft.is_from_reviewer && new_draft.content.summary.line_count > 0 {
        change.draft.status = Status::Submitted;
    }
    change.update_work_queue(context.now);
    change.add_revision(&new_draft.content);
    change.add_event(EventKind::Created);
    if let Some(terms) = &new_draft.lease {
        require_builtin_authority(&change.draft)?;
        grant_next_generation(&mut change, terms, context)?;
        if let Some((revision, _)) = &mut change.revision {
            revision.generation = Some(change.draft.high_water_generation);
            revision.holder = Some(terms.holder.clone());
        }
    }
    Ok(change.respond_with_draft())
}

pub(super) fn plan_acquire<'c>(
    mut change: Change<'c>,
    terms: &LeaseTerms,
    supersedes: Option<Generation>,
    context: &PlanContext<'_>,
) -> Result<Plan<'c>> {
    let PlanContext { draft, now, .. } = *context;
    let high_water = draft.high_water_generation;
    if draft.status == Status::Deleted {
        return Err(Error::draft_deleted());
    }
    require_builtin_authority(draft)?;
    if let Some(superseded) = supersedes.filter(|generation| *generation != high_water) {
        let detail = format!(
            "The high-water generation is {high_water}, not {superseded}, so `supersedes` does not name the current grant. Read the draft again."
        );
        let error = build_stale_token_error(detail, superseded, draft);
        let rejection = Rejection::new(change.command, draft, error, now);
        return Ok(Plan::Rejected(rejection.with_holder(&terms.holder, superseded)));
    }
    if draft.status != Status::Open {
        return Err(build_not_open_error(draft));
    }
    if let (Some(lease), None) = (draft.find_live_lease(now), supersedes) {
        let remaining_seconds = ((lease.expires_at - now).num_milliseconds() + 999) / 1000;
        let error = Code::LeaseHeld.with_detail(format!(
            "{:?} holds this draft at generation {high_water}. Try again in {remaining_seconds} s, or work on another draft.",
            lease.holder
        ));
        return Err(error
            .with_details(|details| details.retry_after_seconds = Some(remaining_seconds.max(1))));
    }
    grant_next_generation(&mut change, terms, context)?;
    Ok(change.respond_with_draft())
}

fn require_builtin_authority(draft: &Draft) -> Result<()> {
    if draft.authority == BUILTIN {
        return Ok(());
    }
    Err(Code::OutsideAuthority.with_detail(format!(
        "The authority {:?} decides who owns this draft. Get a token from it.",
        draft.authority
    )))
}

fn grant_next_generation(
    change: &mut Change<'_>,
    terms: &LeaseTerms,
    context: &PlanContext<'_>,
) -> Result<()> {
    let generation = change.draft.high_water_generation.max(context.epoch.floor).next();
    if !generation.is_grantable() {
        let detail = "This draft has reached the highest generation. Create a new draft.";
        return Err(Code::DraftNotOpen.with_detail(detail));
    }
    let jti = format_builtin_jti(&change.draft.id, generation);
    let grant = Grant {
        id: compute_grant_id(&context.epoch.id, &terms.holder, &jti),
        epoch: context.epoch.id.clone(),
        holder: terms.holder.clone(),
        lease_seconds: terms.seconds,
        expires_at: context.now,
    };
    change.install_grant(generation, grant);
    Ok(())
}

/// An acquire is replayed only while its grant is current, or the client would assume that it
/// owns the draft. `current` is the present state of the draft in `stored`.
pub fn check_replay(command: &Command, stored: &Outcome, current: Option<&Draft>) -> Result<()> {
    let (Action::Acquire { .. } | Action::Claim { .. }, Outcome::Draft(granted)) =
        (&command.action, stored)
    else {
        return Ok(());
    };
    let current_id = current.and_then(Draft::current_grant).map(|grant| &grant.id);
    if current_id != granted.current_grant().map(|grant| &grant.id) {
        let detail =
            "The grant that this request created has ended. Acquire with a new Idempotency-Key.";
        return Err(Code::GrantEnded.with_detail(detail));
    }
    Ok(())
}
