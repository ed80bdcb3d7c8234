//! Signs and verifies tokens. A [`VerifiedGrant`] can be constructed only here.

mod claims;
mod external;

use std::collections::HashMap;

use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, crypto};
use parking_lot::RwLock;

use self::claims::Claims;
pub use self::external::{ExternalAlgorithm, ExternalAuthority};
use crate::domain::{
    BUILTIN, Code, Draft, DraftId, EpochId, Error, Generation, GrantId, Result, Time,
    compute_grant_id, format_builtin_jti,
};

const TOKEN_BYTES_MAX: usize = 8192;

/// A grant whose token was signed by the authority that it names.
/// The fence decides whether it still holds its draft.
#[derive(Debug)]
pub struct VerifiedGrant {
    claims: Claims,
    id: GrantId,
}

impl VerifiedGrant {
    pub fn id(&self) -> &GrantId {
        &self.id
    }

    pub fn issuer(&self) -> &str {
        &self.claims.iss
    }

    pub fn holder(&self) -> &str {
        &self.claims.sub
    }

    pub fn draft_id(&self) -> &DraftId {
        &self.claims.draft
    }

    pub fn epoch(&self) -> &EpochId {
        &self.claims.epoch
    }

    pub fn generation(&self) -> Generation {
        self.claims.generation
    }

    /// Checks `nbf` and `exp` against `now`, the database's time, with no leeway.
    pub fn check_validity_period(&self, now: Time) -> Result<(), TokenError> {
        let has_passed = |seconds: f64| seconds * 1000.0 <= now.timestamp_millis() as f64;
        if self.claims.exp.is_some_and(has_passed) {
            return Err(TokenError::Expired);
        }
        if !self.claims.nbf.is_none_or(has_passed) {
            return Err(TokenError::NotYetValid);
        }
        Ok(())
    }
}

/// Why a request has no [`VerifiedGrant`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TokenError {
    Missing,
    Malformed,
    /// The claim's name, and a description of a valid value.
    InvalidClaim(&'static str, &'static str),
    CriticalHeader,
    UnknownIssuer,
    /// The epoch may be new to this instance: load its signing key from the store, and retry.
    UnknownEpoch(EpochId),
    BadSignature,
    Expired,
    NotYetValid,
    OtherDraft,
    OtherAuthority,
}

impl TokenError {
    pub fn to_error(&self) -> Error {
        let problem = match self {
            Self::Missing => {
                let detail = "Acquire the draft, then send its token in the Fencing-Token header.";
                return Code::TokenRequired.with_detail(detail);
            }
            Self::Malformed => {
                "is not a JWT with the claims iss, sub, draft, epoch, gen and jti; a bare \
                 generation number is not accepted"
            }
            Self::InvalidClaim(name, expected) => {
                &format!("has a missing or invalid `{name}` claim, which must be {expected}")
            }
            Self::CriticalHeader => "has a `crit` header, but no JWT extension is supported",
            Self::UnknownIssuer => "names an authority in `iss` that is not configured",
            Self::UnknownEpoch(_) => "is from an `epoch` that this store does not have",
            Self::BadSignature => "has an invalid signature",
            Self::Expired => "is past its `exp`",
            Self::NotYetValid => "is not valid until its `nbf`, by the database's clock",
            Self::OtherDraft => "is for another draft, which its `draft` claim names",
            Self::OtherAuthority => "is not from this draft's authority, but from the one in `iss`",
        };
        Code::InvalidToken.with_detail(format!(
            "The token {problem}. Send the token of a grant on this draft, unchanged."
        ))
    }
}

/// The built-in authority, with one signing key per epoch, and the configured external ones.
pub struct Authorities {
    external: Vec<ExternalAuthority>,
    signing_keys: RwLock<HashMap<EpochId, (EncodingKey, DecodingKey)>>,
}

impl Authorities {
    pub fn new(external: Vec<ExternalAuthority>) -> Self {
        Self { external, signing_keys: RwLock::default() }
    }

    pub fn contains(&self, name: &str) -> bool {
        name == BUILTIN || self.external.iter().any(|authority| authority.name == name)
    }

    pub fn has_signing_key(&self, epoch: &EpochId) -> bool {
        self.signing_keys.read().contains_key(epoch)
    }

    /// Old epochs' signing keys are kept too, so that their tokens get `epoch_ended`.
    pub fn add_signing_key(&self, epoch: EpochId, secret: &str) -> Result<()> {
        let encoding_key = EncodingKey::from_secret(secret.as_bytes()).map_err(Error::internal)?;
        let decoding_key = DecodingKey::from_secret(secret.as_bytes()).map_err(Error::internal)?;
        self.signing_keys.write().insert(epoch, (encoding_key, decoding_key));
        Ok(())
    }

    /// The token of a draft's built-in grant. The same grant always gives the same token.
    pub fn sign(&self, draft: &Draft) -> Result<String> {
        let grant = draft.grant.as_ref().ok_or_else(|| Error::internal("no grant to sign"))?;
        let claims = Claims {
            iss: BUILTIN.to_owned(),
            sub: grant.holder.clone(),
            draft: draft.id.clone(),
            epoch: grant.epoch.clone(),
            generation: draft.high_water_generation,
            jti: format_builtin_jti(&draft.id, draft.high_water_generation),
            ..Claims::default()
        };
        let keys = self.signing_keys.read();
        let (key, _) = keys.get(&grant.epoch).ok_or_else(|| Error::internal("no signing key"))?;
        jsonwebtoken::encode(&Header::new(Algorithm::HS256), &claims, key).map_err(Error::internal)
    }

    /// The algorithm is the one configured for the issuer, whatever the token's header says.
    pub fn verify(&self, token: Option<&str>) -> Result<VerifiedGrant, TokenError> {
        let token = token.ok_or(TokenError::Missing)?;
        let (message, signature) = token.rsplit_once('.').ok_or(TokenError::Malformed)?;
        if token.len() > TOKEN_BYTES_MAX {
            return Err(TokenError::Malformed);
        }
        let claims = Claims::parse(token)?;
        let check_signature = |key, algorithm| {
            let is_valid = crypto::verify(signature, message.as_bytes(), key, algorithm);
            if is_valid.unwrap_or(false) { Ok(()) } else { Err(TokenError::BadSignature) }
        };
        let signing_keys = self.signing_keys.read();
        if claims.iss == BUILTIN {
            let Some((_, key)) = signing_keys.get(&claims.epoch) else {
                return Err(TokenError::UnknownEpoch(claims.epoch));
            };
            check_signature(key, Algorithm::HS256)?;
        } else {
            let issuer = self.external.iter().find(|authority| authority.name == claims.iss);
            let issuer = issuer.ok_or(TokenError::UnknownIssuer)?;
            check_signature(&issuer.key, issuer.algorithm)?;
            claims::check_header(token)?;
            issuer.check_audience(claims.aud.as_deref())?;
        }
        Ok(VerifiedGrant { id: compute_grant_id(&claims.epoch, &claims.sub, &claims.jti), claims })
    }
}
