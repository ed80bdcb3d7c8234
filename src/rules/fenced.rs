//! Requests that carry a fencing token: save, renew, release, submit and delete.

use super::{
    Action, Change, Command, Effect, FenceCondition, FencedAction, FencedRequest, Outcome, Plan,
    PlanContext, Rejection,
    rejection::build_stale_token_error,
    review::{build_not_open_error, check_etag, require_lines},
};
use crate::{
    domain::{
        BUILTIN, Code, Draft, Error, EventKind, Grant, LEASE_SECONDS_DEFAULT, Result, Status, Time,
    },
    tokens::{TokenError, VerifiedGrant},
};

/// No revision has this etag, so the fence rejects a condition that has it.
const UNMATCHABLE_ETAG: &str = "";

pub(super) fn plan<'c>(mut change: Change<'c>, request: &'c FencedRequest) -> Result<Plan<'c>> {
    let (draft, now) = (&change.draft, change.now);
    let grant = match validate_token(draft, request, now) {
        Ok(grant) => grant,
        Err(error) => {
            let rejection = Rejection::new(change.command, draft, error.to_error(), now);
            return Ok(Plan::Rejected(rejection));
        }
    };
    match request.action {
        FencedAction::Release if has_grant_ended(draft, grant) => return Ok(Plan::NoChange),
        // A stale submit of an empty draft must be audited as stale, so it goes on to the fence.
        FencedAction::Submit if check_grant(draft, request, grant).is_ok() => require_lines(draft)?,
        _ => {}
    }
    let missing_etag = requires_if_match(draft, request).then_some(UNMATCHABLE_ETAG);
    let etag = request.if_match.select_etag(&draft.etag).or(missing_etag);

    if grant.generation() > draft.high_water_generation {
        change.install_grant(grant.generation(), build_external_grant(grant, request, now));
    }
    change.condition = FenceCondition { generation: grant.generation(), grant: Some(grant), etag };
    Ok(apply_action(change, &request.action, grant))
}

/// An external authority's grant is installed by its first accepted request.
fn build_external_grant(grant: &VerifiedGrant, request: &FencedRequest, now: Time) -> Grant {
    let lease_seconds = match request.action {
        FencedAction::Renew { seconds: Some(seconds) } => seconds,
        _ => LEASE_SECONDS_DEFAULT,
    };
    Grant {
        id: grant.id().clone(),
        epoch: grant.epoch().clone(),
        holder: grant.holder().to_owned(),
        lease_seconds,
        expires_at: now,
    }
}

fn apply_action<'c>(
    mut change: Change<'c>,
    action: &'c FencedAction,
    grant: &VerifiedGrant,
) -> Plan<'c> {
    let (holder, generation) = (grant.holder(), grant.generation());
    let end_grant = |change: &mut Change<'_>, status, kind| {
        change.end_grant(status);
        let event = change.add_event(kind);
        event.holder = Some(holder.to_owned());
        event.generation = Some(generation);
    };
    match action {
        FencedAction::Save(content) => {
            extend_lease(&mut change, None);
            change.add_revision(content);
            change.outcome = Outcome::Saved { revision: change.draft.revision, generation };
        }
        FencedAction::Renew { seconds } => {
            let expires_at = extend_lease(&mut change, *seconds);
            change.outcome = Outcome::Renewed { generation, holder: holder.into(), expires_at };
        }
        FencedAction::Release => end_grant(&mut change, Status::Open, EventKind::Released),
        FencedAction::Delete => {
            end_grant(&mut change, Status::Deleted, EventKind::Deleted);
            change.effects.push(Effect::CloseSkus);
        }
        FencedAction::Submit => {
            end_grant(&mut change, Status::Submitted, EventKind::Submitted);
            return change.respond_with_draft();
        }
    }
    Plan::Change(change)
}

/// Returns the new expiry time.
fn extend_lease(change: &mut Change<'_>, seconds: Option<i64>) -> Time {
    // Without a grant the fence rejects the change, so the value is unused.
    let Some(grant) = &mut change.draft.grant else { return change.now };
    grant.lease_seconds = seconds.unwrap_or(grant.lease_seconds);
    grant.extend_lease(change.now);
    change.draft.claimable_at = change.draft.claimable_at.map(|time| time.min(grant.expires_at));
    grant.expires_at
}

/// Gives the reason why the fence left `context.draft` unchanged. `None` if no rule explains it.
pub fn explain_rejection<'c>(
    command: &'c Command,
    context: &PlanContext<'_>,
) -> Option<Rejection<'c>> {
    let Action::Fenced(request) = &command.action else { return None };
    let grant = request.grant.as_ref().ok()?;
    let error = check_grant(context.draft, request, grant).err()?;
    Some(Rejection::new(command, context.draft, error, context.now).with_grant(grant, command))
}

/// Returns the request's grant, if its token is for `draft`, from its authority, and valid at `now`.
fn validate_token<'c>(
    draft: &Draft,
    request: &'c FencedRequest,
    now: Time,
) -> Result<&'c VerifiedGrant, TokenError> {
    let grant = request.grant.as_ref().map_err(TokenError::clone)?;
    if *grant.draft_id() != draft.id {
        return Err(TokenError::OtherDraft);
    }
    if grant.issuer() != draft.authority {
        return Err(TokenError::OtherAuthority);
    }
    grant.check_validity_period(now)?;
    Ok(grant)
}

/// Whether `grant` ended without a successor.
fn has_grant_ended(draft: &Draft, grant: &VerifiedGrant) -> bool {
    *grant.epoch() == draft.epoch
        && grant.generation() == draft.high_water_generation
        && draft.current_grant().is_none()
}

/// An external grant may be older than a merchant's edit, so it must prove that it has read it.
fn requires_if_match(draft: &Draft, request: &FencedRequest) -> bool {
    matches!(request.action, FencedAction::Save(_))
        && draft.authority != BUILTIN
        && draft.edited_revision == Some(draft.revision)
}

/// Returns the first error that applies, in the order of the documented error table.
fn check_grant(draft: &Draft, request: &FencedRequest, grant: &VerifiedGrant) -> Result<()> {
    const RESTART_HINT: &str = "Stop, and discard this work. To continue, acquire a new grant and plan again from the current draft.";
    let (generation, high_water) = (grant.generation(), draft.high_water_generation);
    if draft.status == Status::Deleted {
        return Err(Error::draft_deleted());
    }
    if *grant.epoch() != draft.epoch {
        let detail =
            format!("The store began a new epoch, which ended every grant. {RESTART_HINT}");
        return Err(Code::EpochEnded.with_detail(detail));
    }
    if generation < high_water {
        let detail = format!(
            "Generation {generation} is below the high-water generation, {high_water}: the draft has had a later owner. Stop, and discard this work."
        );
        return Err(build_stale_token_error(detail, generation, draft));
    }
    if draft.status != Status::Open {
        return Err(build_not_open_error(draft));
    }
    if has_grant_ended(draft, grant) {
        let detail = format!("This grant was released or revoked. {RESTART_HINT}");
        return Err(Code::GrantEnded.with_detail(detail));
    }
    let has_other_holder = draft.current_grant().is_some_and(|current| current.id != *grant.id());
    if generation == high_water && has_other_holder {
        return Err(Code::GenerationReused.with_detail(format!(
            "Another grant holds generation {high_water}. Stop; the authority must issue a higher generation."
        )));
    }
    check_etag(draft, &request.if_match, requires_if_match(draft, request))
}
