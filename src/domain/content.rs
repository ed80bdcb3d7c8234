//! A draft's content: its supplier, currency and lines.
//!
//! The JSON of [`Content`] is both the API's format and the stored one. Etags are digests of it.

use chrono::NaiveDate;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_with::skip_serializing_none;

use super::{
    Amount, Currency, Error, Number, Result,
    digest::{self, Digest},
    schema,
};

/// The size limit of a request body, and so of any content that an agent can save.
pub const BODY_BYTES_MAX: usize = 8 << 20;
pub const LINES_MAX: usize = 10_000;

/// One proposed purchase order.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
#[schema(example = build_example)]
pub struct Content {
    #[schema(value_type = schema::Name)]
    pub supplier: String,
    pub currency: Currency,
    #[schema(value_type = Option<schema::Label>)]
    pub destination: Option<String>,
    pub order_by: Option<NaiveDate>,
    pub expected_on: Option<NaiveDate>,
    /// For the merchant only.
    #[schema(value_type = Option<schema::Essay>)]
    pub rationale: Option<String>,
    /// Printed on the order.
    #[schema(value_type = Option<schema::Essay>)]
    pub supplier_note: Option<String>,
    #[schema(max_items = 10000)]
    pub lines: Vec<Line>,
    /// Any JSON, kept as sent.
    #[schema(value_type = Option<Value>)]
    pub metadata: Option<Box<RawValue>>,
}

/// One line of an order. A SKU may appear on several; they are never merged.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Line {
    /// Exact text: `0017` is not `17`.
    #[schema(value_type = schema::Name)]
    pub sku: String,
    #[schema(value_type = Option<schema::Note>)]
    pub description: Option<String>,
    #[schema(value_type = schema::Positive)]
    pub quantity: Number,
    /// Missing means unknown, not zero.
    #[schema(value_type = Option<schema::NonNegative>)]
    pub unit_cost: Option<Number>,
    #[schema(value_type = Option<schema::Label>)]
    pub unit: Option<String>,
    #[schema(value_type = Option<schema::Label>)]
    pub supplier_sku: Option<String>,
    #[schema(value_type = Option<schema::Label>)]
    pub barcode: Option<String>,
    #[schema(value_type = Option<schema::NonNegative>)]
    pub pack_size: Option<Number>,
    #[schema(value_type = Option<schema::NonNegative>)]
    pub min_quantity: Option<Number>,
    pub on_hand: Option<Number>,
    pub on_order: Option<Number>,
    pub daily_sales: Option<Number>,
    #[schema(minimum = 0, maximum = 36500)]
    pub lead_time_days: Option<i64>,
    /// Why the agent proposes this line. For the merchant only.
    #[schema(value_type = Option<schema::Note>)]
    pub reason: Option<String>,
}

fn build_example() -> serde_json::Value {
    serde_json::json!({
        "supplier": "Litware, Inc.", "currency": "USD", "rationale": "Out of stock since Monday.",
        "lines": [{"sku": "AR-5381", "quantity": "48", "unit_cost": "50.2635", "pack_size": "12"}],
    })
}

impl Content {
    pub fn from_stored(json: &str) -> Result<Self> {
        serde_json::from_str(json).map_err(Error::internal)
    }

    /// The sum of the priced lines.
    pub fn total(&self) -> Amount {
        let priced = self.lines.iter().filter_map(|line| Some((line.quantity, line.unit_cost?)));
        Amount::compute_total(priced, self.currency)
    }
}

/// The values that a draft's row copies from its current content, for lists and audit events.
#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    pub supplier: String,
    pub currency: Currency,
    pub order_by: Option<NaiveDate>,
    pub total: Amount,
    pub line_count: i64,
    pub unpriced_lines: i64,
    /// Changes with the set of SKUs or the destination, so most saves can skip the SKU index.
    pub sku_digest: i64,
}

/// Valid content. An HTTP worker serializes and hashes it, so that the committer does not have to.
#[derive(Debug)]
pub struct ValidatedContent {
    /// The canonical JSON that is stored and served.
    pub json: String,
    pub digest: Digest,
    pub summary: Summary,
    /// Empty if the content has none.
    pub destination: String,
    /// Sorted, without duplicates.
    pub skus: Vec<String>,
}

impl ValidatedContent {
    /// `content` must come from `input`, which validates each field.
    pub(crate) fn new(content: Content) -> Option<Self> {
        let json = serde_json::to_string(&content).ok()?;
        let total = content.total();
        let line_count = i64::try_from(content.lines.len()).ok()?;
        let unpriced_count = content.lines.iter().filter(|line| line.unit_cost.is_none()).count();

        let destination = content.destination.unwrap_or_default();
        // Not `collect`, which would reuse, and keep, the much larger allocation of `lines`.
        let mut skus = Vec::with_capacity(content.lines.len());
        skus.extend(content.lines.into_iter().map(|line| line.sku));
        skus.sort_unstable();
        skus.dedup();
        let sku_digest = digest::hash_parts(skus.iter().chain([&destination]));

        let summary = Summary {
            supplier: content.supplier,
            currency: content.currency,
            order_by: content.order_by,
            total,
            line_count,
            unpriced_lines: i64::try_from(unpriced_count).ok()?,
            sku_digest: digest::truncate_to_u64(&sku_digest).cast_signed(),
        };
        Some(Self { digest: digest::hash_parts([&json]), json, summary, destination, skus })
    }
}
