//! `epoch_secrets` and `store_state`. `store::epoch` inserts epochs and counts commits.

use diesel::prelude::*;

use crate::{
    domain::EpochId,
    store::{
        ReadTransaction, StoreResult, WriteTransaction,
        schema::{epoch_secrets, store_state},
    },
};

impl ReadTransaction<'_> {
    pub fn find_signing_secret(&mut self, epoch: &EpochId) -> StoreResult<Option<String>> {
        let query = epoch_secrets::table.find(epoch.as_str()).select(epoch_secrets::secret);
        Ok(with_connection!(self.connection, |connection| query.get_result(connection).optional())?)
    }
}

impl WriteTransaction<'_> {
    /// A write that changes nothing, but that fails on a full or read-only disk.
    pub fn write_probe(&mut self) -> StoreResult<()> {
        let update =
            diesel::update(store_state::table).set(store_state::commits.eq(store_state::commits));
        with_connection!(self.connection, |connection| update.execute(connection))?;
        Ok(())
    }
}
