//! A diff rendered as a paginated table.

use askama::Template;

use super::FormatForDisplay;
use crate::domain::{Diff, FieldChange, LINES_MAX, Line};

const ROWS_PER_PAGE: usize = 100;
const VALUE_CHARACTERS_MAX: usize = 4_000;
const NO_VALUE: &str = "–";

#[derive(Template)]
#[template(path = "diff_table.html")]
pub struct DiffTable {
    pub summary: String,
    pub rows: Vec<DiffRow>,
    /// 1-based.
    pub page: usize,
    /// The number of rows on later pages.
    pub remaining_count: usize,
    pub column_labels: [&'static str; 2],
}

pub struct DiffRow {
    subject: String,
    description: String,
    kind: &'static str,
    fields: Vec<FieldCells>,
}

/// A field's name, old value and new value.
type FieldCells = (String, String, String);

impl DiffTable {
    pub fn new(diff: &Diff, page: usize) -> Self {
        Self::with_page_size(diff, page, ROWS_PER_PAGE)
    }

    pub fn unpaginated(diff: &Diff) -> Self {
        Self::with_page_size(diff, 1, 2 * LINES_MAX)
    }

    fn with_page_size(diff: &Diff, page: usize, page_size: usize) -> Self {
        let order_fields = diff.fields.iter().map(|field| DiffRow {
            subject: "The order".to_owned(),
            description: String::new(),
            kind: "detail",
            fields: vec![format_field_change(field)],
        });
        let changed = diff.changed.iter().map(|change| {
            let fields = change.fields.iter().map(format_field_change).collect();
            DiffRow::new(&change.to, "changed", fields)
        });
        let added = diff.added.iter().map(|line| {
            DiffRow::new(line, "added", vec![("line".into(), NO_VALUE.into(), format_line(line))])
        });
        let removed = diff.removed.iter().map(|line| {
            DiffRow::new(line, "removed", vec![("line".into(), format_line(line), NO_VALUE.into())])
        });
        let count = diff.fields.len() + diff.changed.len() + diff.added.len() + diff.removed.len();
        // Removals precede the other lines, because the line table cannot show them.
        let rows = order_fields.chain(removed).chain(changed).chain(added);
        Self {
            summary: summarise_diff(diff),
            rows: rows.skip((page - 1) * page_size).take(page_size).collect(),
            page,
            remaining_count: count.saturating_sub(page * page_size),
            column_labels: ["Before", "After"],
        }
    }

    /// Whether the table is short and has a change that the line table cannot show.
    pub fn is_expanded_by_default(&self) -> bool {
        self.rows.len() <= 5 && self.rows.iter().any(|row| matches!(row.kind, "removed" | "detail"))
    }
}

impl DiffRow {
    fn new(line: &Line, kind: &'static str, fields: Vec<FieldCells>) -> Self {
        let description = line.description.clone().unwrap_or_default();
        Self { subject: line.sku.clone(), description, kind, fields }
    }
}

fn format_line(line: &Line) -> String {
    let cost = line.unit_cost.map_or_default(|cost| format!(" at {}", cost.display()));
    format!("{}{cost}", line.quantity.display())
}

fn format_field_change(change: &FieldChange) -> FieldCells {
    let format_value = |json: &str| {
        let text = match serde_json::from_str::<Option<String>>(json) {
            Ok(text) => text.unwrap_or_else(|| NO_VALUE.to_owned()),
            Err(_) => json.to_owned(),
        };
        match text.char_indices().nth(VALUE_CHARACTERS_MAX) {
            Some((end, _)) => format!("{}…", &text[..end]),
            None => text,
        }
    };
    (change.field.replace('_', " "), format_value(change.from.get()), format_value(change.to.get()))
}

fn summarise_diff(diff: &Diff) -> String {
    let counts = [
        (diff.changed.len(), "line", "changed"),
        (diff.added.len(), "line", "added"),
        (diff.removed.len(), "line", "removed"),
        (diff.fields.len(), "detail", "changed"),
    ];
    let counts = counts.into_iter().filter(|(count, ..)| *count > 0);
    let mut parts: Vec<_> =
        counts.map(|(count, noun, verb)| format!("{} {verb}", count.display_count(noun))).collect();
    if let Some(change) = diff.total_change.filter(|change| change.minor_units != 0) {
        let direction = if change.minor_units > 0 { "up" } else { "down" };
        parts.push(format!("total {direction} by {}", change.display().trim_start_matches('-')));
    }
    if parts.is_empty() { "No difference.".to_owned() } else { format!("{}.", parts.join(", ")) }
}
