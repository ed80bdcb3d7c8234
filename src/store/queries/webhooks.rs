//! `webhook_scopes`: the subscriptions for which messages are queued. They are in the store, so that
//! an instance with missing or older settings loses no order. URLs and secrets are not.

use diesel::prelude::*;

use crate::{
    domain::{Scope, Subscription},
    store::{ReadTransaction, StoreResult, WriteTransaction, schema::webhook_scopes as scopes},
};

/// The `merchant` of a webhook that covers all merchants.
const ALL_MERCHANTS: &str = "";

impl ReadTransaction<'_> {
    /// Sorted by name. One webhook's scopes never overlap.
    pub fn list_subscriptions(&mut self) -> StoreResult<Vec<Subscription>> {
        let columns = (scopes::name, scopes::merchant);
        let query = scopes::table.select(columns).order(columns);
        let rows: Vec<(String, String)> =
            with_connection!(self.connection, |connection| query.load(connection))?;
        let convert_row = |(name, merchant): (String, String)| {
            let scope =
                if merchant == ALL_MERCHANTS { Scope::All } else { Scope::Merchant(merchant) };
            Subscription { name, scope }
        };
        Ok(rows.into_iter().map(convert_row).collect())
    }
}

/// Call these under [`Self::lock_outbox`].
impl WriteTransaction<'_> {
    /// Does nothing if the subscription exists.
    pub fn insert_subscription(&mut self, name: &str, scope: &Scope) -> StoreResult<()> {
        let row =
            (scopes::name.eq(name), scopes::merchant.eq(scope.merchant().unwrap_or(ALL_MERCHANTS)));
        let insert = diesel::insert_into(scopes::table).values(row).on_conflict_do_nothing();
        with_connection!(self.connection, |connection| insert.execute(connection))?;
        Ok(())
    }

    /// Returns whether the webhook `name` had any.
    pub fn delete_subscriptions(&mut self, name: &str) -> StoreResult<bool> {
        let delete = diesel::delete(scopes::table.filter(scopes::name.eq(name)));
        Ok(with_connection!(self.connection, |connection| delete.execute(connection))? > 0)
    }
}
