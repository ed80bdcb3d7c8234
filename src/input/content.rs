//! Reads and validates a draft's content.

use super::{Fields, Input, from_json, value};
use crate::domain::{
    Content, Error, LINES_MAX, Line, Result, ValidatedContent,
    schema::{LONG_TEXT_CHARACTERS_MAX, NAME_CHARACTERS_MAX, NOTE_CHARACTERS_MAX},
};

const LEAD_TIME_DAYS_MAX: i64 = 36_500;

/// Applies a request's validation to `content` that was built in code, such as an import.
pub fn validate_content(content: &Content) -> Result<ValidatedContent> {
    from_json(&serde_json::to_vec(content).map_err(Error::internal)?)
}

impl Input for ValidatedContent {
    const LIST: Option<(&str, usize)> = Content::LIST;

    fn read(fields: &mut Fields<'_, '_>) -> Option<Self> {
        Self::new(Content::read(fields)?)
    }
}

impl Input for Content {
    const LIST: Option<(&str, usize)> = Some(("lines", LINES_MAX));

    fn read(fields: &mut Fields<'_, '_>) -> Option<Self> {
        let supplier = fields.read_required("supplier", value::parse_name);
        let currency = fields.read_required("currency", value::parse_from_str);
        let lines = fields.read_required_list::<_, LINES_MAX>("lines");
        Some(Self {
            destination: fields
                .read_optional("destination", value::parse_text(NAME_CHARACTERS_MAX)),
            order_by: fields.read_optional("order_by", value::parse_date),
            expected_on: fields.read_optional("expected_on", value::parse_date),
            rationale: fields
                .read_optional("rationale", value::parse_text(LONG_TEXT_CHARACTERS_MAX)),
            supplier_note: fields
                .read_optional("supplier_note", value::parse_text(LONG_TEXT_CHARACTERS_MAX)),
            metadata: fields.read_optional("metadata", value::parse_metadata),
            supplier: supplier?,
            currency: currency?,
            lines: lines?,
        })
    }
}

impl Input for Line {
    fn read(fields: &mut Fields<'_, '_>) -> Option<Self> {
        let sku = fields.read_required("sku", value::parse_name);
        let quantity = fields.read_required("quantity", value::parse_positive);
        Some(Self {
            description: fields
                .read_optional("description", value::parse_text(NOTE_CHARACTERS_MAX)),
            unit_cost: fields.read_optional("unit_cost", value::parse_non_negative),
            unit: fields.read_optional("unit", value::parse_text(NAME_CHARACTERS_MAX)),
            supplier_sku: fields
                .read_optional("supplier_sku", value::parse_text(NAME_CHARACTERS_MAX)),
            barcode: fields.read_optional("barcode", value::parse_text(NAME_CHARACTERS_MAX)),
            pack_size: fields.read_optional("pack_size", value::parse_non_negative),
            min_quantity: fields.read_optional("min_quantity", value::parse_non_negative),
            on_hand: fields.read_optional("on_hand", value::parse_number),
            on_order: fields.read_optional("on_order", value::parse_number),
            daily_sales: fields.read_optional("daily_sales", value::parse_number),
            lead_time_days: fields
                .read_optional("lead_time_days", value::parse_integer(0..=LEAD_TIME_DAYS_MAX)),
            reason: fields.read_optional("reason", value::parse_text(NOTE_CHARACTERS_MAX)),
            sku: sku?,
            quantity: quantity?,
        })
    }
}
