//! One request by one principal, and its reads and writes within that principal's quota.

use std::sync::Arc;

use serde::Serialize;

use super::{Service, WriteResponse};
use crate::{
    admission::Quota,
    domain::{Draft, DraftId, Error, IfMatch, Principal, Result, Role, Scope, Status},
    executor::idempotency::{self, IdempotencyKey},
    store::{ReadTask, ReadTransaction, StoreResult, Stored, WriteTask},
};

#[derive(Clone)]
pub struct RequestContext {
    pub principal: Arc<Principal>,
    pub quota: Arc<Quota>,
    pub request_id: String,
    /// The `Idempotency-Key` header.
    pub idempotency_key: Option<String>,
    /// The fencing token, unverified.
    pub token: Option<String>,
    pub if_match: IfMatch,
}

impl RequestContext {
    pub(super) fn clone_scope(&self) -> Scope {
        self.principal.scope.clone()
    }

    /// Binds the request's `Idempotency-Key`, if it has one. See [`IdempotencyKey::new`].
    pub(super) fn bind_idempotency_key(
        &self,
        operation: &str,
        draft_id: &str,
        body: &impl Serialize,
    ) -> Result<Option<IdempotencyKey>> {
        let Some(header) = &self.idempotency_key else { return Ok(None) };
        let namespace = (&self.principal.id, operation, draft_id);
        IdempotencyKey::new(header, namespace, body, self.token.as_deref()).map(Some)
    }
}

impl Service {
    /// [`Self::run_api_key_lookups`] must be running.
    pub async fn authenticate(&self, api_key: &str, request_id: String) -> Result<RequestContext> {
        Ok(self.create_context(self.authenticator.authenticate(api_key).await?, request_id))
    }

    /// Runs until it is dropped.
    pub async fn run_api_key_lookups(&self) {
        self.authenticator.run_lookups(&self.store).await;
    }

    /// For the command line, whose user can open the store directly.
    pub fn create_operator_context(&self) -> RequestContext {
        let operator = Principal {
            id: Default::default(),
            name: String::new(),
            role: Role::Admin,
            scope: Scope::All,
        };
        self.create_context(operator.into(), String::new())
    }

    pub(super) fn create_context(
        &self,
        principal: Arc<Principal>,
        request_id: String,
    ) -> RequestContext {
        RequestContext {
            quota: self.admission.get_quota(&principal.id),
            principal,
            request_id,
            idempotency_key: None,
            token: None,
            if_match: IfMatch::default(),
        }
    }

    pub(super) async fn read<T: Send + 'static>(
        &self,
        context: &RequestContext,
        query: impl ReadTask<T>,
    ) -> Result<T> {
        let read = self.store.read_with_permit(context.quota.acquire_read_permits(), query);
        context.quota.track_store_latency(read).await
    }

    /// Runs `query` on the draft `id`, if the principal's scope covers it, even if it was deleted.
    pub(super) async fn read_any_draft<T: Send + 'static>(
        &self,
        context: &RequestContext,
        id: &str,
        query: impl FnOnce(&mut ReadTransaction<'_>, Draft) -> StoreResult<T> + Send + 'static,
    ) -> Result<T> {
        let (id, scope) = (DraftId::from_request(id)?, context.clone_scope());
        self.read(context, move |transaction| {
            let draft = transaction.find_draft(&scope, &id)?.ok_or_else(Error::draft_not_found)?;
            query(transaction, draft)
        })
        .await
    }

    /// Like [`Self::read_any_draft`], but a deleted draft is `draft_deleted`.
    pub(super) async fn read_draft<T: Send + 'static>(
        &self,
        context: &RequestContext,
        id: &str,
        query: impl FnOnce(&mut ReadTransaction<'_>, Draft) -> StoreResult<T> + Send + 'static,
    ) -> Result<T> {
        self.read_any_draft(context, id, |transaction, draft| match draft.status {
            Status::Deleted => Err(Error::draft_deleted().into()),
            _ => query(transaction, draft),
        })
        .await
    }

    /// For a write that changes no draft. `commands` has the writes that do.
    pub(super) async fn write<T: Send + 'static>(
        &self,
        context: &RequestContext,
        task: impl WriteTask<T>,
    ) -> Result<T> {
        let write =
            self.executor.run_task(context.quota.acquire_write_permit(), |store| store.write(task));
        context.quota.track_store_latency(write).await
    }

    /// Like [`Self::write`], but a retry with the same `key` replays the first response.
    pub(super) async fn write_once<T: Stored + Clone + Send + 'static>(
        &self,
        context: &RequestContext,
        key: Option<IdempotencyKey>,
        task: impl WriteTask<T>,
    ) -> Result<WriteResponse<T>> {
        self.write(context, move |transaction| idempotency::run_once(transaction, key, task)).await
    }
}
