//! Reads request headers.

use std::borrow::Cow;

use actix_web::HttpRequest;

use crate::domain::{Code, Result};

pub const IDEMPOTENCY_KEY_BYTES_MAX: usize = 255;

/// Joins the values of a repeated header, as HTTP specifies, so that none is silently dropped.
pub fn get_header<'a>(request: &'a HttpRequest, name: &str) -> Option<Cow<'a, str>> {
    let values = request.headers().get_all(name);
    let texts = values.map(|value| String::from_utf8_lossy(value.as_bytes()));
    texts.reduce(|list, text| format!("{list}, {text}").into())
}

/// `header` may be bare, or quoted as a structured field.
pub fn parse_idempotency_key(header: &str) -> Result<String> {
    let unquoted = header.strip_circumfix('"', '"').unwrap_or(header);
    if (1..=IDEMPOTENCY_KEY_BYTES_MAX).contains(&unquoted.len()) && unquoted.is_ascii() {
        return Ok(unquoted.to_owned());
    }
    Err(Code::MalformedRequest.with_detail(format!(
        "An Idempotency-Key must have 1 to {IDEMPOTENCY_KEY_BYTES_MAX} ASCII characters."
    )))
}
