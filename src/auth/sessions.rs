//! Browser sessions and one-time sign-in links. Each acts as the principal that it was issued for.

use std::sync::Arc;

use chrono::TimeDelta;

use super::{Permission, hash_secret};
use crate::{
    admission::Admission,
    domain::{Code, Error, Principal, Result, digest},
    store::{SignInKind, Store, StoreResult, WriteTransaction},
};

pub const SESSION_TTL: TimeDelta = TimeDelta::hours(12);
pub const LINK_TTL: TimeDelta = TimeDelta::hours(24);
/// One principal's sessions, and likewise its unused links. A new one replaces the oldest.
const SIGN_INS_PER_PRINCIPAL_MAX: i64 = 200;

/// This is not cached, so a session ends at once when its API key is revoked. It does not use up a
/// link.
pub async fn authenticate(
    store: &Arc<Store>,
    admission: &Admission,
    kind: SignInKind,
    secret: &str,
) -> Result<Principal> {
    let secret_hash = hash_secret(secret);
    let permit = admission.acquire_session_permit();
    let principal =
        store.read_with_permit(permit, move |store| store.find_sign_in(kind, &secret_hash));
    principal.await?.ok_or_else(|| build_expired_error(kind))
}

pub fn require_sign_in_role(principal: &Principal) -> Result<()> {
    let detail = "An agent's key cannot sign in. Use a merchant's, an analyst's or an admin's.";
    principal.require(Permission::Audit).map_err(|_| Code::Forbidden.with_detail(detail))
}

/// Returns the new secret.
pub fn issue(
    transaction: &mut WriteTransaction<'_>,
    kind: SignInKind,
    principal: &Principal,
) -> StoreResult<String> {
    let ttl = match kind {
        SignInKind::Session => SESSION_TTL,
        SignInKind::Link => LINK_TTL,
    };
    let (secret, expires_at) = (digest::generate_secret(), transaction.now() + ttl);
    transaction.insert_sign_in(kind, &hash_secret(&secret), &principal.id, expires_at)?;
    transaction.delete_oldest_sign_ins(kind, &principal.id, SIGN_INS_PER_PRINCIPAL_MAX)?;
    Ok(secret)
}

pub fn build_expired_error(kind: SignInKind) -> Error {
    Code::Unauthenticated.with_detail(match kind {
        SignInKind::Session => "Your session has ended.",
        SignInKind::Link => {
            "This link has been used or has expired. Ask for a new one, or use your key."
        }
    })
}
