//! The state of an order's webhook deliveries, and an admin's retry.

use super::{
    RequestContext, Service, WriteResponse,
    pagination::{LIMIT_DEFAULT, Page, PageQuery},
};
use crate::{
    auth::Permission,
    domain::{Delivery, DeliveryLog, Draft, DraftId, Error, Result},
    executor::enqueue_messages,
    rules::outbox,
    store::{ReadTransaction, StoreResult},
};

impl Service {
    pub async fn list_deliveries(
        &self,
        context: &RequestContext,
        id: &str,
        query: PageQuery<i64>,
    ) -> Result<DeliveryLog> {
        self.read_draft(context, id, move |store, draft| load_log(store, &draft, &query)).await
    }

    /// Sends at once what is undelivered or was never queued. If everything was delivered, sends
    /// each webhook its last message again.
    pub async fn retry_deliveries(
        &self,
        context: &RequestContext,
        id: &str,
    ) -> Result<WriteResponse<DeliveryLog>> {
        context.principal.require(Permission::Administer)?;
        let key = context.bind_idempotency_key("retry_deliveries", id, &())?;
        let (id, scope) = (DraftId::from_request(id)?, context.clone_scope());
        self.write_once(context, key, move |transaction| {
            transaction.lock_outbox()?;
            // With the row locked, a concurrent cancellation sees an approval that is queued here.
            let draft = transaction.lock_draft(&scope, &id)?.ok_or_else(Error::draft_not_found)?;
            let message_type = outbox::select_message_to_retry(&draft)?;
            enqueue_messages(transaction, &[(draft.clone(), message_type)])?;

            let subscriptions = transaction.list_subscriptions()?;
            let deliveries = transaction.list_deliveries([&draft])?;
            let retried =
                outbox::plan_retry(deliveries, message_type, &subscriptions, transaction.now());
            transaction.update_deliveries(&retried)?;
            load_log(transaction, &draft, &PageQuery::default())
        })
        .await
    }

    /// The oldest undelivered messages whose last attempt failed, up to `LIMIT_DEFAULT`.
    pub async fn list_failed_deliveries(&self, context: &RequestContext) -> Result<Vec<Delivery>> {
        let scope = context.clone_scope();
        self.read(context, move |store| store.list_failed_deliveries(&scope, LIMIT_DEFAULT)).await
    }
}

fn load_log(
    transaction: &mut ReadTransaction<'_>,
    draft: &Draft,
    query: &PageQuery<i64>,
) -> StoreResult<DeliveryLog> {
    let attempts = transaction.list_attempts(draft, query.cursor.unwrap_or(0), query.limit + 1)?;
    let Page { items, next_cursor } = Page::new(attempts, query.limit, |attempt| attempt.id);
    Ok(DeliveryLog { items, next_cursor, deliveries: transaction.list_deliveries([draft])? })
}
