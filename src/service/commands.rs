//! The steps that all changes to a draft share: submit a command, and build its response.

use serde::Serialize;

use super::{RequestContext, Service, WriteResponse, views::DraftView};
use crate::{
    auth::Permission,
    domain::{DraftId, EpochId, Error, Result},
    executor::{CommandResult, Submission, idempotency::IdempotencyKey},
    rules::{Action, Command, FencedAction, FencedRequest, Outcome},
    tokens::TokenError,
};

impl RequestContext {
    /// For the requests that both agents and merchants make. One with a token is never treated as a
    /// merchant's, or a stale agent with an admin's API key would bypass the fence.
    pub(super) fn is_fenced(&self) -> bool {
        self.token.is_some() || self.principal.has_permission(Permission::Lease)
    }
}

impl Service {
    /// A retry must have the same `body`.
    pub(super) async fn execute(
        &self,
        context: &RequestContext,
        draft_id: Option<&str>,
        action: Action,
        body: &impl Serialize,
    ) -> Result<CommandResult> {
        let key =
            context.bind_idempotency_key(action.operation(), draft_id.unwrap_or_default(), body)?;
        self.execute_with_key(context, draft_id, action, key).await
    }

    pub(super) async fn execute_with_key(
        &self,
        context: &RequestContext,
        draft_id: Option<&str>,
        action: Action,
        idempotency_key: Option<IdempotencyKey>,
    ) -> Result<CommandResult> {
        let command = Command {
            principal: context.principal.clone(),
            request_id: context.request_id.clone(),
            draft_id: draft_id.map(DraftId::from_request).transpose()?,
            action,
        };
        context
            .quota
            .track_store_latency(self.executor.execute(Submission { command, idempotency_key }))
            .await
    }

    pub(super) async fn execute_fenced(
        &self,
        context: &RequestContext,
        draft_id: &str,
        action: FencedAction,
        body: &impl Serialize,
    ) -> Result<CommandResult> {
        context.principal.require(Permission::Lease)?;
        let mut grant = self.authorities.verify(context.token.as_deref());
        if let Err(TokenError::UnknownEpoch(epoch)) = &grant {
            self.load_signing_key(context, epoch).await?;
            grant = self.authorities.verify(context.token.as_deref());
        }
        let request = FencedRequest { grant, if_match: context.if_match.clone(), action };
        self.execute(context, Some(draft_id), Action::Fenced(request), body).await
    }

    /// The token of the grant that `result` created, if it created one.
    pub(super) async fn sign_token(
        &self,
        context: &RequestContext,
        result: &CommandResult,
    ) -> Result<Option<String>> {
        let Outcome::Draft(draft) = &result.outcome else { return Ok(None) };
        let Some(grant) = &draft.grant else { return Ok(None) };
        if !self.authorities.has_signing_key(&grant.epoch) {
            self.load_signing_key(context, &grant.epoch)
                .await
                .map_err(convert_post_commit_error)?;
        }
        self.authorities.sign(draft).map(Some)
    }

    /// Does nothing if the store has no such `epoch`.
    async fn load_signing_key(&self, context: &RequestContext, epoch: &EpochId) -> Result<()> {
        let id = epoch.clone();
        let secret = self.read(context, move |store| store.find_signing_secret(&id)).await?;
        secret.map_or(Ok(()), |secret| self.authorities.add_signing_key(epoch.clone(), &secret))
    }

    /// The draft as it was after the command.
    pub(super) async fn build_draft_response(
        &self,
        context: &RequestContext,
        result: CommandResult,
    ) -> Result<WriteResponse<DraftView>> {
        let Outcome::Draft(draft) = result.outcome else { return Err(build_outcome_error()) };
        let content_json = match result.content_json {
            Some(json) => json,
            None => {
                let draft = draft.clone();
                let json = self
                    .read(context, move |store| store.load_content_json(&draft, draft.revision));
                json.await.map_err(convert_post_commit_error)?
            }
        };
        Ok(WriteResponse {
            value: DraftView::new(*draft, content_json)?,
            is_replay: result.is_replay,
        })
    }
}

/// A read that fails after the commit must not tell the client that nothing changed.
fn convert_post_commit_error(_: Error) -> Error {
    Error::outcome_unknown("The database failed before the response was complete")
}

pub(super) fn build_outcome_error() -> Error {
    Error::internal("a command had another command's outcome")
}

impl From<CommandResult> for WriteResponse<()> {
    fn from(result: CommandResult) -> Self {
        Self { value: (), is_replay: result.is_replay }
    }
}
