//! The difference between two versions of a draft's content.

use std::collections::{HashMap, VecDeque};

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use super::{Amount, Content, Line};

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Diff {
    pub added: Vec<Line>,
    pub removed: Vec<Line>,
    pub changed: Vec<ChangedLine>,
    /// Changes outside the lines.
    pub fields: Vec<FieldChange>,
    /// Null if the currency changed.
    pub total_change: Option<Amount>,
}

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct ChangedLine {
    pub sku: String,
    /// The line's index in the later content.
    pub line: usize,
    pub from: Line,
    pub to: Line,
    /// The fields that differ.
    pub fields: Vec<FieldChange>,
}

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct FieldChange {
    pub field: &'static str,
    #[schema(value_type = Value)]
    pub from: Box<RawValue>,
    #[schema(value_type = Value)]
    pub to: Box<RawValue>,
}

/// Compares the named fields. The pattern fails to compile if a field is in neither list.
macro_rules! compare_fields {
    ($type:ident, $from:expr, $to:expr, [$($field:ident),*] except [$($other:ident),*]) => {{
        let $type { $($field,)* $($other: _,)* } = $from;
        let mut changes = Vec::new();
        $(if *$field != $to.$field {
            changes.extend(FieldChange::new(stringify!($field), $field, &$to.$field));
        })*
        changes
    }};
}

impl FieldChange {
    fn new<T: Serialize>(field: &'static str, from: &T, to: &T) -> Option<Self> {
        Some(Self { field, from: to_raw_value(from).ok()?, to: to_raw_value(to).ok()? })
    }
}

impl Diff {
    /// The order of the lines is not a change.
    pub fn compute(from: &Content, to: &Content) -> Self {
        let from_indexes = pair_lines(&from.lines, &to.lines);
        let mut is_removed = vec![true; from.lines.len()];
        let mut added = Vec::new();
        let mut changed = Vec::new();
        for (index, (line, from_index)) in to.lines.iter().zip(from_indexes).enumerate() {
            let Some(from_index) = from_index else {
                added.push(line.clone());
                continue;
            };
            is_removed[from_index] = false;
            if from.lines[from_index] != *line {
                changed.push(ChangedLine::new(index, &from.lines[from_index], line));
            }
        }
        let removed = from.lines.iter().zip(is_removed).filter(|(_, is_removed)| *is_removed);
        Self {
            added,
            removed: removed.map(|(line, _)| line.clone()).collect(),
            changed,
            fields: compare_order_fields(from, to),
            total_change: (from.currency == to.currency).then(|| to.total().minus(from.total())),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.added.len() + self.removed.len() + self.changed.len() + self.fields.len() == 0
    }
}

impl ChangedLine {
    fn new(line: usize, from: &Line, to: &Line) -> Self {
        let fields = compare_fields!(Line, from, to, [
            description, quantity, unit_cost, unit, supplier_sku, barcode, pack_size, min_quantity,
            on_hand, on_order, daily_sales, lead_time_days, reason
        ] except [sku]);
        Self { sku: to.sku.clone(), line, from: from.clone(), to: to.clone(), fields }
    }
}

fn compare_order_fields(from: &Content, to: &Content) -> Vec<FieldChange> {
    let mut changes = compare_fields!(Content, from, to, [
        supplier, currency, destination, order_by, expected_on, rationale, supplier_note
    ] except [lines, metadata]);
    if from.metadata.as_deref().map(RawValue::get) != to.metadata.as_deref().map(RawValue::get) {
        changes.extend(FieldChange::new("metadata", &from.metadata, &to.metadata));
    }
    changes
}

/// For each line of `to`, the index of the line in `from` that it matches. Equal lines match
/// first, so that removing one of a SKU's several lines is not shown as changing the others.
pub fn pair_lines(from: &[Line], to: &[Line]) -> Vec<Option<usize>> {
    let is_unchanged = |index: usize| from.get(index) == to.get(index);
    let mut indexes_by_line: HashMap<&Line, VecDeque<usize>> = HashMap::new();
    for (index, line) in from.iter().enumerate().filter(|(index, _)| !is_unchanged(*index)) {
        indexes_by_line.entry(line).or_default().push_back(index);
    }
    let find_equal_line = |(index, line)| {
        if is_unchanged(index) { Some(index) } else { indexes_by_line.get_mut(line)?.pop_front() }
    };
    let mut from_indexes: Vec<_> = to.iter().enumerate().map(find_equal_line).collect();

    let mut unpaired: Vec<usize> = indexes_by_line.into_values().flatten().collect();
    unpaired.sort_unstable();
    let mut indexes_by_sku: HashMap<&str, VecDeque<usize>> = HashMap::new();
    for index in unpaired {
        indexes_by_sku.entry(&from[index].sku).or_default().push_back(index);
    }
    for (from_index, line) in from_indexes.iter_mut().zip(to) {
        *from_index = from_index.or_else(|| indexes_by_sku.get_mut(line.sku.as_str())?.pop_front());
    }
    from_indexes
}
