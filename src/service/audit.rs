//! The audit feed, single events, and the activity page's queries.

use serde::Serialize;
use serde_json::value::RawValue;

use super::{
    RequestContext, Service,
    pagination::{Page, PageQuery, encode_cursor},
};
use crate::{
    auth::Permission,
    domain::{
        Code, ConflictDay, Content, DraftId, Error, Event, EventFilter, EventId, EventPosition,
        Result,
    },
    input::{Fields, Input, value},
    store::{EventSearch, ReadTransaction, StoreResult},
};

#[derive(Clone, Debug, Default)]
pub struct AuditQuery {
    pub filter: EventFilter,
    pub page: PageQuery<EventPosition>,
}

impl Input for AuditQuery {
    fn read(fields: &mut Fields<'_, '_>) -> Option<Self> {
        let filter = EventFilter {
            draft_id: fields.read_optional("draft_id", value::parse_name).map(DraftId::from),
            merchant: fields.read_optional("merchant", value::parse_name),
            kind: fields.read_optional("kind", value::parse_choice),
            only_conflicts: false,
            reason: fields.read_optional("reason", value::parse_name),
            holder: fields.read_optional("holder", value::parse_name),
            since: fields.read_optional("since", value::parse_time),
            until: fields.read_optional("until", value::parse_time),
        };
        Some(Self { filter, page: PageQuery::read(fields)? })
    }
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct EventView {
    #[serde(flatten)]
    pub event: Event,
    /// What a rejected PUT tried to write. It is stored for each grant's first ten.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Content>)]
    pub content: Option<Box<RawValue>>,
}

impl Service {
    /// `next_cursor` is always set, so that a poller resumes from it and gets each event once.
    pub async fn list_events(
        &self,
        context: &RequestContext,
        query: AuditQuery,
    ) -> Result<Page<Event>> {
        require_audit_access(context, &query.filter)?;
        let AuditQuery { filter, page: PageQuery { limit, cursor } } = query;
        let scope = context.clone_scope();
        self.read(context, move |transaction| {
            let ids = resolve_cursor(transaction, cursor.as_ref())?.next()..EventId::MAX;
            let items =
                transaction.list_events(&EventSearch::oldest_first(&scope, &filter, ids, limit))?;
            // After a partial page no stored event remains to be read, so the next poll skips them.
            let last_id = match items.last() {
                Some(last) if i64::try_from(items.len()) == Ok(limit) => last.id,
                _ => transaction.get_last_event_id()?,
            };
            let next_cursor = transaction.find_event_position(last_id)?.as_ref().map(encode_cursor);
            Ok(Page { items, next_cursor })
        })
        .await
    }

    pub async fn get_event(&self, context: &RequestContext, id: EventId) -> Result<EventView> {
        context.principal.require(Permission::Audit)?;
        let scope = context.clone_scope();
        self.read(context, move |transaction| {
            let detail = "This API key can read no event with that id. Check the id.";
            let event =
                transaction.find_event(&scope, id)?.ok_or(Code::NotFound.with_detail(detail))?;
            let content = transaction.find_rejected_content(&event)?.map(RawValue::from_string);
            Ok(EventView { event, content: content.transpose().map_err(Error::internal)? })
        })
        .await
    }

    /// Newest first, starting before `before_id`.
    pub async fn list_latest_events(
        &self,
        context: &RequestContext,
        filter: EventFilter,
        before_id: Option<EventId>,
        limit: i64,
    ) -> Result<Vec<Event>> {
        require_audit_access(context, &filter)?;
        let (scope, ids) =
            (context.clone_scope(), EventId::FIRST..before_id.unwrap_or(EventId::MAX));
        self.read(context, move |transaction| {
            transaction.list_events(&EventSearch {
                ids,
                ..EventSearch::newest_first(&scope, &filter, limit)
            })
        })
        .await
    }

    /// Takeovers and rejections for each UTC day that has any, oldest first.
    pub async fn count_conflicts_per_day(
        &self,
        context: &RequestContext,
        filter: EventFilter,
    ) -> Result<Vec<ConflictDay>> {
        require_audit_access(context, &filter)?;
        let scope = context.clone_scope();
        self.read(context, move |store| store.count_conflicts_per_day(&scope, &filter)).await
    }
}

pub(super) fn require_audit_access(context: &RequestContext, filter: &EventFilter) -> Result<()> {
    if filter.draft_id.is_some() || context.principal.has_permission(Permission::Audit) {
        return Ok(());
    }
    Err(Code::Forbidden.with_detail("An agent reads the events of one draft. Add `draft_id`."))
}

/// Returns the id of the cursor's event, or `cursor_lost` if a restore has removed that event.
pub(super) fn resolve_cursor(
    transaction: &mut ReadTransaction<'_>,
    cursor: Option<&EventPosition>,
) -> StoreResult<EventId> {
    let Some(cursor) = cursor else { return Ok(EventId::ZERO) };
    if transaction.find_event_position(cursor.id)?.as_ref() != Some(cursor) {
        let detail = "The store was restored to before this cursor. Read again without one, with `since` if needed.";
        return Err(Code::CursorLost.with_detail(detail).into());
    }
    Ok(cursor.id)
}
