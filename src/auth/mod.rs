//! Authentication and authorization: from a credential to a `Principal`, and what its role allows.
//! Fencing tokens are not credentials; `tokens` verifies them.

mod api_key_cache;
mod api_keys;
mod permissions;
pub mod sessions;

pub use self::{
    api_keys::{ApiKeyAuthenticator, generate_api_key},
    permissions::Permission,
};
use crate::domain::digest::{self, Digest};

/// The store holds only this hash of an API key, a session or a sign-in link.
pub fn hash_secret(secret: &str) -> Digest {
    digest::hash_parts([secret])
}
