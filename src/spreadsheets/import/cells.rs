//! Converts one cell to a field's value.

use std::borrow::Cow;

use super::{number_format::NumberFormat, table::Cell};
use crate::domain::Number;

pub const DIGITS_LOST: &str = "has lost digits, since a spreadsheet took it for a number; \
                               format the column as text and enter it again";

pub fn read_number(cell: &Cell<'_>, format: &NumberFormat) -> Result<Option<Number>, String> {
    let decimal = match cell {
        Cell::Invalid(cause) => return Err((*cause).to_owned()),
        Cell::Number(number, _) => round_digits(*number).to_string(),
        _ if cell.is_blank() => return Ok(None),
        _ => format.to_plain_decimal(cell.text())?,
    };
    decimal.parse::<Number>().map(Some).map_err(|error| error.to_string())
}

/// The result is not trimmed.
pub fn read_text<'a>(cell: &'a Cell<'_>) -> Result<Cow<'a, str>, String> {
    match cell {
        Cell::Empty => Ok("".into()),
        Cell::Text(text) => Ok(Cow::Borrowed(text)),
        Cell::Number(number, _) if number.abs() >= 1e15 => Err(DIGITS_LOST.to_owned()),
        Cell::Number(number, width) => Ok(format!("{:0width$}", round_digits(*number)).into()),
        Cell::Invalid(cause) => Err((*cause).to_owned()),
    }
}

/// Rounds to the 15 digits that a spreadsheet displays. The rest are floating-point error.
fn round_digits(number: f64) -> f64 {
    format!("{number:.14e}").parse().unwrap_or(number)
}

/// Trims `text` and converts its line endings to LF, since spreadsheets alter both.
pub fn normalize_text(text: &str) -> Cow<'_, str> {
    let text = text.trim();
    if text.contains('\r') {
        text.replace("\r\n", "\n").replace('\r', "\n").into()
    } else {
        text.into()
    }
}

/// Matches text such as `5.01235E+12`: a barcode that a spreadsheet has coerced to a number.
pub fn is_scientific(text: &str) -> bool {
    text.split_once("E+").or_else(|| text.split_once("e+")).is_some_and(|(digits, exponent)| {
        digits.replace(',', ".").parse::<f64>().is_ok() && exponent.parse::<u8>().is_ok()
    })
}

/// The text of `code` after a spreadsheet coerces it to a number, or `None` if it is unchanged:
/// `17` for `0017`, `12.5` for `12.500`.
pub fn coerce_to_number(code: &str) -> Option<String> {
    let number = code.trim().parse::<f64>().ok().filter(|number| number.abs() < 1e15)?;
    Some(number.to_string()).filter(|coerced| coerced != code.trim())
}
