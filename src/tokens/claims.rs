//! Reads a token's claims and header. Each error names the invalid claim.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jsonwebtoken::dangerous;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::TokenError::{self, InvalidClaim};
use crate::domain::{DraftId, EpochId, Generation, schema::NAME_CHARACTERS_MAX};

#[derive(Debug, Default, Serialize)]
pub(super) struct Claims {
    pub iss: String,
    pub sub: String,
    pub draft: DraftId,
    pub epoch: EpochId,
    #[serde(rename = "gen")]
    pub generation: Generation,
    pub jti: String,
    /// `exp` and `nbf` are seconds since 1970, which may have a fraction.
    #[serde(skip)]
    pub exp: Option<f64>,
    #[serde(skip)]
    pub nbf: Option<f64>,
    #[serde(skip)]
    pub aud: Option<Vec<String>>,
}

/// A missing claim is null.
#[derive(Default, Deserialize)]
#[serde(default)]
struct UncheckedClaims {
    iss: Value,
    sub: Value,
    draft: Value,
    epoch: Value,
    r#gen: Value,
    jti: Value,
    exp: Value,
    nbf: Value,
    aud: Value,
}

impl Claims {
    /// Checks each claim's type and size, but not the signature.
    pub fn parse(token: &str) -> Result<Self, TokenError> {
        let claims: UncheckedClaims =
            dangerous::insecure_decode_claims(token).map_err(|_| TokenError::Malformed)?;
        Ok(Self {
            iss: parse_text("iss", claims.iss)?,
            sub: parse_text("sub", claims.sub)?,
            draft: parse_text("draft", claims.draft)?.into(),
            epoch: parse_text("epoch", claims.epoch)?.into(),
            generation: parse_generation(claims.r#gen)?,
            jti: parse_text("jti", claims.jti)?,
            exp: parse_time("exp", claims.exp)?,
            nbf: parse_time("nbf", claims.nbf)?,
            aud: parse_audience(claims.aud)?,
        })
    }
}

/// RFC 7515 makes a token invalid if its `crit` header lists an extension that the recipient does
/// not implement, and this service implements none.
pub(super) fn check_header(token: &str) -> Result<(), TokenError> {
    let encoded = token.split('.').next().unwrap_or_default();
    let json = URL_SAFE_NO_PAD.decode(encoded).map_err(|_| TokenError::Malformed)?;
    let header: Value = serde_json::from_slice(&json).map_err(|_| TokenError::Malformed)?;
    if header.get("crit").is_some() { Err(TokenError::CriticalHeader) } else { Ok(()) }
}

/// The text may be stored in an audit row.
fn parse_text(name: &'static str, value: Value) -> Result<String, TokenError> {
    let is_valid = |text: &str| {
        (1..=NAME_CHARACTERS_MAX).contains(&text.chars().count()) && !text.contains('\0')
    };
    match value {
        Value::String(text) if is_valid(&text) => Ok(text),
        _ => Err(InvalidClaim(name, "a string of 1 to 255 characters, without NUL")),
    }
}

fn parse_generation(value: Value) -> Result<Generation, TokenError> {
    let generation = value.as_i64().map(Generation::from).filter(|number| number.is_grantable());
    generation.ok_or(InvalidClaim("gen", "an integer from 1 to 2^53 - 1, without quotes"))
}

fn parse_time(name: &'static str, value: Value) -> Result<Option<f64>, TokenError> {
    Option::deserialize(value).map_err(|_| InvalidClaim(name, "a number of seconds since 1970"))
}

fn parse_audience(value: Value) -> Result<Option<Vec<String>>, TokenError> {
    match value {
        Value::String(audience) => Ok(Some(vec![audience])),
        other => Option::deserialize(other)
            .map_err(|_| InvalidClaim("aud", "a string or an array of strings")),
    }
}
