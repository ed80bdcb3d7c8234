//! Converts a table's rows to lines, which have only the fields that the file has.

use std::collections::{HashMap, HashSet};

use super::{
    cells::{self, DIGITS_LOST, normalize_text},
    number_format::NumberFormat,
    table::{Cell, Row, Table, build_row_error, truncate_text},
};
use crate::{
    domain::{Content, Line, Number, ValidationError},
    spreadsheets::field::{Field, Value},
};

/// The draft's SKUs and other codes, indexed for matching against the file's.
struct DraftCodes<'a> {
    skus: HashSet<&'a str>,
    normalized_skus: HashMap<String, &'a str>,
    /// The SKUs that the file lacks, by their text after a spreadsheet coerces them to numbers.
    coerced_skus: HashMap<String, &'a str>,
    /// The draft's codes that look like scientific notation, and so are valid in the file.
    scientific: HashSet<&'a str>,
}

/// Returns the row numbers and their lines. An invalid cell leaves its field empty.
pub fn read_lines(
    table: &Table,
    base: &Content,
    errors: &mut Vec<ValidationError>,
) -> (Vec<usize>, Vec<Line>) {
    let codes = DraftCodes::new(base, table);
    let line_rows = table.rows.iter().filter(|row| is_line(table, row, &codes));
    let cells = line_rows.flat_map(|row| table.columns.iter().zip(&row.cells));
    let numbers = cells.filter(|(column, _)| !column.field.is_text()).map(|(_, cell)| cell.text());
    let format = NumberFormat::infer(numbers, table.implies_decimal_point, base.currency);

    let has_costs = table.columns.iter().any(|column| column.field == Field::UnitCost);
    let mut lines = (Vec::new(), Vec::with_capacity(table.rows.len()));
    // In millionths: the quantities of all lines so far, and of those since the last total row.
    let mut total = 0;
    let mut subtotal = 0;
    for row in &table.rows {
        let capacity = super::ERRORS_MAX.saturating_sub(errors.len());
        if !is_line(table, row, &codes) {
            errors.extend(
                check_total(table, row, &format, [total, subtotal]).filter(|_| capacity > 0),
            );
            subtotal = if row.is_labelled_total { 0 } else { subtotal };
            continue;
        }
        if let Some(other) = row.other_currency.filter(|_| has_costs && capacity > 0) {
            let cause =
                format!("is in {other}, but the draft is in {}; convert its cost", base.currency);
            errors.push(build_row_error(row.number, &cause));
        }
        let mut line = Line::default();
        let mut cell_errors = Vec::new();
        for (column, cell) in table.columns.iter().zip(&row.cells) {
            if let Err(cause) = read_cell(&mut line, column.field, cell, &format, &codes) {
                cell_errors.push((column, prefix_cell_value(cell, &cause)));
            }
        }
        // A row with a quantity of 0 is dropped, so the errors in its other cells are ignored.
        let has_quantity = cell_errors.iter().all(|(column, _)| column.field != Field::Quantity);
        if !has_quantity || line.quantity != Number::ZERO {
            let reported = cell_errors.iter().take(capacity);
            errors.extend(reported.map(|(column, cause)| column.build_error(row.number, cause)));
        }
        total += i128::from(line.quantity.millionths());
        subtotal += i128::from(line.quantity.millionths());
        lines.extend([(row.number, line)]);
    }
    lines
}

/// A row with a SKU such as `Sum` is ambiguous, unless its quantity is 0 or one of `sums`.
fn check_total(
    table: &Table,
    row: &Row,
    format: &NumberFormat,
    sums: [i128; 2],
) -> Option<ValidationError> {
    let quantity = cells::read_number(find_quantity(table, row)?, format).ok()??;
    let is_sum = quantity == Number::ZERO || sums.contains(&i128::from(quantity.millionths()));
    let cause =
        "looks like a total, but its quantity is not the sum of those above; remove the row";
    (!is_sum && !row.cells[0].is_blank()).then(|| build_row_error(row.number, cause))
}

