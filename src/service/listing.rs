//! Lists of drafts, with their flags.

use std::time::{Duration, Instant};

use chrono::NaiveDate;
use serde::Serialize;

use super::{
    RequestContext, Service, flags,
    pagination::{INVALID_CURSOR, LIMIT_MAX, Page, PageQuery, encode_cursor},
    views::DraftHead,
};
use crate::{
    domain::{
        Currency, Draft, DraftFilter, DraftPosition, Error, Result, Scope, Sort, flags::FlagCode,
    },
    input::{Fields, Input, value},
    store::{DraftSearch, ReadTransaction, StoreResult},
};

/// Flags are computed as the list is read. A page that takes longer ends early, with a cursor.
const PAGE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Default, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ListQuery {
    #[param(ignore)]
    pub filter: DraftFilter,
    /// Only drafts with, or without, a flag.
    pub flagged: Option<bool>,
    /// `created_at` (the default), `updated_at`, `order_by`, `supplier` or `total`; `-` first to descend.
    #[param(value_type = Option<String>, pattern = "^-?(created_at|updated_at|order_by|supplier|total)$")]
    pub sort: Sort,
    #[param(ignore)]
    pub page: PageQuery<DraftPosition>,
}

impl Input for ListQuery {
    fn read(fields: &mut Fields<'_, '_>) -> Option<Self> {
        let flagged = fields.read_optional("flagged", value::parse_boolean);
        let filter = DraftFilter {
            status: fields.read_optional("status", value::parse_choice),
            is_undecided: flagged == Some(true),
            merchant: fields.read_optional("merchant", value::parse_name),
            supplier: fields.read_optional("supplier", value::parse_name),
            sku: fields.read_optional("sku", value::parse_name),
            reference: fields.read_optional("reference", value::parse_name),
            search: fields.read_optional("search", value::parse_name),
        };
        let sort = fields.read_optional("sort", value::parse_from_str).unwrap_or_default();
        Some(Self { filter, flagged, sort, page: PageQuery::read(fields)? })
    }
}

/// A draft in a list: no lines.
#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct DraftItem {
    #[serde(flatten)]
    pub head: DraftHead,
    pub supplier: String,
    pub currency: Currency,
    pub order_by: Option<NaiveDate>,
    pub line_count: i64,
    pub flags: Vec<FlagCode>,
}

impl Service {
    pub async fn list_drafts(
        &self,
        context: &RequestContext,
        query: ListQuery,
    ) -> Result<Page<DraftItem>> {
        let scope = context.clone_scope();
        self.read(context, move |transaction| load_page(transaction, &scope, &query)).await
    }
}

pub(super) fn load_page(
    transaction: &mut ReadTransaction<'_>,
    scope: &Scope,
    query: &ListQuery,
) -> StoreResult<Page<DraftItem>> {
    let ListQuery { ref filter, flagged, sort, ref page } = *query;
    let mut position = page.cursor.clone();
    if position.as_ref().is_some_and(|position| !position.is_valid_for(sort)) {
        return Err(Error::invalid("/cursor", INVALID_CURSOR).into());
    }
    let page_size = usize::try_from(page.limit).unwrap_or(usize::MAX);
    let (started_at, mut has_timed_out) = (Instant::now(), false);
    let (mut items, mut limit) = (Vec::new(), page.limit + 1);
    'pages: loop {
        let search = DraftSearch { scope, filter, sort, after: position.as_ref(), limit };
        let mut drafts = transaction.list_drafts(search)?;
        let is_last_query = i64::try_from(drafts.len()).is_ok_and(|count| count < limit);
        while !drafts.is_empty() {
            // Unless flags filter the list, the draft that follows a full page needs none.
            let needed_count =
                if flagged.is_some() { drafts.len() } else { page_size - items.len() };
            if needed_count == 0 || has_timed_out {
                break 'pages;
            }
            let codes =
                flags::compute_next_codes(transaction, &drafts[..needed_count.min(drafts.len())])?;
            for (draft, codes) in drafts.drain(..codes.len()).zip(codes) {
                let is_match = flagged.is_none_or(|flagged| flagged != codes.is_empty());
                if is_match && items.len() == page_size {
                    break 'pages;
                }
                position = Some(DraftPosition::new(&draft, sort));
                items.extend(is_match.then(|| build_item(draft, codes)));
            }
            has_timed_out = started_at.elapsed() > PAGE_TIMEOUT;
        }
        if is_last_query {
            return Ok(Page { items, next_cursor: None });
        }
        limit = LIMIT_MAX;
    }
    Ok(Page { items, next_cursor: position.as_ref().map(encode_cursor) })
}

fn build_item(draft: Draft, flags: Vec<FlagCode>) -> DraftItem {
    let summary = draft.summary.clone();
    DraftItem {
        head: draft.into(),
        supplier: summary.supplier,
        currency: summary.currency,
        order_by: summary.order_by,
        line_count: summary.line_count,
        flags,
    }
}
