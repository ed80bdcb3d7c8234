//! `api_keys`. Only a hash of each secret is stored.

use std::collections::HashMap;

use diesel::{prelude::*, sql_types::Bool};

use crate::{
    domain::{ApiKey, PrincipalId, Role, Scope, Time, digest::Digest},
    store::{
        ReadTransaction, StoreResult, WriteTransaction, backend::types::DbTimestamp,
        schema::api_keys,
    },
};

/// SQLite limits the number of a statement's parameters.
const HASHES_PER_QUERY: usize = 1000;

define_row!(ApiKeyRow for ApiKey in api_keys {
    id: PrincipalId,
    name: String,
    role: Role,
    merchant: Option<String>,
    created_at: Time,
    revoked_at: Option<Time>,
});

impl ReadTransaction<'_> {
    /// The unrevoked API key of each of `secret_hashes` that has one.
    pub fn find_active_api_keys(
        &mut self,
        secret_hashes: &[Digest],
    ) -> StoreResult<HashMap<Vec<u8>, ApiKey>> {
        let mut found = HashMap::new();
        for hashes in secret_hashes.chunks(HASHES_PER_QUERY) {
            let query = api_keys::table
                .filter(api_keys::secret_hash.eq_any(hashes.iter().map(Digest::as_slice)))
                .filter(api_keys::revoked_at.is_null());
            let rows: Vec<(Vec<u8>, ApiKeyRow)> =
                with_connection!(self.connection, |connection| {
                    query.select((api_keys::secret_hash, ApiKeyRow::as_select())).load(connection)
                })?;
            found.extend(rows.into_iter().map(|(hash, row)| (hash, row.into())));
        }
        Ok(found)
    }

    /// Sorted by name and id, starting after the pair `after`. Revoked API keys are included.
    pub fn list_api_keys(
        &mut self,
        scope: &Scope,
        after: (&str, &str),
        limit: i64,
    ) -> StoreResult<Vec<ApiKey>> {
        use api_keys::{id, merchant, name, table};
        let (after_name, after_id) = after;
        let is_after = name.gt(after_name).or(name.eq(after_name).and(id.gt(after_id)));
        let is_covered =
            merchant.eq(scope.merchant()).or((*scope == Scope::All).into_sql::<Bool>());
        let query = table.filter(is_after).filter(is_covered).order((name, id)).limit(limit);
        Ok(load_rows!(self, ApiKeyRow, query).map(ApiKey::from).collect())
    }

    /// Searches all merchants, and includes revoked API keys.
    pub fn find_api_keys_by_name(&mut self, name: &str) -> StoreResult<Vec<ApiKey>> {
        let query = api_keys::table.filter(api_keys::name.eq(name));
        Ok(load_rows!(self, ApiKeyRow, query).map(ApiKey::from).collect())
    }

    pub(in crate::store) fn list_active_api_key_names(&mut self) -> StoreResult<Vec<String>> {
        let active = api_keys::table.filter(api_keys::revoked_at.is_null());
        let query = active.select(api_keys::name).order(api_keys::name);
        Ok(with_connection!(self.connection, |connection| query.load(connection))?)
    }
}

impl WriteTransaction<'_> {
    /// The caller checks the name under [`Self::lock_api_key_names`].
    pub fn insert_api_key(&mut self, api_key: &ApiKey, secret_hash: &Digest) -> StoreResult<()> {
        let insert = diesel::insert_into(api_keys::table).values((
            api_keys::id.eq(api_key.id.as_str()),
            api_keys::name.eq(&api_key.name),
            api_keys::role.eq(<&str>::from(api_key.role)),
            api_keys::merchant.eq(&api_key.merchant),
            api_keys::created_at.eq(DbTimestamp(api_key.created_at)),
            api_keys::secret_hash.eq(secret_hash.as_slice()),
        ));
        with_connection!(self.connection, |connection| insert.execute(connection))?;
        Ok(())
    }

    pub fn revoke_api_key(&mut self, id: &PrincipalId) -> StoreResult<()> {
        let active = api_keys::table.find(id.as_str()).filter(api_keys::revoked_at.is_null());
        let update = diesel::update(active).set(api_keys::revoked_at.eq(DbTimestamp(self.now())));
        with_connection!(self.connection, |connection| update.execute(connection))?;
        Ok(())
    }
}
