//! Currencies and totals.

use std::{fmt, str::FromStr};

use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::{DECIMAL_PLACES, Number};

/// An ISO 4217 currency that has a defined number of decimal places.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, SerializeDisplay, DeserializeFromStr)]
pub struct Currency(iso_currency::Currency);

impl Currency {
    pub fn code(self) -> &'static str {
        self.0.code()
    }

    pub fn symbol(self) -> String {
        self.0.symbol().symbol
    }

    pub fn places(self) -> u32 {
        self.0.exponent().map_or(0, u32::from)
    }
}

impl FromStr for Currency {
    type Err = &'static str;

    fn from_str(code: &str) -> Result<Self, Self::Err> {
        iso_currency::Currency::from_code(code)
            .filter(|currency| currency.exponent().is_some())
            .map(Self)
            .ok_or("must be an ISO 4217 currency code in capitals, such as USD")
    }
}

impl fmt::Display for Currency {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.code())
    }
}

/// An exact amount that is printed with all its decimal places. The largest total has 30 digits,
/// which is more than `rust_decimal` holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, SerializeDisplay, DeserializeFromStr)]
pub struct Amount {
    /// The amount times 10 to the power of `places`.
    pub minor_units: i128,
    pub places: u32,
}

/// The decimal places of a quantity times a cost.
const PRODUCT_PLACES: u32 = 2 * DECIMAL_PLACES;

impl Amount {
    /// Sums quantity x cost exactly, then rounds once, half away from zero.
    pub fn compute_total(
        lines: impl Iterator<Item = (Number, Number)>,
        currency: Currency,
    ) -> Self {
        let exact: i128 = lines.map(|(quantity, cost)| multiply(quantity, cost)).sum();
        let divisor = 10_i128.pow(PRODUCT_PLACES - currency.places());
        let minor_units = (exact + exact.signum() * divisor / 2) / divisor;
        Self { minor_units, places: currency.places() }
    }

    /// One line's amount, never rounded, so that the lines shown add up to the total.
    pub fn for_line(quantity: Number, cost: Number, currency: Currency) -> Self {
        let mut amount = Self { minor_units: multiply(quantity, cost), places: PRODUCT_PLACES };
        while amount.places > currency.places() && amount.minor_units % 10 == 0 {
            amount = Self { minor_units: amount.minor_units / 10, places: amount.places - 1 };
        }
        amount
    }

    /// Both amounts must be in the same currency.
    pub fn plus(self, other: Self) -> Self {
        let places = self.places.max(other.places);
        let rescale = |amount: Self| amount.minor_units * 10_i128.pow(places - amount.places);
        Self { minor_units: rescale(self) + rescale(other), places }
    }

    pub fn minus(self, other: Self) -> Self {
        self.plus(Self { minor_units: -other.minor_units, ..other })
    }
}

fn multiply(quantity: Number, cost: Number) -> i128 {
    i128::from(quantity.millionths()) * i128::from(cost.millionths())
}

impl fmt::Display for Amount {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.minor_units < 0 { "-" } else { "" };
        let magnitude = self.minor_units.unsigned_abs();
        let whole = magnitude / 10_u128.pow(self.places);
        let fraction = magnitude % 10_u128.pow(self.places);
        match self.places as usize {
            0 => write!(formatter, "{sign}{whole}"),
            places => write!(formatter, "{sign}{whole}.{fraction:0places$}"),
        }
    }
}

impl FromStr for Amount {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        match ([whole, fraction].concat().parse(), u32::try_from(fraction.len())) {
            (Ok(minor_units), Ok(places @ ..=PRODUCT_PLACES)) => Ok(Self { minor_units, places }),
            _ => Err("must be an amount such as 12.50"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn total_is_rounded_once_to_currency_precision() {
        let largest = "99999999999.999999";
        let table = [
            (3, "1", "0.335", "USD", "1.01"),
            (1, "3", "411.5", "JPY", "1235"),
            (1, "3", "0.9185", "JOD", "2.756"),
            (1, "1", "0.125", "USD", "0.13"),
            (0, "1", "1", "EUR", "0.00"),
            (10_000, largest, largest, "CLF", "99999999999999998000000000.0000"),
        ];
        for (count, quantity, cost, currency, expected) in table {
            let line = (quantity.parse().unwrap(), cost.parse().unwrap());
            let total =
                Amount::compute_total(std::iter::repeat_n(line, count), currency.parse().unwrap());
            assert_eq!(total.to_string(), expected);
            assert_eq!(expected.parse(), Ok(total));
        }
    }

    #[test]
    fn line_amount_is_not_rounded() {
        let amount = |quantity: &str, cost: &str| {
            let currency = "USD".parse().unwrap();
            Amount::for_line(quantity.parse().unwrap(), cost.parse().unwrap(), currency)
        };
        assert_eq!(amount("1", "0.335").to_string(), "0.335");
        assert_eq!(amount("4", "2.5").to_string(), "10.00");
        assert_eq!(amount("1", "0.25").minus(amount("1", "0.335")).to_string(), "-0.085");
    }
}
