//! Parses localized numbers: `1,200.50`, `1.200,50`, `1 200,50`, `$4.75`, `(3)`.

use crate::domain::{Currency, ParseNumberError};

const OTHER_SEPARATORS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

/// One file's number format.
pub struct NumberFormat {
    /// `None` if the file's numbers use neither separator, or both.
    decimal_separator: Option<char>,
    /// The accepted prefixes and suffixes of a cost. The first is the currency code.
    currency_signs: [String; 4],
}

impl NumberFormat {
    /// Infers the decimal separator from the unambiguous `numbers`.
    pub fn infer<'a>(
        numbers: impl Iterator<Item = &'a str>,
        mut implies_decimal_point: bool,
        currency: Currency,
    ) -> Self {
        let code = currency.code();
        let symbol = currency.symbol();
        let currency_signs =
            [code.into(), format!("{}{symbol}", &code[..2]), format!("{symbol}."), symbol];
        let mut format = Self { decimal_separator: None, currency_signs };
        let mut has_point = false;
        let mut has_comma = false;
        for text in numbers.filter(|text| text.contains(['.', ','])) {
            match list_interpretations(format.split_sign(text).1) {
                [Some(_), None] => has_point = true,
                [None, Some(_)] => has_comma = true,
                // Where costs have three decimal places, `2,750` is as likely a cost as 2750 is.
                _ if currency.places() == 3 && text.contains(',') => implies_decimal_point = false,
                _ => {}
            }
        }
        format.decimal_separator = match (has_point, has_comma) {
            (true, false) => Some('.'),
            (false, true) => Some(','),
            (false, false) => implies_decimal_point.then_some('.'),
            (true, true) => None,
        };
        format
    }

    pub fn to_plain_decimal(&self, text: &str) -> Result<String, String> {
        let (sign, digits) = self.split_sign(text);
        let plain = match (list_interpretations(digits), self.decimal_separator) {
            ([Some(point), Some(comma)], None) if point != comma => {
                let whole = digits.replace(['.', ','], "");
                return Err(format!(
                    "is ambiguous, since the file does not show whether its decimal separator is \
                     a point or a comma; write {whole}, or {digits}0 if you mean a fraction"
                ));
            }
            ([_, Some(plain)], Some(',')) | ([Some(plain), _] | [_, Some(plain)], _) => plain,
            ([None, None], _) if digits.contains(['$', '€', '£', '¥', '₹']) => {
                let code = &self.currency_signs[0];
                return Err(format!("must be a decimal number, with no currency but {code}"));
            }
            ([None, None], _) => return Err(ParseNumberError::Malformed.to_string()),
        };
        Ok(format!("{sign}{plain}"))
    }

    /// Returns the sign, and the digits with their separators.
    fn split_sign<'a>(&self, text: &'a str) -> (&'static str, &'a str) {
        let text = self.strip_currency(text);
        let without_minus = text.strip_prefix(['-', '−']).or_else(|| text.strip_suffix('-'));
        match without_minus.or_else(|| text.strip_circumfix('(', ')')) {
            Some(rest) => ("-", self.strip_currency(rest)),
            None => ("", text.trim_prefix('+')),
        }
    }

    fn strip_currency<'a>(&self, text: &'a str) -> &'a str {
        let [code, long, abbreviated, symbol] = &self.currency_signs;
        // In `$.50` the point is a decimal point; in `kr. 50` and `50 kr.` it is not.
        let without_prefix = [code, long, symbol].iter().find_map(|sign| text.strip_prefix(*sign));
        if let Some(rest) = without_prefix {
            return rest.trim_prefix(". ").trim();
        }
        let suffixes = [code, long, abbreviated, symbol];
        suffixes.iter().find_map(|sign| text.strip_suffix(*sign)).unwrap_or(text).trim()
    }
}

/// Normalizes `text` twice: with a point as the decimal separator, and with a comma.
fn list_interpretations(text: &str) -> [Option<String>; 2] {
    [normalize_number(text, '.', ','), normalize_number(text, ',', '.')]
}

fn normalize_number(text: &str, decimal_separator: char, group_separator: char) -> Option<String> {
    let (digits, exponent) = text.split_at(text.find(['e', 'E']).unwrap_or(text.len()));
    let (whole, fraction) = digits.split_once(decimal_separator).unwrap_or((digits, ""));
    let is_separator = |symbol| symbol == group_separator || OTHER_SEPARATORS.contains(&symbol);
    if let Some((first, rest)) = whole.split_once(is_separator) {
        // India groups in twos, except for the last three digits.
        let mut groups = rest.rsplit(is_separator).map(str::len);
        let is_grouped = groups.next() == Some(3) && groups.all(|length| matches!(length, 2 | 3));
        let has_valid_start = matches!(first.len(), 1..=3) && !first.starts_with('0');
        let is_consistent = !(whole.contains(group_separator) && whole.contains(OTHER_SEPARATORS));
        if !(is_grouped && has_valid_start && is_consistent && exponent.is_empty()) {
            return None;
        }
    }
    let whole = whole.replace(is_separator, "");
    let is_digits = whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
    is_digits.then(|| format!("{whole}.{fraction}{exponent}"))
}
