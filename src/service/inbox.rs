//! The inbox: a page of one status, with counts and totals, from one snapshot.

use std::collections::BTreeMap;

use super::{
    RequestContext, Service,
    listing::{self, DraftItem, ListQuery},
    pagination::Page,
};
use crate::{
    domain::{
        Amount, Currency, Draft, DraftFilter, DraftId, DraftPosition, Result, Sort, SortKey, Status,
    },
    store::DraftSearch,
};

/// No index can hold totals, since each save changes one. So counts, totals and the sorts that
/// read every row are limited to this many drafts.
pub const COUNT_MAX: i64 = 1000;
const STATUSES: [Status; 5] =
    [Status::Submitted, Status::Open, Status::Approved, Status::Declined, Status::Cancelled];

pub struct Inbox {
    /// `None` means more than [`COUNT_MAX`].
    pub counts: Vec<(Status, Option<i64>)>,
    pub page: Page<DraftItem>,
    /// False if the status has too many drafts for any order but that of creation.
    pub is_sortable: bool,
    pub totals: Totals,
}

#[derive(Default)]
pub struct Totals {
    /// False if they are of this page alone.
    pub are_of_all_matches: bool,
    pub drafts: usize,
    pub by_currency: BTreeMap<&'static str, Amount>,
    /// These are not in any total.
    pub unpriced_lines: i64,
}

impl Service {
    pub async fn get_inbox(&self, context: &RequestContext, mut query: ListQuery) -> Result<Inbox> {
        let scope = context.clone_scope();
        self.read(context, move |transaction| {
            let (mut counts, mut is_sortable) = (Vec::new(), false);
            for status in STATUSES {
                let count = transaction.count_drafts(&scope, status, COUNT_MAX + 1)?;
                counts.push((status, (count <= COUNT_MAX).then_some(count)));
                is_sortable |= query.filter.status == Some(status) && count <= COUNT_MAX;
            }
            let is_first_page = query.page.cursor.is_none();
            if !is_sortable && query.sort.key != SortKey::CreatedAt {
                query.sort = Sort::default();
                query.page.cursor = None;
            }
            let page = listing::load_page(transaction, &scope, &query)?;

            let is_only_page = is_first_page && page.next_cursor.is_none();
            let mut totals =
                Totals { are_of_all_matches: is_sortable || is_only_page, ..Totals::default() };
            if is_sortable && !is_only_page {
                let (filter, sort) = (&query.filter, Sort::default());
                let search =
                    DraftSearch { scope: &scope, filter, sort, after: None, limit: COUNT_MAX };
                for Draft { summary, .. } in transaction.list_drafts(search)? {
                    totals.add(summary.currency, summary.total, summary.unpriced_lines);
                }
            } else {
                for item in &page.items {
                    totals.add(item.currency, item.head.total, item.head.unpriced_lines);
                }
            }
            Ok(Inbox { counts, page, is_sortable, totals })
        })
        .await
    }

    /// The oldest submitted draft or, with `after_id`, the oldest that was created after that one.
    pub async fn find_next_to_review(
        &self,
        context: &RequestContext,
        after_id: Option<&str>,
    ) -> Result<Option<DraftId>> {
        let (scope, after_id) =
            (context.clone_scope(), after_id.and_then(|id| DraftId::from_request(id).ok()));
        self.read(context, move |transaction| {
            let sort = Sort::default();
            let previous =
                after_id.map(|id| transaction.find_draft(&scope, &id)).transpose()?.flatten();
            let position = previous.map(|draft| DraftPosition::new(&draft, sort));
            let filter = &DraftFilter { status: Some(Status::Submitted), ..DraftFilter::default() };
            let search =
                DraftSearch { scope: &scope, filter, sort, after: position.as_ref(), limit: 1 };
            Ok(transaction.list_drafts(search)?.pop().map(|draft| draft.id))
        })
        .await
    }
}

impl Totals {
    fn add(&mut self, currency: Currency, total: Amount, unpriced_lines: i64) {
        let sum = self.by_currency.entry(currency.code());
        sum.and_modify(|sum| *sum = sum.plus(total)).or_insert(total);
        self.drafts += 1;
        self.unpriced_lines += unpriced_lines;
    }
}
