//! Imports a file's rows as a draft's new lines.
//!
//! `csv` or `xlsx` fills a `table`, `rows` reads its cells, and this file merges the result with
//! the draft. A cell that has more than one interpretation is a validation error.

mod cells;
mod csv;
mod headers;
mod number_format;
mod package;
mod rows;
mod table;
mod xlsx;

use self::table::{Column, Table};
use super::{
    XLSX_MEDIA_TYPE,
    field::{Field, Value},
};
use crate::{
    domain::{
        Content, Error, LINES_MAX, Line, Number, Result, ValidatedContent, ValidationError,
        pair_lines,
    },
    input,
};

const ERRORS_MAX: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    Csv,
    Xlsx,
}

impl FileKind {
    /// Detects the signature of zip, or of the OLE container of xls and encrypted workbooks.
    pub fn detect(bytes: &[u8]) -> Self {
        let is_workbook =
            bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xd0\xcf\x11\xe0");
        if is_workbook { Self::Xlsx } else { Self::Csv }
    }

    /// `None` if the media type is not a spreadsheet's.
    pub fn from_media_type(media_type: &str, bytes: &[u8]) -> Option<Self> {
        match media_type.to_ascii_lowercase().as_str() {
            XLSX_MEDIA_TYPE => Some(Self::Xlsx),
            // Windows sends CSV files with Excel's media type.
            "text/csv"
            | "application/csv"
            | "text/tab-separated-values"
            | "application/vnd.ms-excel"
            | "application/octet-stream" => Some(Self::detect(bytes)),
            _ => None,
        }
    }
}

#[derive(Debug)]
pub struct Imported {
    pub content: Content,
    pub validated: ValidatedContent,
    /// The headers that name no field.
    pub ignored_columns: Vec<String>,
}

/// Returns `base` with the file's rows as its lines, or every error with its row and column.
pub fn import(base: &Content, kind: FileKind, bytes: &[u8]) -> Result<Imported> {
    let mut table = match kind {
        FileKind::Csv => csv::read_table(bytes, base.currency)?,
        FileKind::Xlsx => xlsx::read_table(bytes, base.currency)?,
    };
    let mut errors = std::mem::take(&mut table.errors);
    let (row_numbers, rows) = rows::read_lines(&table, base, &mut errors);
    table.rows = Vec::new();

    let merged = row_numbers.into_iter().zip(merge_lines(&base.lines, rows, &table.columns));
    // A line with no SKU already has an error.
    let is_kept = |line: &Line| line.quantity != Number::ZERO && !line.sku.is_empty();
    let (row_numbers, lines): (Vec<_>, Vec<_>) = merged.filter(|(_, line)| is_kept(line)).unzip();
    if lines.len() > LINES_MAX || (lines.is_empty() && errors.is_empty()) {
        let cause = format!("must have 1 to {LINES_MAX} rows with a quantity, not {}", lines.len());
        return Err(Error::invalid("/lines", cause));
    }
    let content = Content { lines, ..base.clone() };
    match input::validate_content(&content) {
        Ok(validated) if errors.is_empty() => {
            return Ok(Imported { content, validated, ignored_columns: table.ignored_columns });
        }
        Ok(_) => {}
        Err(error) if error.details.errors.is_empty() => return Err(error),
        Err(error) => {
            let locate = |error| locate_error(&error, &row_numbers, &table).unwrap_or(error);
            errors.extend(error.details.errors.into_iter().map(locate));
        }
    }
    errors.sort_by_cached_key(|error| error.pointer.split('/').nth(2)?.parse::<usize>().ok());
    errors.truncate(ERRORS_MAX);
    Err(Error::from_validation_errors(errors))
}

/// Matches each row to a `base` line with its SKU, if any, and updates only the changed fields.
fn merge_lines(base: &[Line], rows: Vec<Line>, columns: &[Column]) -> Vec<Line> {
    let exported: Vec<_> = base.iter().map(|line| round_trip_line(line, columns)).collect();
    let base_indexes = pair_lines(&exported, &rows);
    let merge_line = |(row, base_index): (Line, Option<usize>)| {
        let Some(base_index) = base_index else { return row };
        let mut line = base[base_index].clone();
        for field in columns.iter().map(|column| column.field) {
            let old = field.get(&exported[base_index]);
            let new = field.get(&row);
            let is_coerced = field.is_code()
                && matches!((old, new), (Some(Value::Text(old)), Some(Value::Text(new)))
                    if cells::coerce_to_number(old).as_deref() == Some(new));
            if old != new && !is_coerced {
                field.set(&mut line, new);
            }
        }
        line
    };
    rows.into_iter().zip(base_indexes).map(merge_line).collect()
}

/// The result of exporting `line` with `columns` and importing it unmodified.
fn round_trip_line(line: &Line, columns: &[Column]) -> Line {
    let mut result = Line::default();
    for field in columns.iter().map(|column| column.field) {
        match field.get(line) {
            Some(Value::Text(text)) if field != Field::Sku => {
                let text = cells::normalize_text(text);
                field.set(&mut result, (!text.is_empty()).then_some(Value::Text(&text)));
            }
            value => field.set(&mut result, value),
        }
    }
    result
}

/// Maps an error at a pointer such as `/lines/3/quantity` to its source cell.
fn locate_error(
    error: &ValidationError,
    row_numbers: &[usize],
    table: &Table,
) -> Option<ValidationError> {
    let (index, name) = error.pointer.strip_prefix("/lines/")?.split_once('/')?;
    let column = table.columns.iter().find(|column| column.field.name() == name)?;
    Some(column.build_error(*row_numbers.get(index.parse::<usize>().ok()?)?, &error.detail))
}
