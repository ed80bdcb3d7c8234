//! External authorities: issuers of generations other than this service.

use std::collections::HashSet;

use anyhow::{Context, ensure};
use jsonwebtoken::{Algorithm, DecodingKey};
use serde::Deserialize;

use super::TokenError;
use crate::domain::BUILTIN;

/// What a token's `aud` must name, if it has one and the authority has no `audience` setting.
const DEFAULT_AUDIENCE: &str = "draftfence";

/// RFC 7518 requires a key as long as the hash.
const SECRET_BYTES_MIN: usize = 32;
/// Rejects padding such as `aaaa...`. Random hex has fewer with a probability of about 10^-11.
const DISTINCT_BYTES_MIN: usize = 6;

#[derive(Clone, Copy, Debug, Deserialize)]
pub enum ExternalAlgorithm {
    HS256,
    EdDSA,
}

#[derive(Clone)]
pub struct ExternalAuthority {
    pub(super) name: String,
    pub(super) algorithm: Algorithm,
    pub(super) key: DecodingKey,
    audience: Option<String>,
}

impl ExternalAuthority {
    pub fn new(
        name: &str,
        algorithm: ExternalAlgorithm,
        key_file: &[u8],
        audience: Option<String>,
    ) -> anyhow::Result<Self> {
        ensure!(name != BUILTIN && !name.is_empty(), "choose a name other than {name:?}");
        let (algorithm, key) = match algorithm {
            ExternalAlgorithm::HS256 => (Algorithm::HS256, parse_shared_secret(key_file)?),
            ExternalAlgorithm::EdDSA => (Algorithm::EdDSA, parse_public_key(key_file)?),
        };
        Ok(Self { name: name.to_owned(), algorithm, key, audience })
    }

    /// `aud` is the token's claim. It is required only if the authority has an `audience`.
    pub(super) fn check_audience(&self, aud: Option<&[String]>) -> Result<(), TokenError> {
        let expected = self.audience.as_deref().unwrap_or(DEFAULT_AUDIENCE);
        let is_accepted = match aud {
            Some(audiences) => audiences.iter().any(|audience| audience == expected),
            None => self.audience.is_none(),
        };
        let description =
            "the authority's `audience` setting, by default \"draftfence\", or an array with it";
        if is_accepted { Ok(()) } else { Err(TokenError::InvalidClaim("aud", description)) }
    }
}

fn parse_shared_secret(file: &[u8]) -> anyhow::Result<DecodingKey> {
    let secret = file.strip_suffix(b"\n").unwrap_or(file);
    let secret = secret.strip_suffix(b"\r").unwrap_or(secret);
    ensure!(
        !secret.starts_with(b"-----BEGIN"),
        "a PEM key is not an HS256 secret; set algorithm = \"EdDSA\""
    );
    ensure!(
        secret.len() >= SECRET_BYTES_MIN
            && secret.iter().collect::<HashSet<_>>().len() >= DISTINCT_BYTES_MIN,
        "the secret is weak: it needs at least {SECRET_BYTES_MIN} random bytes, \
         such as `openssl rand -hex 32` prints"
    );
    Ok(DecodingKey::from_secret(secret)?)
}

fn parse_public_key(file: &[u8]) -> anyhow::Result<DecodingKey> {
    DecodingKey::from_ed_pem(file)
        .context("it must be an Ed25519 public key in PEM, such as `openssl pkey -pubout` writes")
}
