//! Many decisions in one request.

use futures_util::future::join_all;
use serde::Serialize;

use super::{RequestContext, Service, WriteResponse, review::DecisionRequest};
use crate::{
    auth::Permission,
    domain::{
        Code, DecisionResult, DecisionResults, DraftId, Error, IfMatch, Result,
        schema::{self, NAME_CHARACTERS_MAX},
    },
    executor::{CLOSED_LINES_MAX, idempotency},
    input::{Fields, Input, value},
};

pub const DECISIONS_MAX: usize = 1000;

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct DecisionItem {
    #[schema(value_type = schema::Label)]
    pub id: String,
    #[schema(value_type = Option<schema::Label>)]
    pub etag: Option<String>,
    #[serde(flatten)]
    pub request: DecisionRequest,
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct DecisionsRequest {
    #[schema(max_items = 1000)]
    pub items: Vec<DecisionItem>,
}

impl Input for DecisionItem {
    fn read(fields: &mut Fields<'_, '_>) -> Option<Self> {
        let id = fields.read_required("id", value::parse_text(NAME_CHARACTERS_MAX));
        let etag = fields.read_optional("etag", value::parse_text(NAME_CHARACTERS_MAX));
        Some(Self { request: DecisionRequest::read(fields)?, id: id?, etag })
    }
}

impl Input for DecisionsRequest {
    fn read(fields: &mut Fields<'_, '_>) -> Option<Self> {
        Some(Self { items: fields.read_required_list::<_, DECISIONS_MAX>("items")? })
    }
}

impl Service {
    /// Each item succeeds or fails independently, so the request spans several transactions. It has
    /// three kinds of idempotency record: one that binds the header to this body before any item is
    /// decided, one for each item, and one for the whole response.
    pub async fn decide_drafts(
        &self,
        context: &RequestContext,
        request: DecisionsRequest,
    ) -> Result<WriteResponse<DecisionResults>> {
        context.principal.require(Permission::Review)?;
        let body_key = context.bind_idempotency_key("decide_many/begun", "", &request)?;
        let response_key = context.bind_idempotency_key("decide_many", "", &request)?;
        if let Some(response_key) = response_key {
            let stored = self.write(context, move |transaction| {
                idempotency::run_once(transaction, body_key, |_| Ok(()))?;
                let mut responses = idempotency::find_responses(transaction, &[response_key])?;
                Ok(responses.remove(&response_key.id).transpose()?)
            });
            if let Some(value) = stored.await? {
                return Ok(WriteResponse { value, is_replay: true });
            }
        }

        let results = self.decide_in_chunks(context, &request.items).await?;
        let is_replay = results.contains(&Ok(true)) && !results.contains(&Ok(false));
        let items = request.items.into_iter().zip(results);
        let items = items.map(|(item, result)| DecisionResult::new(item.id, result.err()));
        let value = DecisionResults { items: items.collect() };

        // If either write below fails, the items' own records still make a retry harmless.
        let is_final = value.items.iter().all(|item| item.code != Some(Code::Unavailable));
        if let Some(body_key) = body_key.filter(|_| is_final) {
            if value.items.iter().any(|item| item.ok) {
                let response = value.clone();
                drop(self.write_once(context, response_key, |_| Ok(response)).await);
            } else {
                // As for any request that fails, the idempotency key can be used again.
                drop(
                    self.write(context, move |store| store.delete_idempotency_record(&body_key.id))
                        .await,
                );
            }
        }
        Ok(WriteResponse { value, is_replay })
    }

    /// Submits as many items at once as one transaction takes, so that an item's timeout starts
    /// when it can run. Returns for each item whether it was a replay.
    async fn decide_in_chunks(
        &self,
        context: &RequestContext,
        items: &[DecisionItem],
    ) -> Result<Vec<Result<bool>>> {
        let ids: Vec<_> =
            items.iter().filter_map(|item| DraftId::from_request(&item.id).ok()).collect();
        let scope = context.clone_scope();
        let line_counts =
            self.read(context, move |store| store.load_line_counts(&scope, &ids)).await?;
        let count_lines = |item: &DecisionItem| line_counts.get(&item.id).copied().unwrap_or(0);

        let mut results = Vec::with_capacity(items.len());
        while results.len() < items.len() {
            let start = results.len();
            let end = start + measure_chunk(items[start..].iter().map(count_lines));
            let chunk = (start..end).map(|index| self.decide_item(context, index, &items[index]));
            results.extend(join_all(chunk).await);

            let mut errors = results[start..].iter().filter_map(|result| result.as_ref().err());
            let has_timed_out = errors.any(|error| error.code == Code::Unavailable);
            // During an outage, every further chunk would wait for its own timeout.
            if has_timed_out && end < items.len() && self.check_ready().await.is_err() {
                let skipped =
                    Error::unavailable("The database failed before this item was started");
                results.resize(items.len(), Err(skipped));
            }
        }
        Ok(results)
    }

    /// Returns whether it was a replay.
    async fn decide_item(
        &self,
        context: &RequestContext,
        index: usize,
        item: &DecisionItem,
    ) -> Result<bool> {
        let action = item.request.to_action(item.etag.as_deref().map_or_default(IfMatch::parse));
        let key = context.bind_idempotency_key(&format!("decide_many/{index}"), &item.id, item)?;
        Ok(self.execute_with_key(context, Some(&item.id), action, key).await?.is_replay)
    }
}

/// How many leading items have at most `CLOSED_LINES_MAX` lines in total. It is at least 1.
fn measure_chunk(line_counts: impl Iterator<Item = i64>) -> usize {
    let running_totals = line_counts.scan(0, |total, line_count| {
        *total += line_count;
        Some(*total)
    });
    running_totals.take_while(|total| *total <= CLOSED_LINES_MAX).count().max(1)
}
