//! An external token issuer, such as a team's scheduler.

use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::Value;

use super::TestStore;

pub const SECRET: &str = "a secret for tests, of more than 32 bytes";

pub struct Issuer {
    pub name: &'static str,
    pub algorithm: Algorithm,
    pub key: EncodingKey,
}

impl Issuer {
    pub fn scheduler() -> Self {
        let key = EncodingKey::from_secret(SECRET.as_bytes()).unwrap();
        Self { name: "scheduler", algorithm: Algorithm::HS256, key }
    }

    /// Configures `store` to trust [`Self::scheduler`].
    pub fn configure_store(store: TestStore) -> TestStore {
        let store = store.with_file("scheduler.key", format!("{SECRET}\r\n"));
        store.with_settings(&format_settings("scheduler", "HS256", "scheduler.key"))
    }

    pub fn sign(&self, claims: &Value) -> String {
        jsonwebtoken::encode(&Header::new(self.algorithm), claims, &self.key).unwrap()
    }
}

pub fn format_settings(name: &str, algorithm: &str, key_file: &str) -> String {
    format!(
        "[[authorities]]\nname = {name:?}\nalgorithm = {algorithm:?}\nkey_file = {key_file:?}\n"
    )
}
