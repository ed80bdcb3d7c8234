//! Every change to a draft, as a value that the executor queues.

use std::sync::Arc;

use crate::{
    domain::{
        Decision, Draft, DraftId, EpochId, Generation, IfMatch, Principal, RevisionNumber, Scope,
        Status, Time, ValidatedContent,
    },
    tokens::{TokenError, VerifiedGrant},
};

#[derive(Debug)]
pub struct Command {
    pub principal: Arc<Principal>,
    pub request_id: String,
    /// `None` for a create or a claim.
    pub draft_id: Option<DraftId>,
    pub action: Action,
}

#[derive(Debug)]
pub enum Action {
    Create(NewDraft),
    Claim { terms: LeaseTerms, scope: Scope },
    Acquire { terms: LeaseTerms, supersedes: Option<Generation> },
    Fenced(FencedRequest),
    Revoke { generation: Option<Generation> },
    Edit { content: ValidatedContent, if_match: IfMatch },
    Decide { decision: Decision, comment: Option<String>, if_match: IfMatch },
    Delete { if_match: IfMatch },
}

#[derive(Debug)]
pub struct NewDraft {
    pub merchant: String,
    pub reference: Option<String>,
    pub authority: String,
    pub content: ValidatedContent,
    pub lease: Option<LeaseTerms>,
    /// A reviewer's draft starts as `submitted`, if it has lines.
    pub is_from_reviewer: bool,
}

impl NewDraft {
    /// The draft before its first revision, on which its create command is planned.
    pub fn to_draft(&self, id: DraftId, number: String, epoch: EpochId, now: Time) -> Draft {
        Draft {
            id,
            number,
            merchant: self.merchant.clone(),
            reference: self.reference.clone(),
            authority: self.authority.clone(),
            status: Status::Open,
            epoch,
            high_water_generation: Generation::ZERO,
            grant: None,
            expired_grants: 0,
            claimable_at: None,
            revision: RevisionNumber::ZERO,
            etag: String::new(),
            summary: self.content.summary.clone(),
            edited_revision: None,
            reviewed_revision: None,
            feedback: None,
            created_at: now,
            updated_at: now,
        }
    }
}

#[derive(Debug)]
pub struct LeaseTerms {
    pub holder: String,
    pub seconds: i64,
}

#[derive(Debug)]
pub struct FencedRequest {
    /// An invalid token is passed on too, since its rejection is audited.
    pub grant: Result<VerifiedGrant, TokenError>,
    pub if_match: IfMatch,
    pub action: FencedAction,
}

#[derive(Debug)]
pub enum FencedAction {
    Save(ValidatedContent),
    Renew { seconds: Option<i64> },
    Release,
    Submit,
    Delete,
}

impl Action {
    /// The audit table's `operation`.
    pub fn operation(&self) -> &'static str {
        match self {
            Self::Create(_) => "create",
            Self::Claim { .. } => "claim",
            Self::Acquire { .. } => "acquire",
            Self::Fenced(request) => match request.action {
                FencedAction::Save(_) => "put",
                FencedAction::Renew { .. } => "renew",
                FencedAction::Release => "release",
                FencedAction::Submit => "submit",
                FencedAction::Delete => "delete",
            },
            Self::Revoke { .. } => "revoke",
            Self::Edit { .. } => "edit",
            Self::Decide { .. } => "decide",
            Self::Delete { .. } => "delete",
        }
    }

    pub fn may_close_draft(&self) -> bool {
        matches!(
            self,
            Self::Decide { .. }
                | Self::Delete { .. }
                | Self::Fenced(FencedRequest { action: FencedAction::Delete, .. })
        )
    }

    pub fn content(&self) -> Option<&ValidatedContent> {
        match self {
            Self::Create(NewDraft { content, .. })
            | Self::Edit { content, .. }
            | Self::Fenced(FencedRequest { action: FencedAction::Save(content), .. }) => {
                Some(content)
            }
            _ => None,
        }
    }
}
