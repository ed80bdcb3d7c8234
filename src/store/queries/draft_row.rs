//! Converts a [`Draft`] to and from its row in `drafts`.

use chrono::{NaiveDate, TimeDelta};
use diesel::prelude::*;

use crate::{
    domain::{
        Amount, Currency, Draft, DraftId, Epoch, EpochId, Generation, Grant, GrantId,
        RevisionNumber, Status, Summary, Time,
    },
    store::{
        backend::bulk::{BindValue, column},
        schema::drafts,
    },
};

/// Every column, with `id` first.
pub fn bind_all(draft: &Draft) -> Vec<BindValue<'_>> {
    let mut row = vec![
        column("id", &draft.id),
        column("number", &draft.number),
        column("merchant", &draft.merchant),
        column("reference", &draft.reference),
        column("authority", &draft.authority),
        column("created_at", draft.created_at),
    ];
    row.extend(bind_listing(draft));
    row.extend(bind_work_queue(draft));
    row.extend(bind_unindexed(draft));
    row
}

/// The mutable columns that the indexes for lists cover.
pub fn bind_listing(draft: &Draft) -> [BindValue<'_>; 2] {
    [column("status", <&str>::from(draft.status)), column("supplier", &draft.summary.supplier)]
}

/// The mutable columns that the work queue's indexes cover.
pub fn bind_work_queue(draft: &Draft) -> [BindValue<'_>; 1] {
    [column("claimable_at", draft.claimable_at)]
}

/// The other mutable columns.
pub fn bind_unindexed(draft: &Draft) -> [BindValue<'_>; 20] {
    let grant = draft.grant.as_ref();
    let compute_extended_at =
        |grant: &Grant| grant.expires_at - TimeDelta::seconds(grant.lease_seconds);
    [
        column("edited_revision", draft.edited_revision),
        column("reviewed_revision", draft.reviewed_revision),
        column("feedback", &draft.feedback),
        column("grant_id", grant.map(|grant| &grant.id)),
        column("grant_epoch", grant.map(|grant| &grant.epoch)),
        column("holder", grant.map(|grant| &grant.holder)),
        column("lease_seconds", grant.map(|grant| grant.lease_seconds)),
        column("expired_grants", draft.expired_grants),
        column("currency", draft.summary.currency.code()),
        column("order_by", draft.summary.order_by.map(|date| date.to_string())),
        column("search_text", build_search_text(draft)),
        column("high_water_generation", draft.high_water_generation),
        column("lease_extended_at", grant.map(compute_extended_at)),
        column("revision", draft.revision),
        column("etag", &draft.etag),
        column("total", draft.summary.total),
        column("line_count", draft.summary.line_count),
        column("unpriced_lines", draft.summary.unpriced_lines),
        column("sku_digest", draft.summary.sku_digest),
        column("updated_at", draft.updated_at),
    ]
}

fn build_search_text(draft: &Draft) -> String {
    let reference = draft.reference.as_deref().unwrap_or_default();
    [&draft.number, &draft.summary.supplier, reference].join("\n").to_uppercase()
}

#[derive(Queryable, Selectable)]
#[diesel(table_name = drafts)]
pub struct DraftRow {
    id: DraftId,
    number: String,
    merchant: String,
    reference: Option<String>,
    authority: String,
    created_at: Time,
    status: Status,
    supplier: String,
    claimable_at: Option<Time>,
    edited_revision: Option<RevisionNumber>,
    reviewed_revision: Option<RevisionNumber>,
    feedback: Option<String>,
    grant_id: Option<GrantId>,
    grant_epoch: Option<EpochId>,
    holder: Option<String>,
    lease_seconds: Option<i64>,
    expired_grants: i64,
    currency: Currency,
    order_by_date: Option<NaiveDate>,
    high_water_generation: Generation,
    lease_extended_at: Option<Time>,
    revision: RevisionNumber,
    etag: String,
    total: Amount,
    line_count: i64,
    unpriced_lines: i64,
    sku_digest: i64,
    updated_at: Time,
}

impl DraftRow {
    pub fn into_draft(self, epoch: &Epoch) -> Draft {
        let grant = self.grant_id.and_then(|id| {
            Some(Grant {
                id,
                epoch: self.grant_epoch?,
                holder: self.holder?,
                lease_seconds: self.lease_seconds?,
                expires_at: self.lease_extended_at? + TimeDelta::seconds(self.lease_seconds?),
            })
        });
        Draft {
            id: self.id,
            number: self.number,
            merchant: self.merchant,
            reference: self.reference,
            authority: self.authority,
            status: self.status,
            epoch: epoch.id.clone(),
            high_water_generation: self.high_water_generation,
            grant,
            expired_grants: self.expired_grants,
            claimable_at: self.claimable_at,
            revision: self.revision,
            etag: self.etag,
            summary: Summary {
                supplier: self.supplier,
                currency: self.currency,
                order_by: self.order_by_date,
                total: self.total,
                line_count: self.line_count,
                unpriced_lines: self.unpriced_lines,
                sku_digest: self.sku_digest,
            },
            edited_revision: self.edited_revision,
            reviewed_revision: self.reviewed_revision,
            feedback: self.feedback,
            created_at: self.created_at,
            updated_at: self.updated_at,
        }
    }
}
