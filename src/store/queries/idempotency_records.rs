//! `idempotency_records`: the response to each request that had an `Idempotency-Key`.
//! `executor::idempotency` has the logic.

use diesel::{prelude::*, sql_types::BigInt};

use crate::{
    domain::Time,
    store::{
        ReadTransaction, StoreResult, StoredJson, WriteTransaction,
        backend::{
            DbConnection,
            bulk::{Statement, column},
            prepared::prepared,
            types::{DbTimestamp, UtcTime},
        },
        schema::idempotency_records as records,
    },
};

pub type IdempotencyRecordId = [u8; 16];

pub struct IdempotencyRecord {
    pub id: Vec<u8>,
    pub fingerprint: Vec<u8>,
    pub response: StoredJson,
}

impl ReadTransaction<'_> {
    /// Returns those of `ids` that are stored.
    pub fn load_idempotency_records(
        &mut self,
        ids: &[IdempotencyRecordId],
    ) -> StoreResult<Vec<IdempotencyRecord>> {
        let columns =
            (records::id, records::fingerprint, records::format_version, records::response);
        let rows = load_by_binary_ids!(
            self,
            records::table.select(columns),
            records::id,
            ids.iter().map(|id| id.as_slice())
        );
        let convert_row = |(id, fingerprint, format_version, json)| IdempotencyRecord {
            id,
            fingerprint,
            response: StoredJson { format_version, json },
        };
        Ok(rows.into_iter().map(convert_row).collect())
    }
}

impl WriteTransaction<'_> {
    pub fn insert_idempotency_records(&mut self, records: &[IdempotencyRecord]) -> StoreResult<()> {
        let now = self.now();
        let rows = records.iter().map(|record| {
            [
                column("id", record.id.as_slice()),
                column("fingerprint", record.fingerprint.as_slice()),
                column("created_at", now),
                column("format_version", record.response.format_version),
                column("response", &record.response.json),
            ]
        });
        self.execute_bulk(Statement::insert_into("idempotency_records"), &rows.collect::<Vec<_>>())
    }

    pub fn delete_idempotency_record(&mut self, id: &IdempotencyRecordId) -> StoreResult<()> {
        let delete = diesel::delete(records::table.find(id.as_slice()));
        with_connection!(self.connection, |connection| delete.execute(connection))?;
        Ok(())
    }

    /// Deletes up to `limit` records that were created before `cutoff`. Returns their number.
    pub fn delete_old_idempotency_records(
        &mut self,
        cutoff: Time,
        limit: i64,
    ) -> StoreResult<usize> {
        let delete = prepared::<()>(
            "DELETE FROM idempotency_records WHERE id IN (
                 SELECT id FROM idempotency_records WHERE created_at < ",
        )
        .bind::<UtcTime, _>(DbTimestamp(cutoff), " ORDER BY created_at LIMIT ")
        .bind::<BigInt, _>(limit, ")");
        Ok(with_connection!(self.connection, |connection| delete.execute(connection))?)
    }
}
