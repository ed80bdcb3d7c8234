//! The business rules, as pure functions: a command and its context in, a plan out.
//!
//! These functions do not enforce the fence. They plan a fenced request as if it were allowed,
//! `store::fence` accepts or rejects the update, and [`explain_rejection`] then gives the reason.

mod command;
mod fenced;
mod leases;
pub mod outbox;
mod plan;
mod rejection;
mod review;
#[cfg(test)]
mod tests;

pub use self::{
    command::{Action, Command, FencedAction, FencedRequest, LeaseTerms, NewDraft},
    fenced::explain_rejection,
    leases::check_replay,
    plan::{Change, Effect, FenceCondition, Outcome, Plan, PlanContext},
    rejection::{REJECTED_CONTENTS_MAX, Rejection, RejectionCounterId, count_rejection},
    review::check_editable,
};
use crate::domain::Result;

/// Plans `command` on `context.draft`. Unlike [`Plan::Rejected`], an `Err` is not audited.
pub fn plan<'c>(command: &'c Command, context: &PlanContext<'_>) -> Result<Plan<'c>> {
    let change = Change::new(command, context);
    match &command.action {
        Action::Create(new_draft) => leases::plan_create(change, new_draft, context),
        Action::Claim { terms, .. } => leases::plan_acquire(change, terms, None, context),
        Action::Acquire { terms, supersedes } => {
            leases::plan_acquire(change, terms, *supersedes, context)
        }
        Action::Fenced(request) => fenced::plan(change, request),
        Action::Revoke { generation } => review::plan_revoke(change, *generation),
        Action::Edit { content, if_match } => review::plan_edit(change, content, if_match),
        Action::Decide { decision, comment, if_match } => {
            review::plan_decision(change, *decision, comment.as_deref(), if_match)
        }
        Action::Delete { if_match } => review::plan_delete(change, if_match),
    }
}
