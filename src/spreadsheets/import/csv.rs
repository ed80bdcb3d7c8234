//! Reads CSV, with the first separator that yields a valid header.

use csv::{ReaderBuilder, StringRecord};

use super::table::{self, COLUMNS_MAX, Cell, Column, Table, build_row_error};
use crate::{
    domain::{Currency, Error, Result},
    spreadsheets::formula_escape::{is_digits, unescape_formula},
};

pub fn read_table(bytes: &[u8], currency: Currency) -> Result<Table> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed || text.contains('\0') {
        let line = text.split(['\u{fffd}', '\0']).next().unwrap_or_default().split('\n').count();
        let hint = "save the file as `CSV UTF-8` or as xlsx";
        return Err(Error::invalid("", format!("line {line} is not text in UTF-8; {hint}")));
    }
    for separator in *b",;\t|" {
        let table = parse_table(&text, separator, currency)?;
        if table.has_header() {
            return Ok(table);
        }
    }
    Err(table::build_no_header_error())
}

fn parse_table(text: &str, separator: u8, currency: Currency) -> Result<Table> {
    let mut table = Table::default();
    table.implies_decimal_point = separator == b',';
    let mut builder = ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true);
    let mut reader = builder.from_reader(text.as_bytes());
    let mut record = StringRecord::new();
    let mut row = 0;
    let mut header_width = 0;
    let mut is_spaced = false;
    while !table.has_exceeded_header_search() {
        let start = usize::try_from(reader.position().byte()).map_err(Error::internal)?;
        if !reader.read_record(&mut record).map_err(Error::internal)? {
            break;
        }
        let end = usize::try_from(reader.position().byte()).map_err(Error::internal)?;
        let source = text.get(start..end).unwrap_or_default();
        // The reader skips empty lines, which a spreadsheet counts as rows.
        let skipped_bytes = source.len() - source.trim_start_matches(['\r', '\n']).len();
        let starts_line =
            |index: &usize| text.as_bytes().get(index.wrapping_sub(1)..=*index) != Some(b"\r\n");
        row += 1 + (start..start + skipped_bytes).filter(starts_line).count();

        if !table.has_header() {
            header_width = record.len().min(COLUMNS_MAX);
            is_spaced = record.iter().skip(1).any(|text| text.starts_with(' '));
        } else if let Some(cause) = find_row_error(&table, &record, source, header_width) {
            table.errors.push(build_row_error(row, cause));
            if table.errors.len() == table::ROWS_MAX {
                break;
            }
            continue;
        }
        let cells = record.iter().take(COLUMNS_MAX).map(|text| parse_cell(text, is_spaced));
        table.push(row, &mut cells.collect::<Vec<_>>(), currency)?;
    }
    Ok(table)
}

/// The csv crate treats a quote after a space as text, so this unquotes it if `is_spaced`.
fn parse_cell(text: &str, is_spaced: bool) -> Cell<'_> {
    let quoted = text.trim().strip_circumfix('"', '"');
    Cell::Text(match quoted.filter(|_| is_spaced && text.starts_with(' ')) {
        Some(inner) => inner.replace("\"\"", "\"").into(),
        None => unescape_formula(text).into(),
    })
}

/// Detects extra cells and unclosed quotes, which would silently shift columns or drop rows.
fn find_row_error(
    table: &Table,
    record: &StringRecord,
    source: &str,
    header_width: usize,
) -> Option<&'static str> {
    // Empty cells beyond the header are harmless, unless an unquoted `4,75` may have been split.
    let may_be_split = |column: &Column| {
        let head = record.get(column.index).unwrap_or_default();
        let tail = record.get(column.index + 1).unwrap_or_default();
        let group = tail.split_once('.').map(|(group, _)| group).filter(|group| group.len() == 3);
        !column.field.is_text()
            && table.implies_decimal_point
            && head.ends_with(|last: char| last.is_ascii_digit())
            && is_digits(group.unwrap_or(tail))
    };
    if record.iter().skip(header_width).any(|text| !text.trim().is_empty())
        || (record.len() > header_width && table.columns.iter().any(may_be_split))
    {
        return Some(
            "has more cells than the header; put quotes around a value that holds the separator",
        );
    }
    let mut rest = source;
    for text in record.iter().filter(|text| text.contains(['\r', '\n'])) {
        match rest.split_once(&format!("\"{}\"", text.replace('"', "\"\""))) {
            Some((_, after)) => rest = after,
            None => return Some("opens a quote that it does not close"),
        }
    }
    None
}
