//! Authenticates API keys. All cache misses are looked up in one query, so that neither invalid API
//! keys nor one principal's many requests can queue ahead of another's.

use std::{collections::HashMap, mem, sync::Arc, time::Instant};

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use super::{api_key_cache::ApiKeyCache, hash_secret};
use crate::{
    domain::{
        Code, Error, Principal, PrincipalId, Result,
        digest::{self, Digest},
    },
    store::{self, Store},
};

type Responder = oneshot::Sender<Result<Arc<Principal>>>;

#[derive(Default)]
pub struct ApiKeyAuthenticator {
    cache: ApiKeyCache,
    pending_lookups: Mutex<HashMap<Digest, Vec<Responder>>>,
    has_pending_lookups: Notify,
}

pub fn generate_api_key() -> String {
    format!("df_{}", digest::generate_secret())
}

impl ApiKeyAuthenticator {
    /// [`Self::run_lookups`] must be running.
    pub async fn authenticate(&self, secret: &str) -> Result<Arc<Principal>> {
        let secret_hash = hash_secret(secret);
        if let Some(principal) = self.cache.get(&secret_hash) {
            return Ok(principal);
        }
        let (responder, response) = oneshot::channel();
        self.pending_lookups.lock().entry(secret_hash).or_default().push(responder);
        self.has_pending_lookups.notify_one();
        store::with_timeout(async { response.await.map_err(Error::internal)? }).await
    }

    /// Makes a revocation take effect on this instance at once.
    pub fn invalidate(&self, principal_id: &PrincipalId) {
        self.cache.remove_principal(principal_id);
    }

    /// Runs until it is dropped. Each read begins after its secrets arrived, so it finds new keys.
    pub async fn run_lookups(&self, store: &Arc<Store>) {
        loop {
            self.has_pending_lookups.notified().await;
            let lookups = mem::take(&mut *self.pending_lookups.lock());
            if lookups.is_empty() {
                continue;
            }
            let hashes: Vec<Digest> = lookups.keys().copied().collect();
            let read_at = Instant::now();
            let mut found =
                store.read_with_priority(move |store| store.find_active_api_keys(&hashes)).await;
            for (secret_hash, responders) in lookups {
                let result = match found.as_mut().map(|found| found.remove(secret_hash.as_slice()))
                {
                    Ok(Some(api_key)) => {
                        let principal = Arc::new(Principal::from(api_key));
                        self.cache.insert(secret_hash, principal.clone(), read_at);
                        Ok(principal)
                    }
                    Ok(None) => {
                        self.cache.remove(&secret_hash);
                        let detail =
                            "The API key is not known, or was revoked. Send an active API key.";
                        Err(Code::Unauthenticated.with_detail(detail))
                    }
                    Err(error) => Err(error.clone()),
                };
                responders.into_iter().for_each(|responder| drop(responder.send(result.clone())));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use futures_util::future::join_all;

    use super::*;
    use crate::{
        domain::{ApiKey, Role, generate_id},
        store::{Access, Database},
    };

    #[actix_web::test]
    async fn lookup_succeeds_while_read_pool_is_busy() {
        let directory = tempfile::tempdir().unwrap();
        let database = Database::Sqlite(directory.path().join("store.db"));
        let store = Arc::new(Store::open(&database, Access::Create, Arc::default()).unwrap());
        let api_key = ApiKey {
            id: generate_id(),
            name: "agent-a".to_owned(),
            role: Role::Agent,
            merchant: None,
            created_at: chrono::Utc::now(),
            revoked_at: None,
        };
        store.write(|store| store.insert_api_key(&api_key, &hash_secret("secret"))).unwrap();
        let authenticator = ApiKeyAuthenticator::default();
        let lookup_barrier = Arc::new(Barrier::new(9));
        let start_slow_read = |_| {
            let lookup_barrier = lookup_barrier.clone();
            store.read(move |_| Ok(lookup_barrier.wait()))
        };
        let authenticate = async {
            let principal = tokio::select! {
                principal = authenticator.authenticate("secret") => principal,
                () = authenticator.run_lookups(&store) => unreachable!(),
            };
            lookup_barrier.wait();
            principal
        };

        let (_, principal) = tokio::join!(join_all((0..8).map(start_slow_read)), authenticate);

        assert_eq!(principal.unwrap().name, "agent-a");
    }
}
