//! Parsers for single values. An error completes the sentence "This field ...".

use std::{borrow::Cow, fmt::Display, ops::RangeInclusive, str::FromStr};

use chrono::{DateTime, Datelike, NaiveDate, NaiveTime};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Raw;
use crate::domain::{Number, Time, schema::NAME_CHARACTERS_MAX};

pub type Parsed<T> = Result<T, String>;

const METADATA_BYTES_MAX: usize = 1 << 20;
const METADATA_DEPTH_MAX: usize = 32;
const METADATA_NUMBER_CHARACTERS_MAX: usize = 1000;
const METADATA_EXPONENT_MAX: u64 = 1000;

#[inline]
fn parse_string(raw: Raw<'_>) -> Parsed<Cow<'_, str>> {
    let json = raw.get();
    match json.strip_circumfix("\"", "\"") {
        Some(plain) if !plain.bytes().any(|byte| byte == b'\\') => Ok(Cow::Borrowed(plain)),
        Some(_) => match serde_json::from_str::<String>(json) {
            // PostgreSQL cannot store NUL, so it is rejected on both databases.
            Ok(text) if text.contains('\0') => Err("must not contain NUL".to_owned()),
            Ok(text) => Ok(Cow::Owned(text)),
            Err(_) => Err("must be valid Unicode, with no unpaired surrogate".to_owned()),
        },
        None => Err("must be text, in quotes".to_owned()),
    }
}

/// A string's text, or the literal of any other value. Query strings have only strings.
fn parse_literal(raw: Raw<'_>) -> Parsed<Cow<'_, str>> {
    if raw.get().starts_with('"') { parse_string(raw) } else { Ok(Cow::Borrowed(raw.get())) }
}

pub fn parse_text(characters_max: usize) -> impl Fn(Raw<'_>) -> Parsed<String> {
    move |raw| match parse_string(raw)? {
        text if text.len() > characters_max && text.chars().count() > characters_max => {
            Err(format!("must have at most {characters_max} characters"))
        }
        text => Ok(text.into_owned()),
    }
}

/// Short text that is not blank. It is kept exactly, spaces included.
pub fn parse_name(raw: Raw<'_>) -> Parsed<String> {
    match parse_text(NAME_CHARACTERS_MAX)(raw)? {
        name if name.trim_start().is_empty() => Err("must not be blank".to_owned()),
        name => Ok(name),
    }
}

/// A string, parsed by `T`'s `FromStr`.
pub fn parse_from_str<T: FromStr<Err: Display>>(raw: Raw<'_>) -> Parsed<T> {
    parse_string(raw)?.parse().map_err(|cause: T::Err| cause.to_string())
}

/// One of an enum's names.
pub fn parse_choice<T: FromStr + strum::VariantNames>(raw: Raw<'_>) -> Parsed<T> {
    parse_string(raw)?.parse().map_err(|_| format!("must be one of: {}", T::VARIANTS.join(", ")))
}

/// An exact decimal, as a string or a number.
pub fn parse_number(raw: Raw<'_>) -> Parsed<Number> {
    parse_literal(raw)?.parse::<Number>().map_err(|cause| cause.to_string())
}

pub fn parse_positive(raw: Raw<'_>) -> Parsed<Number> {
    let number = parse_number(raw)?;
    if number > Number::ZERO { Ok(number) } else { Err("must be above 0".to_owned()) }
}

pub fn parse_non_negative(raw: Raw<'_>) -> Parsed<Number> {
    let number = parse_number(raw)?;
    if number >= Number::ZERO { Ok(number) } else { Err("must be 0 or more".to_owned()) }
}

/// A JSON integer, without quotes.
pub fn parse_integer(range: RangeInclusive<i64>) -> impl Fn(Raw<'_>) -> Parsed<i64> {
    move |raw| parse_in_range(raw.get(), &range)
}

/// An integer in a query string, or in JSON.
pub fn parse_integer_parameter(range: RangeInclusive<i64>) -> impl Fn(Raw<'_>) -> Parsed<i64> {
    move |raw| parse_in_range(&parse_literal(raw)?, &range)
}

fn parse_in_range(text: &str, range: &RangeInclusive<i64>) -> Parsed<i64> {
    let integer = text.parse().ok().filter(|integer| range.contains(integer));
    integer
        .ok_or_else(|| format!("must be a plain integer from {} to {}", range.start(), range.end()))
}

pub fn parse_boolean(raw: Raw<'_>) -> Parsed<bool> {
    parse_literal(raw)?.parse().map_err(|_| "must be true or false".to_owned())
}

pub fn parse_date(raw: Raw<'_>) -> Parsed<NaiveDate> {
    let text = parse_string(raw)?;
    // chrono also accepts `27-1-4`, as the year 27.
    let date = text.parse::<NaiveDate>().ok().filter(|date| date.to_string() == text);
    date.filter(|date| (1..=9999).contains(&date.year()))
        .ok_or_else(|| "must be a date such as 2027-01-10".to_owned())
}

/// An RFC 3339 time, or a date, which means its start in UTC.
pub fn parse_time(raw: Raw<'_>) -> Parsed<Time> {
    // An unescaped `+` in a query string arrives as a space.
    let text = parse_string(raw)?;
    let text = match text.rsplit_once(' ') {
        Some((time, offset)) if offset.len() == "01:00".len() => format!("{time}+{offset}").into(),
        _ => text,
    };
    let time = DateTime::parse_from_rfc3339(&text).ok().map(|time| time.to_utc());
    time.filter(|time| (1..=9999).contains(&time.year()))
        .or_else(|| Some(parse_date(raw).ok()?.and_time(NaiveTime::MIN).and_utc()))
        .ok_or_else(|| "must be a time such as 2027-01-04T09:00:00Z, or a date".to_owned())
}

/// Any JSON, kept as sent.
pub fn parse_metadata(raw: Raw<'_>) -> Parsed<Box<RawValue>> {
    if raw.get().len() > METADATA_BYTES_MAX {
        return Err(format!("must be at most {METADATA_BYTES_MAX} bytes"));
    }
    check_tokens(raw.get())?;
    RawValue::from_string(raw.get().to_owned()).map_err(|cause| cause.to_string())
}

/// Checks the depth, and every string and number, of well-formed JSON. It scans the text, since a
/// parsed object would hide all but the last value of a duplicate name.
fn check_tokens(json: &str) -> Parsed<()> {
    let mut rest = json;
    let mut depth = 0;
    while let Some(first_byte) = rest.bytes().next() {
        let mut token_length = 1;
        match first_byte {
            b'[' | b'{' if depth == METADATA_DEPTH_MAX => {
                return Err(format!("must nest at most {METADATA_DEPTH_MAX} levels deep"));
            }
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth -= 1,
            b'"' | b'-' | b'0'..=b'9' => {
                let token = Raw::deserialize(&mut serde_json::Deserializer::from_str(rest));
                let token = token.map_err(|cause| cause.to_string())?;
                token_length = token.get().len();
                if first_byte == b'"' {
                    parse_string(token).map(drop)
                } else {
                    check_number(token.get())
                }?;
            }
            _ => {}
        }
        rest = &rest[token_length..];
    }
    Ok(())
}

/// Keeps a number within what PostgreSQL's `jsonb` and Python's `int` accept.
fn check_number(literal: &str) -> Parsed<()> {
    let exponent =
        literal.split_once(['e', 'E']).map_or(Ok(0), |(_, digits)| digits.parse::<i64>());
    let has_valid_exponent =
        exponent.is_ok_and(|value| value.unsigned_abs() <= METADATA_EXPONENT_MAX);
    if literal.len() <= METADATA_NUMBER_CHARACTERS_MAX && has_valid_exponent {
        return Ok(());
    }
    Err(format!(
        "must have no number of over {METADATA_NUMBER_CHARACTERS_MAX} characters, or with an \
         exponent beyond ±{METADATA_EXPONENT_MAX}; send it as a string"
    ))
}
