//! `sign_ins`: browser sessions and one-time links. Only a hash of each secret is stored.

use diesel::prelude::*;

use super::api_keys::ApiKeyRow;
use crate::{
    domain::{ApiKey, Principal, PrincipalId, Time, digest::Digest},
    store::{
        ReadTransaction, StoreResult, WriteTransaction,
        backend::types::DbTimestamp,
        schema::{api_keys, sign_ins},
    },
};

#[derive(Clone, Copy, Debug, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum SignInKind {
    Session,
    Link,
}

impl ReadTransaction<'_> {
    /// The unrevoked principal of an unexpired sign-in. One from an earlier epoch does not count,
    /// since a restore could have brought it back after it was used or ended.
    pub fn find_sign_in(
        &mut self,
        kind: SignInKind,
        secret_hash: &Digest,
    ) -> StoreResult<Option<Principal>> {
        let query = sign_ins::table
            .inner_join(api_keys::table.on(api_keys::id.eq(sign_ins::principal_id)))
            .filter(sign_ins::secret_hash.eq(secret_hash.as_slice()))
            .filter(sign_ins::kind.eq(<&str>::from(kind)))
            .filter(sign_ins::epoch.eq(self.epoch().id.to_string()))
            .filter(sign_ins::expires_at.gt(DbTimestamp(self.now())))
            .filter(api_keys::revoked_at.is_null());
        Ok(load_rows!(self, ApiKeyRow, query).next().map(|row| ApiKey::from(row).into()))
    }
}

impl WriteTransaction<'_> {
    pub fn insert_sign_in(
        &mut self,
        kind: SignInKind,
        secret_hash: &Digest,
        principal_id: &PrincipalId,
        expires_at: Time,
    ) -> StoreResult<()> {
        let insert = diesel::insert_into(sign_ins::table).values((
            sign_ins::secret_hash.eq(secret_hash.as_slice()),
            sign_ins::kind.eq(<&str>::from(kind)),
            sign_ins::principal_id.eq(principal_id.as_str()),
            sign_ins::epoch.eq(self.epoch().id.to_string()),
            sign_ins::expires_at.eq(DbTimestamp(expires_at)),
        ));
        with_connection!(self.connection, |connection| insert.execute(connection))?;
        Ok(())
    }

    /// Returns true to only one of any number of concurrent transactions.
    pub fn delete_sign_in(&mut self, secret_hash: &Digest) -> StoreResult<bool> {
        let delete = diesel::delete(sign_ins::table.find(secret_hash.as_slice()));
        Ok(with_connection!(self.connection, |connection| delete.execute(connection))? == 1)
    }

    /// Deletes all but the newest `kept_count` of the principal's sign-ins of this `kind`.
    pub fn delete_oldest_sign_ins(
        &mut self,
        kind: SignInKind,
        principal_id: &PrincipalId,
        kept_count: i64,
    ) -> StoreResult<()> {
        let candidates = sign_ins::table
            .filter(sign_ins::principal_id.eq(principal_id.as_str()))
            .filter(sign_ins::kind.eq(<&str>::from(kind)));
        let newest_excess = candidates
            .select(sign_ins::expires_at)
            .order(sign_ins::expires_at.desc())
            .offset(kept_count);
        with_connection!(self.connection, |connection| {
            if let Some(cutoff) = newest_excess.first(connection).optional()? {
                let excess = candidates.filter(sign_ins::expires_at.le(DbTimestamp(cutoff)));
                diesel::delete(excess).execute(connection)?;
            }
        });
        Ok(())
    }

    pub fn delete_expired_sign_ins(&mut self) -> StoreResult<usize> {
        let delete = diesel::delete(
            sign_ins::table.filter(sign_ins::expires_at.le(DbTimestamp(self.now()))),
        );
        Ok(with_connection!(self.connection, |connection| delete.execute(connection))?)
    }
}
