//! Exact decimals: up to 6 places, below 10^11.

use std::{
    fmt::{self, NumBuffer},
    str::FromStr,
};

use arrayvec::ArrayString;
use serde::{Serialize, Serializer};
use serde_with::DeserializeFromStr;

pub const DECIMAL_PLACES: u32 = 6;
const MILLIONTHS_LIMIT: i64 = 10_i64.pow(11 + DECIMAL_PLACES);
/// The value in millionths of each digit position, from the least significant.
const POWERS_OF_TEN: [i64; MILLIONTHS_LIMIT.ilog10() as usize] = {
    let mut values = [1; _];
    let mut index = 1;
    while index < values.len() {
        values[index] = values[index - 1] * 10;
        index += 1;
    }
    values
};

/// A quantity or a cost, held in millionths, so `2.5` and `2.50` are one value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, DeserializeFromStr)]
pub struct Number(i64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseNumberError {
    #[error("must be a decimal number such as 12 or 4.75")]
    Malformed,
    #[error("must have at most 6 decimal places; it is never rounded for you")]
    TooPrecise,
    #[error("must be below 100000000000")]
    TooLarge,
}

impl Number {
    pub const ZERO: Self = Self(0);

    pub fn from_millionths(millionths: i64) -> Option<Self> {
        (millionths.unsigned_abs() < MILLIONTHS_LIMIT.unsigned_abs()).then_some(Self(millionths))
    }

    pub fn millionths(self) -> i64 {
        self.0
    }

    /// Calls `consume` with the shortest text, which has no trailing zeros.
    fn with_text<T>(self, consume: impl FnOnce(&str) -> T) -> T {
        const ONE: u64 = 10_u64.pow(DECIMAL_PLACES);
        let magnitude = self.0.unsigned_abs();
        let mut digits = NumBuffer::new();
        let mut text = ArrayString::<24>::new();
        if self.0 < 0 {
            text.push('-');
        }
        text.push_str((magnitude / ONE).format_into(&mut digits));
        if !magnitude.is_multiple_of(ONE) {
            text.push('.');
            // The added 1 keeps the zeros that follow the point.
            text.push_str(
                (ONE + magnitude % ONE).format_into(&mut digits)[1..].trim_end_matches('0'),
            );
        }
        consume(&text)
    }
}

impl FromStr for Number {
    type Err = ParseNumberError;

    /// Not `rust_decimal`, which accepts `1_0` and rounds long mantissas before an exponent.
    fn from_str(text: &str) -> Result<Self, ParseNumberError> {
        let (is_negative, unsigned) = match text.as_bytes() {
            [b'-', rest @ ..] => (true, rest),
            [b'+', rest @ ..] | rest => (false, rest),
        };
        let (whole, rest) = split_digits(unsigned);
        let (fraction, rest) = rest.strip_prefix(b".").map_or((&[][..], rest), split_digits);
        let exponent = match rest {
            _ if whole.is_empty() && fraction.is_empty() => None,
            [] => Some(0),
            [b'e' | b'E', exponent @ ..] => {
                str::from_utf8(exponent).ok().and_then(|text| text.parse::<i32>().ok())
            }
            _ => None,
        };
        let exponent = exponent.ok_or(ParseNumberError::Malformed)?;

        // `power` is the power of ten of the current digit, in millionths.
        let whole_length = i64::try_from(whole.len()).map_err(|_| ParseNumberError::TooLarge)?;
        let mut power = whole_length + i64::from(exponent) + i64::from(DECIMAL_PLACES);
        let mut millionths = 0;
        for digit in whole.iter().chain(fraction).map(|byte| i64::from(byte - b'0')) {
            power -= 1;
            if digit != 0 {
                let power = usize::try_from(power).map_err(|_| ParseNumberError::TooPrecise)?;
                millionths += digit * POWERS_OF_TEN.get(power).ok_or(ParseNumberError::TooLarge)?;
            }
        }
        Ok(Self(if is_negative { -millionths } else { millionths }))
    }
}

fn split_digits(bytes: &[u8]) -> (&[u8], &[u8]) {
    bytes.split_at(bytes.iter().take_while(|byte| byte.is_ascii_digit()).count())
}

impl fmt::Display for Number {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.with_text(|text| formatter.pad(text))
    }
}

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.with_text(|text| serializer.serialize_str(text))
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use rust_decimal::Decimal;

    use super::{ParseNumberError::*, *};

    #[test]
    fn numbers_are_parsed_exactly_or_rejected() {
        let table = [
            ("2.50", Ok("2.5")),
            ("-3", Ok("-3")),
            ("-0", Ok("0")),
            ("007", Ok("7")),
            (".5", Ok("0.5")),
            ("1E+2", Ok("100")),
            ("15e-6", Ok("0.000015")),
            ("1.000000000000000000000000000000000", Ok("1")),
            ("99999999999.999999", Ok("99999999999.999999")),
            ("100000000000", Err(TooLarge)),
            ("1e2147483647", Err(TooLarge)),
            ("0.0000001", Err(TooPrecise)),
            ("1.00000000000000000000000000000001e0", Err(TooPrecise)),
            ("", Err(Malformed)),
            (".", Err(Malformed)),
            ("1_000", Err(Malformed)),
            ("1,5", Err(Malformed)),
            (" 1", Err(Malformed)),
            ("NaN", Err(Malformed)),
            ("1e", Err(Malformed)),
        ];
        for (text, expected) in table {
            let printed = text.parse::<Number>().map(|number| number.to_string());
            assert_eq!(printed, expected.map(str::to_owned), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn parsing_agrees_with_rust_decimal(text in r"-?[0-9]{1,11}(\.[0-9]{1,6})?") {
            let number: Number = text.parse().unwrap();
            let decimal = Decimal::new(number.millionths(), DECIMAL_PLACES);
            prop_assert_eq!(decimal, Decimal::from_str_exact(&text).unwrap());
            prop_assert_eq!(number.to_string().parse(), Ok(number));
        }
    }
}
