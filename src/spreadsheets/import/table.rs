//! A file's header, and the cells below it in the columns that match a field.

use std::{borrow::Cow, mem};

use super::headers::{self, HEADER_BYTES_MAX};
use crate::{
    domain::{Currency, Error, Result, ValidationError},
    spreadsheets::field::Field,
};

/// Rows with a quantity of 0 count here, so this is above the limit on lines.
pub const ROWS_MAX: usize = 50_000;
pub const COLUMNS_MAX: usize = 1_000;
const TITLE_ROWS_MAX: usize = 100;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Cell<'a> {
    #[default]
    Empty,
    Text(Cow<'a, str>),
    /// With the number of digits that its format pads it to.
    Number(f64, usize),
    /// The error to report if a field reads this cell.
    Invalid(&'static str),
}

pub struct Column {
    pub field: Field,
    pub index: usize,
    header: String,
}

pub struct Row {
    /// As a spreadsheet shows it, from 1.
    pub number: usize,
    /// One for each of the table's columns.
    pub cells: Vec<Cell<'static>>,
    /// Its first text is a word such as `Total`.
    pub is_labelled_total: bool,
    /// The currency that it names, if that is not the draft's.
    pub other_currency: Option<Currency>,
}

#[derive(Default)]
pub struct Table {
    title_row_count: usize,
    /// The index of a column that says which currency each row is in.
    currency_column: Option<usize>,
    /// In the order of the fields, so the SKU is first. Empty until the header is found.
    pub columns: Vec<Column>,
    pub ignored_columns: Vec<String>,
    pub rows: Vec<Row>,
    pub errors: Vec<ValidationError>,
    /// Whether `1.200` has a decimal point by default, when no other number decides it.
    pub implies_decimal_point: bool,
}

impl Cell<'_> {
    pub fn text(&self) -> &str {
        if let Self::Text(text) = self { text.trim() } else { "" }
    }

    pub fn is_blank(&self) -> bool {
        matches!(self, Self::Empty | Self::Text(_)) && self.text().is_empty()
    }

    fn into_owned(self) -> Cell<'static> {
        match self {
            Self::Empty => Cell::Empty,
            Self::Text(text) => Cell::Text(text.into_owned().into()),
            Self::Number(number, digits) => Cell::Number(number, digits),
            Self::Invalid(cause) => Cell::Invalid(cause),
        }
    }
}

impl Table {
    pub fn has_header(&self) -> bool {
        !self.columns.is_empty()
    }

    /// Whether more than `TITLE_ROWS_MAX` rows were read without finding a header.
    pub fn has_exceeded_header_search(&self) -> bool {
        self.title_row_count > TITLE_ROWS_MAX
    }

    /// Adds the row with the number `row`. `currency` is the draft's.
    pub fn push(&mut self, row: usize, cells: &mut [Cell<'_>], currency: Currency) -> Result<()> {
        let Some(first) = cells.iter().find(|cell| !cell.is_blank()) else { return Ok(()) };
        if !self.has_header() {
            return self.match_header(row, cells, currency);
        }
        if self.rows.len() == ROWS_MAX {
            return Err(Error::invalid("", format!("must have at most {ROWS_MAX} rows")));
        }
        let is_labelled_total = is_total_label(first.text());
        let currency_cell = self.currency_column.and_then(|index| cells.get(index));
        let row_currency = currency_cell.and_then(|cell| cell.text().to_uppercase().parse().ok());
        let other_currency = row_currency.filter(|row_currency| *row_currency != currency);
        let take_cell = |column: &Column| cells.get_mut(column.index).map_or_default(mem::take);
        let cells = self.columns.iter().map(take_cell).map(Cell::into_owned);
        let row = Row { number: row, cells: cells.collect(), is_labelled_total, other_currency };
        let repeats_header =
            self.columns.iter().zip(&row.cells).all(|(column, cell)| cell.text() == column.header);
        self.rows.extend((!repeats_header).then_some(row));
        Ok(())
    }

    fn match_header(&mut self, row: usize, cells: &[Cell<'_>], currency: Currency) -> Result<()> {
        let headers: Vec<_> = cells.iter().map(Cell::text).collect();
        let matches = headers::match_fields(&headers, currency);
        let has_field = |expected| matches.iter().any(|(field, _)| *field == expected);
        if !has_field(Field::Sku) || !has_field(Field::Quantity) {
            self.title_row_count += 1;
            return Ok(());
        }
        self.currency_column = headers::find_currency(&headers, currency);
        let mut errors = Vec::new();
        for (field, indexes) in matches {
            let build_column =
                |index: usize| Column { field, index, header: headers[index].into() };
            let mut columns = indexes.into_iter().map(build_column);
            let Some(first) = columns.next() else { continue };
            let cause = format!("holds the {}, as {first} does; remove one", field.name());
            errors.extend(columns.map(|duplicate| duplicate.build_error(row, &cause)));
            self.columns.push(first);
        }
        let is_ignored = |index: &usize| self.columns.iter().all(|column| column.index != *index);
        let ignored = (0..headers.len()).filter(is_ignored).map(|index| headers[index]);
        self.ignored_columns =
            ignored.filter(|header| !header.is_empty()).map(truncate_text).collect();
        if errors.is_empty() { Ok(()) } else { Err(Error::from_validation_errors(errors)) }
    }
}

impl Column {
    pub fn build_error(&self, row: usize, cause: &str) -> ValidationError {
        ValidationError {
            pointer: format!("/rows/{row}/{}", self.field.name()),
            detail: format!("row {row}, {self}, {cause}"),
        }
    }
}

impl std::fmt::Display for Column {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let index = u16::try_from(self.index).unwrap_or_default();
        let letters = rust_xlsxwriter::utility::column_number_to_name(index);
        write!(formatter, "column {letters} ({})", self.header)
    }
}

pub fn build_row_error(row: usize, cause: &str) -> ValidationError {
    ValidationError { pointer: format!("/rows/{row}"), detail: format!("row {row} {cause}") }
}

pub fn build_no_header_error() -> Error {
    let cause = format!(
        "must have a header row, among its first {TITLE_ROWS_MAX} rows, that names both a `sku` \
         and a `quantity` column"
    );
    Error::invalid("", cause)
}

/// Truncates user-supplied text for quoting in a message.
pub fn truncate_text(text: &str) -> String {
    text[..text.floor_char_boundary(HEADER_BYTES_MAX)].to_owned()
}

pub fn is_total_label(text: &str) -> bool {
    let labels = ["total", "totals", "subtotal", "sub-total", "grand total", "order total", "sum"];
    let word = text.split(" (").next().unwrap_or(text).trim_end_matches(':');
    labels.iter().any(|label| word.eq_ignore_ascii_case(label))
}
