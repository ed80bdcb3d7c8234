//! Filters, sort orders and cursor positions for lists of drafts and of audit events.

use std::str::FromStr;

use chrono::DateTime;
use serde::{Deserialize, Serialize};
use strum::VariantNames;

use super::{
    Amount, Draft, DraftId, EpochId, EventId, EventKind, Status, Time, format_timestamp, schema,
};

/// The sort value of a draft without `order_by`. It sorts after every date.
pub const NO_DATE: &str = "none";

#[derive(Clone, Debug, Default, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct EventFilter {
    #[param(value_type = Option<schema::Name>)]
    pub draft_id: Option<DraftId>,
    #[param(value_type = Option<schema::Name>)]
    pub merchant: Option<String>,
    pub kind: Option<EventKind>,
    /// Only takeovers and rejections.
    #[param(ignore)]
    pub only_conflicts: bool,
    #[param(value_type = Option<schema::Name>)]
    pub reason: Option<String>,
    #[param(value_type = Option<schema::Name>)]
    pub holder: Option<String>,
    /// Inclusive.
    #[param(value_type = Option<String>, example = "2027-01-04T09:00:00Z")]
    pub since: Option<Time>,
    /// Exclusive.
    #[param(value_type = Option<String>, example = "2027-01-04T09:00:00Z")]
    pub until: Option<Time>,
}

impl EventFilter {
    pub fn for_draft(draft_id: &DraftId) -> Self {
        Self { draft_id: Some(draft_id.clone()), ..Self::default() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventOrder {
    OldestFirst,
    NewestFirst,
}

/// The audit feed's cursor: the last event that was read. After a restore an id can recur, but only
/// in another epoch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EventPosition {
    pub id: EventId,
    pub epoch: EpochId,
}

#[derive(Clone, Debug, Default, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct DraftFilter {
    /// Deleted drafts are listed only if this is `deleted`.
    pub status: Option<Status>,
    #[param(ignore)]
    pub is_undecided: bool,
    #[param(value_type = Option<schema::Name>)]
    pub merchant: Option<String>,
    #[param(value_type = Option<schema::Name>)]
    pub supplier: Option<String>,
    #[param(value_type = Option<schema::Name>)]
    pub sku: Option<String>,
    #[param(value_type = Option<schema::Name>)]
    pub reference: Option<String>,
    /// Part of the number, supplier or reference in any letter case, or an exact SKU.
    #[param(value_type = Option<schema::Name>)]
    pub search: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[derive(strum::Display, strum::EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum SortKey {
    #[default]
    CreatedAt,
    UpdatedAt,
    OrderBy,
    Supplier,
    Total,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sort {
    pub key: SortKey,
    pub is_descending: bool,
}

impl FromStr for Sort {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim_prefix('-');
        let key = name.parse().map_err(|_| {
            let names = SortKey::VARIANTS.join(", ");
            format!("must be one of: {names}; with a leading - for descending order")
        })?;
        Ok(Self { key, is_descending: name != text })
    }
}

/// A draft list's cursor: the sort value and id of the last draft of a page.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DraftPosition {
    sort: Sort,
    pub value: String,
    pub id: DraftId,
}

impl DraftPosition {
    pub fn new(draft: &Draft, sort: Sort) -> Self {
        let summary = &draft.summary;
        let value = match sort.key {
            SortKey::CreatedAt => draft.id.to_string(),
            SortKey::UpdatedAt => format_timestamp(draft.updated_at),
            SortKey::OrderBy => summary.order_by.map_or(NO_DATE.into(), |date| date.to_string()),
            SortKey::Supplier => summary.supplier.clone(),
            SortKey::Total => summary.total.to_string(),
        };
        Self { sort, value, id: draft.id.clone() }
    }

    /// A cursor comes from the client, which may have changed it or the `sort`.
    pub fn is_valid_for(&self, sort: Sort) -> bool {
        let value = self.value.as_str();
        let is_value_valid = match sort.key {
            SortKey::UpdatedAt => DateTime::parse_from_rfc3339(value)
                .is_ok_and(|time| time.timestamp() > 0 && format_timestamp(time.to_utc()) == value),
            SortKey::Total => value.parse::<Amount>().is_ok_and(|total| total.to_string() == value),
            _ => !value.contains('\0'),
        };
        self.sort == sort && is_value_valid && !self.id.as_str().contains('\0')
    }
}