/// False for headings, notes and totals.
fn is_line(table: &Table, row: &Row, codes: &DraftCodes<'_>) -> bool {
    let sku = &row.cells[0];
    let is_total = row.is_labelled_total
        && !codes.normalized_skus.contains_key(sku.text())
        && (sku.is_blank() || super::table::is_total_label(sku.text()));
    let has_quantity = find_quantity(table, row).is_some_and(|cell| !cell.is_blank());
    !is_total && (has_quantity || !sku.is_blank())
}

fn find_quantity<'a>(table: &Table, row: &'a Row) -> Option<&'a Cell<'a>> {
    row.cells.get(table.columns.iter().position(|column| column.field == Field::Quantity)?)
}

fn read_cell(
    line: &mut Line,
    field: Field,
    cell: &Cell<'_>,
    format: &NumberFormat,
    codes: &DraftCodes<'_>,
) -> Result<(), String> {
    if !field.is_text() {
        let number = cells::read_number(cell, format)?;
        if number.is_some_and(|number| !field.can_store(number)) {
            return Err("must be a whole number".to_owned());
        }
        if field == Field::Quantity && number.is_none() {
            let sku = truncate_text(&line.sku);
            return Err(format!("is empty beside `{sku}`; enter a quantity, or 0 to drop the row"));
        }
        field.set(line, number.map(Value::Number));
        return Ok(());
    }
    let text = cells::read_text(cell)?;
    let normalized = normalize_text(&text);
    let is_scientific = field.is_code() && cells::is_scientific(&normalized);
    if is_scientific && !codes.scientific.contains(&*normalized) {
        return Err(DIGITS_LOST.to_owned());
    }
    let text = if field == Field::Sku { codes.match_sku(&text, &normalized)? } else { &normalized };
    field.set(line, (!text.is_empty()).then_some(Value::Text(text)));
    Ok(())
}

fn prefix_cell_value(cell: &Cell<'_>, cause: &str) -> String {
    match cell {
        Cell::Number(number, _) => format!("{} {cause}", truncate_text(&number.to_string())),
        _ if cell.text().is_empty() => cause.to_owned(),
        _ => format!("`{}` {cause}", truncate_text(cell.text())),
    }
}

impl<'a> DraftCodes<'a> {
    fn new(base: &'a Content, table: &Table) -> Self {
        let list_skus = || base.lines.iter().map(|line| line.sku.as_str());
        let in_file: HashSet<_> = table.rows.iter().map(|row| row.cells[0].text()).collect();
        let missing = list_skus().filter(|sku| !in_file.contains(sku.trim()));
        let others = base.lines.iter().flat_map(|line| [&line.supplier_sku, &line.barcode]);
        let all = list_skus().chain(others.flatten().map(String::as_str)).map(str::trim);
        let pair_with_normalized = |sku| (normalize_text(sku).into_owned(), sku);
        let pair_with_coerced = |sku| Some((cells::coerce_to_number(sku)?, sku));
        Self {
            skus: list_skus().collect(),
            normalized_skus: list_skus().map(pair_with_normalized).collect(),
            coerced_skus: missing.filter_map(pair_with_coerced).collect(),
            scientific: all.filter(|code| cells::is_scientific(code)).collect(),
        }
    }

    fn match_sku<'t>(&'t self, text: &str, normalized: &'t str) -> Result<&'t str, String> {
        if let Some(known) = self.skus.get(text).or_else(|| self.normalized_skus.get(normalized)) {
            return Ok(known);
        }
        match self.coerced_skus.get(normalized) {
            Some(sku) => Err(format!(
                "looks like the draft's SKU `{sku}` after a spreadsheet took it for a number; \
                 enter that as text or, to replace it, give it a row with a quantity of 0"
            )),
            None if normalized.is_empty() => Err("is empty, but the row has a quantity".to_owned()),
            None => Ok(normalized),
        }
    }
}
