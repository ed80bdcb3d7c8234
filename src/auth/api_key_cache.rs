//! Caches valid API keys briefly, so that a request does not cost a read.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use crate::domain::{Principal, PrincipalId, digest::Digest};

/// After this, one request refreshes the entry while the others still use it.
const REFRESH_INTERVAL: Duration = Duration::from_secs(1);
/// A revoked API key must stop working within 2 s.
const ENTRY_TTL: Duration = Duration::from_millis(1500);

struct Entry {
    principal: Arc<Principal>,
    read_at: Instant,
    is_refreshing: bool,
}

/// Entries are keyed by the secret's hash. Misses are not cached, so a new API key works at once.
#[derive(Default)]
pub struct ApiKeyCache(Mutex<HashMap<Digest, Entry>>);

impl ApiKeyCache {
    /// `None` means that the caller must look the API key up in the store.
    pub fn get(&self, secret_hash: &Digest) -> Option<Arc<Principal>> {
        let mut entries = self.0.lock();
        let entry = entries.get_mut(secret_hash)?;
        let age = entry.read_at.elapsed();
        if age >= REFRESH_INTERVAL && !entry.is_refreshing {
            entry.is_refreshing = true;
            return None;
        }
        (age < ENTRY_TTL).then(|| entry.principal.clone())
    }

    /// `read_at` is a time before the store was read.
    pub fn insert(&self, secret_hash: Digest, principal: Arc<Principal>, read_at: Instant) {
        self.0.lock().insert(secret_hash, Entry { principal, read_at, is_refreshing: false });
    }

    pub fn remove(&self, secret_hash: &Digest) {
        self.0.lock().remove(secret_hash);
    }

    pub fn remove_principal(&self, id: &PrincipalId) {
        self.0.lock().retain(|_, entry| entry.principal.id != *id);
    }
}
