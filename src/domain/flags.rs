//! Flags: warnings for the reviewing merchant. They are computed on each read, never stored.

use std::collections::HashMap;

use chrono::TimeDelta;
use serde::Serialize;

use super::{Content, Draft, Line, Number, STUCK_EXPIRY_COUNT, Time};

/// How long an approved order still counts for `overlap`.
pub const OVERLAP_WINDOW: TimeDelta = TimeDelta::days(14);
/// A cost that changed by this many percent or more, either way, is a jump.
const COST_JUMP_PERCENT: i128 = 20;
/// A quantity that grew or shrank by this factor or more is a jump.
const QUANTITY_JUMP_FACTOR: i128 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[derive(strum::Display, strum::VariantArray, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum FlagCode {
    Overlap,
    RevertsMerchantEdit,
    Unpriced,
    CostJump,
    QuantityJump,
    BelowMinimum,
    NotPackMultiple,
    RepeatedSku,
    Overdue,
    Stuck,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, utoipa::ToSchema)]
pub struct Flag {
    pub code: FlagCode,
    pub detail: String,
    pub sku: Option<String>,
    /// The index of the line that the flag refers to.
    pub line: Option<usize>,
}

/// One SKU's history in the merchant's other orders.
#[derive(Clone, Debug, Default)]
pub struct SkuHistory {
    /// Another live or recently approved draft has this SKU and destination.
    pub is_overlapping: bool,
    /// That draft's number. A list, which shows no details, does not look it up.
    pub overlapping_number: Option<String>,
    pub last_approved: Option<SkuTotal>,
}

/// One SKU's totals over all the lines of an order.
#[derive(Clone, Debug, PartialEq)]
pub struct SkuTotal {
    pub quantity: Number,
    /// The highest of its lines' costs.
    pub unit_cost: Option<Number>,
    pub currency: String,
}

/// A merchant's last edit, if an agent has saved since.
pub struct MerchantEdit {
    pub before: Content,
    pub after: Content,
}

pub fn sum_by_sku(content: &Content) -> HashMap<&str, SkuTotal> {
    let mut totals: HashMap<&str, SkuTotal> = HashMap::with_capacity(content.lines.len());
    for line in &content.lines {
        let sum = totals.entry(&line.sku).or_insert_with(|| SkuTotal {
            quantity: Number::ZERO,
            unit_cost: None,
            currency: content.currency.to_string(),
        });
        let quantity = sum.quantity.millionths() + line.quantity.millionths();
        sum.quantity = Number::from_millionths(quantity).unwrap_or(sum.quantity.max(line.quantity));
        sum.unit_cost = sum.unit_cost.max(line.unit_cost);
    }
    totals
}

/// The flags of an undecided draft: those of the whole draft, then line by line.
pub fn evaluate_flags<'a>(
    draft: &Draft,
    content: &'a Content,
    find_history: impl Fn(&'a str) -> Option<&'a SkuHistory>,
    edit: Option<&MerchantEdit>,
    now: Time,
) -> Vec<Flag> {
    let mut flags = check_draft(draft, now);
    let totals = sum_by_sku(content);
    let edit_totals = edit.map(|edit| (sum_by_sku(&edit.before), sum_by_sku(&edit.after)));
    let find_revert = |sku: &str| {
        let (before, after) = edit_totals.as_ref()?;
        check_revert(before.get(sku), after.get(sku), totals.get(sku))
    };
    let mut first_indexes = HashMap::with_capacity(totals.len());
    for (index, line) in content.lines.iter().enumerate() {
        let sku = line.sku.as_str();
        let history = find_history(sku);
        let last = history.and_then(|history| history.last_approved.as_ref());
        let comparable = last.filter(|last| last.currency == content.currency.code());
        let mut line_flags = check_line(line);
        line_flags.extend(comparable.and_then(|last| check_cost(last.unit_cost?, line.unit_cost?)));
        let first_index = *first_indexes.entry(sku).or_insert(index);
        if first_index == index {
            let quantity = totals[sku].quantity;
            line_flags.extend(last.and_then(|last| check_quantity(last.quantity, quantity)));
            line_flags.extend(history.and_then(check_overlap));
            line_flags.extend(find_revert(sku));
        } else {
            let detail = format!("This SKU is also on line {}.", first_index + 1);
            line_flags.push(FlagCode::RepeatedSku.with_detail(detail));
        }
        for flag in line_flags {
            flags.push(Flag { sku: Some(line.sku.clone()), line: Some(index), ..flag });
        }
    }
    // If an agent removed a line that the merchant added, the flag has a SKU but no line index.
    for Line { sku, .. } in edit.iter().flat_map(|edit| &edit.after.lines) {
        if first_indexes.insert(sku, 0).is_none() {
            flags.extend(find_revert(sku).map(|flag| Flag { sku: Some(sku.clone()), ..flag }));
        }
    }
    flags
}

impl FlagCode {
    fn with_detail(self, detail: impl Into<String>) -> Flag {
        Flag { code: self, detail: detail.into(), sku: None, line: None }
    }
}

fn check_draft(draft: &Draft, now: Time) -> Vec<Flag> {
    let mut flags = Vec::new();
    if let Some(date) = draft.summary.order_by.filter(|date| *date < now.date_naive()) {
        flags.push(FlagCode::Overdue.with_detail(format!("It was to be ordered by {date}.")));
    }
    if draft.is_stuck(now) {
        flags.push(FlagCode::Stuck.with_detail(format!(
            "The last {STUCK_EXPIRY_COUNT} agents on it timed out. Return it to offer it again."
        )));
    }
    flags
}

fn check_line(&Line { quantity, unit_cost, min_quantity, pack_size, .. }: &Line) -> Vec<Flag> {
    let mut flags = Vec::new();
    if unit_cost.is_none() {
        flags.push(FlagCode::Unpriced.with_detail("It has no cost, so the total leaves it out."));
    }
    if let Some(minimum) = min_quantity.filter(|minimum| quantity < *minimum) {
        let detail = format!("{quantity} is below the minimum of {minimum}.");
        flags.push(FlagCode::BelowMinimum.with_detail(detail));
    }
    if let Some(pack_size) = pack_size
        && let Some(1..) = quantity.millionths().checked_rem(pack_size.millionths())
    {
        let detail = format!("{quantity} is not a whole number of packs of {pack_size}.");
        flags.push(FlagCode::NotPackMultiple.with_detail(detail));
    }
    flags
}

fn check_overlap(history: &SkuHistory) -> Option<Flag> {
    history.is_overlapping.then(|| {
        let other = history.overlapping_number.as_deref().unwrap_or("another draft");
        FlagCode::Overlap.with_detail(format!("Also on {other}, for the same destination."))
    })
}

fn check_cost(last: Number, current: Number) -> Option<Flag> {
    let change = i128::from(current.millionths() - last.millionths()).abs();
    let is_jump = change > 0 && change * 100 >= i128::from(last.millionths()) * COST_JUMP_PERCENT;
    let format_detail = || format!("It costs {current}; last approved at {last}.");
    is_jump.then(|| FlagCode::CostJump.with_detail(format_detail()))
}

fn check_quantity(last: Number, current: Number) -> Option<Flag> {
    let threshold = i128::from(last.min(current).millionths()) * QUANTITY_JUMP_FACTOR;
    let is_jump = i128::from(last.max(current).millionths()) >= threshold;
    let format_detail = || format!("It orders {current}; the last approved order had {last}.");
    is_jump.then(|| FlagCode::QuantityJump.with_detail(format_detail()))
}

/// Flags a value that a merchant changed from `before` to `edited`, and that differs in `current`.
/// An argument is `None` if that version has no line for the SKU.
fn check_revert(
    before: Option<&SkuTotal>,
    edited: Option<&SkuTotal>,
    current: Option<&SkuTotal>,
) -> Option<Flag> {
    let format = |value: Option<Number>| value.map_or("none".into(), |number| number.to_string());
    let check_field = |name: &str, get_value: fn(&SkuTotal) -> Option<Number>| {
        let [before, edited, current] = [before, edited, current].map(|total| get_value(total?));
        (before != edited && current != edited).then(|| {
            let [edited, current] = [edited, current].map(format);
            format!("A merchant set the {name} to {edited}; an agent has made it {current}.")
        })
    };
    let detail = check_field("quantity", |total| Some(total.quantity))
        .or_else(|| check_field("cost", |total| total.unit_cost))?;
    Some(FlagCode::RevertsMerchantEdit.with_detail(detail))
}
