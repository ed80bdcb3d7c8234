//! Display formats for numbers, dates and enums. No amount is rounded here.

use chrono::NaiveDate;
use rust_decimal::Decimal;

use crate::domain::{
    Amount, Currency, DeliveryState, Line, Number, RevisionNumber, Status, Time, flags::FlagCode,
};

pub trait FormatForDisplay {
    fn display(&self) -> String;

    /// For example `1 line` or `1,200 lines`.
    fn display_count(&self, noun: &str) -> String {
        let count = self.display();
        format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
    }
}

macro_rules! impl_for_numbers {
    ($($name:ty),*) => {$(
        impl FormatForDisplay for $name {
            fn display(&self) -> String {
                group_thousands(self.to_string())
            }
        }
    )*};
}
impl_for_numbers!(Amount, Decimal, Number, RevisionNumber, i64, usize);

/// A date is formatted only on the server, so that no time zone conversion applies to it.
impl FormatForDisplay for NaiveDate {
    fn display(&self) -> String {
        self.format("%-d %b %Y").to_string()
    }
}

/// `pages.js` converts this to the browser's time zone.
impl FormatForDisplay for Time {
    fn display(&self) -> String {
        self.format("%-d %b %Y, %H:%M UTC").to_string()
    }
}

impl<T: FormatForDisplay> FormatForDisplay for Option<T> {
    fn display(&self) -> String {
        self.as_ref().map_or_else(|| "–".to_owned(), T::display)
    }
}

impl FormatForDisplay for Status {
    fn display(&self) -> String {
        String::from(match self {
            Self::Submitted => "To review",
            Self::Open => "With agents",
            Self::Approved => "Approved",
            Self::Declined => "Declined",
            Self::Cancelled => "Cancelled",
            Self::Deleted => "Deleted",
        })
    }
}

impl FormatForDisplay for FlagCode {
    fn display(&self) -> String {
        String::from(match self {
            Self::Overlap => "On another order",
            Self::RevertsMerchantEdit => "Edit undone",
            Self::Unpriced => "No cost",
            Self::CostJump => "Cost jump",
            Self::QuantityJump => "Quantity jump",
            Self::BelowMinimum => "Below minimum",
            Self::NotPackMultiple => "Broken pack",
            Self::RepeatedSku => "Repeated SKU",
            Self::Overdue => "Overdue",
            Self::Stuck => "Stuck",
        })
    }
}

impl FormatForDisplay for DeliveryState {
    fn display(&self) -> String {
        String::from(match self {
            Self::Pending => "Waiting",
            Self::Sending => "Sending",
            Self::Done => "Delivered",
            Self::Failed => "Given up",
            Self::Dropped => "Webhook removed",
        })
    }
}

/// Returns the unit cost of `line` with at least the decimal places of `currency`.
pub fn pad_unit_cost(line: &Line, currency: Currency) -> Option<Amount> {
    Some(Amount::for_line(Number::from_millionths(1_000_000)?, line.unit_cost?, currency))
}

pub fn compute_line_amount(line: &Line, currency: Currency) -> Option<Amount> {
    Some(Amount::for_line(line.quantity, line.unit_cost?, currency))
}

fn group_thousands(mut decimal: String) -> String {
    let first_digit_index = usize::from(decimal.starts_with('-'));
    let mut index = decimal.find('.').unwrap_or(decimal.len());
    while index > first_digit_index + 3 {
        index -= 3;
        decimal.insert(index, ',');
    }
    decimal
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_integer_part_is_grouped() {
        let cases = [("999", "999"), ("-100", "-100"), ("-1234567.12345", "-1,234,567.12345")];
        for (decimal, expected) in cases {
            assert_eq!(super::group_thousands(decimal.to_owned()), expected);
        }
    }
}
