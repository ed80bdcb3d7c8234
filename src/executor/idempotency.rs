//! The `Idempotency-Key` mechanism. A successful write stores its response in its own transaction,
//! and a retry gets that response instead of a second write. Errors are not stored.
//!
//! Every write takes the same steps: lock the idempotency key or the draft that it covers, call
//! [`find_responses`], do the work, and call [`store_responses`]. A batch takes each step once for
//! all its commands. Other writes use [`run_once`].

use std::collections::HashMap;

use chrono::TimeDelta;
use serde::Serialize;

use crate::{
    domain::{
        Code, Error, PrincipalId, Result,
        digest::{self, Digest},
    },
    store::{
        IdempotencyRecord, IdempotencyRecordId, ReadTransaction, StoreResult, Stored, StoredJson,
        WriteTransaction,
    },
};

/// The documented 24 hours, and one more for a clock that is set forward.
pub const RECORD_TTL: TimeDelta = TimeDelta::hours(25);

/// A client's `Idempotency-Key`, bound to one request.
#[derive(Clone, Copy, Debug)]
pub struct IdempotencyKey {
    pub id: IdempotencyRecordId,
    /// A retry must have the same fingerprint.
    fingerprint: Digest,
}

/// The response to a write.
pub struct WriteResponse<T> {
    pub value: T,
    /// The request was a retry: `value` is its first response, and nothing changed.
    pub is_replay: bool,
}

impl IdempotencyKey {
    /// `header` is unique within one principal, `operation` and `draft_id`. `body` is any value that
    /// differs whenever the request does. Stored records depend on how all of these are serialized.
    pub fn new(
        header: &str,
        (principal_id, operation, draft_id): (&PrincipalId, &str, &str),
        body: &impl Serialize,
        token: Option<&str>,
    ) -> Result<Self> {
        let id = digest::hash_parts([principal_id.as_str(), operation, draft_id, header]);
        let body = serde_json::to_string(body).map_err(Error::internal)?;
        let fingerprint = digest::hash_parts([&body, token.unwrap_or_default()]);
        Ok(Self { id: digest::truncate_to_128_bits(&id), fingerprint })
    }

    pub(super) fn to_lock_key(self) -> i64 {
        i64::from_le_bytes(std::array::from_fn(|index| self.id[index]))
    }
}

/// For each of `keys` that has been used: the first response, or `idempotency_key_reused`.
pub fn find_responses<T: Stored>(
    transaction: &mut ReadTransaction<'_>,
    keys: &[IdempotencyKey],
) -> StoreResult<HashMap<IdempotencyRecordId, Result<T>>> {
    let ids: Vec<_> = keys.iter().map(|key| key.id).collect();
    let check_record = |record: IdempotencyRecord| {
        let key = keys.iter().find(|key| record.id == key.id)?;
        let response = if record.fingerprint == key.fingerprint {
            record.response.decode()
        } else {
            Err(Code::IdempotencyKeyReused.with_detail(
                "This Idempotency-Key was used with another body or token. Use a new one for a new request.",
            ))
        };
        Some((key.id, response))
    };
    Ok(transaction.load_idempotency_records(&ids)?.into_iter().filter_map(check_record).collect())
}

pub(super) fn store_responses<T: Stored>(
    transaction: &mut WriteTransaction<'_>,
    responses: Vec<(IdempotencyKey, T)>,
) -> StoreResult<()> {
    let mut records = Vec::with_capacity(responses.len());
    for (IdempotencyKey { id, fingerprint }, response) in responses {
        let response = StoredJson::encode(response)?;
        records.push(IdempotencyRecord {
            id: id.into(),
            fingerprint: fingerprint.into(),
            response,
        });
    }
    transaction.insert_idempotency_records(&records)
}

/// Runs `write`, unless `key` has a stored response. A concurrent duplicate waits, then replays.
pub fn run_once<T: Stored + Clone>(
    transaction: &mut WriteTransaction<'_>,
    key: Option<IdempotencyKey>,
    write: impl FnOnce(&mut WriteTransaction<'_>) -> StoreResult<T>,
) -> StoreResult<WriteResponse<T>> {
    if let Some(key) = key {
        transaction.lock(key.to_lock_key())?;
        if let Some(response) = find_responses(transaction, &[key])?.remove(&key.id) {
            return Ok(WriteResponse { value: response?, is_replay: true });
        }
    }
    let value = write(transaction)?;
    store_responses(transaction, Vec::from_iter(key.map(|key| (key, value.clone()))))?;
    Ok(WriteResponse { value, is_replay: false })
}
