//! `draft_revisions`: every content that a draft has had.

use diesel::{
    prelude::*,
    sql_types::{Array, BigInt, Nullable, Text},
};

use crate::{
    domain::{Amount, Code, Content, Draft, DraftId, Generation, Revision, RevisionNumber, Time},
    store::{
        ReadTransaction, StoreResult, WriteTransaction,
        backend::{
            DbConnection,
            bulk::{Statement, column},
            prepared::prepared,
        },
        schema::draft_revisions as revisions,
    },
};

pub type RevisionKey<'a> = (&'a DraftId, RevisionNumber);

pub struct NewRevision<'a> {
    pub draft_id: DraftId,
    pub revision: Revision,
    pub content_json: &'a str,
}

define_row!(RevisionRow for Revision in revisions {
    revision: RevisionNumber,
    etag: String,
    generation: Option<Generation>,
    holder: Option<String>,
    actor: String,
    currency: String,
    total: Amount,
    created_at: Time,
});

/// Evaluates the SQL expression `$select`, which refers to `input.draft_id` and `input.revision`,
/// for each of `$keys`, in order. PostgreSQL gets one statement, and SQLite one per key.
macro_rules! select_for_each_key {
    ($transaction:expr, $keys:expr, $sql_type:ty, $select:literal) => {
        match &mut *$transaction.connection {
            DbConnection::Postgres(_) if $keys.is_empty() => Ok(Vec::new()),
            DbConnection::Postgres(connection) => {
                let (ids, numbers): (Vec<_>, Vec<_>) =
                    $keys.iter().map(|(id, number)| (id.as_str(), number.get())).unzip();
                let suffix =
                    ") WITH ORDINALITY AS input (draft_id, revision, ordinal) ORDER BY ordinal";
                prepared::<$sql_type>(concat!("SELECT ", $select, " FROM unnest("))
                    .bind::<Array<Text>, _>(ids, ", ")
                    .bind::<Array<BigInt>, _>(numbers, suffix)
                    .load(connection)
            }
            DbConnection::Sqlite(connection) => {
                let select_one = |(id, number): &RevisionKey<'_>| {
                    prepared::<$sql_type>(concat!("SELECT ", $select, " FROM (SELECT "))
                        .bind::<Text, _>(id.as_str(), " AS draft_id, ")
                        .bind::<BigInt, _>(number.get(), " AS revision) AS input")
                        .get_result(connection)
                };
                $keys.iter().map(select_one).collect()
            }
        }
    };
}

impl ReadTransaction<'_> {
    /// Oldest first, starting after the revision `after`.
    pub fn list_revisions(
        &mut self,
        draft: &Draft,
        after: RevisionNumber,
        limit: i64,
    ) -> StoreResult<Vec<Revision>> {
        let query = revisions::table
            .filter(revisions::draft_id.eq(draft.id.as_str()))
            .filter(revisions::revision.gt(after.get()))
            .order(revisions::revision)
            .limit(limit);
        Ok(load_rows!(self, RevisionRow, query).map(Revision::from).collect())
    }

    /// A revision's content as it is stored and served, or `not_found`.
    pub fn load_content_json(
        &mut self,
        draft: &Draft,
        revision: RevisionNumber,
    ) -> StoreResult<String> {
        let query =
            revisions::table.find((draft.id.as_str(), revision.get())).select(revisions::content);
        let json: Option<String> = with_connection!(self.connection, |connection| query
            .get_result(connection)
            .optional())?;
        self.track_buffer_size(json.as_deref());
        json.ok_or_else(|| {
            let detail =
                format!("This draft has revisions 1 to {}. Name one of them.", draft.revision);
            Code::NotFound.with_detail(detail).into()
        })
    }

    pub fn load_content(
        &mut self,
        draft: &Draft,
        revision: RevisionNumber,
    ) -> StoreResult<Content> {
        Ok(Content::from_stored(&self.load_content_json(draft, revision)?)?)
    }

    /// For each of `keys`, the last earlier revision that an agent wrote, or else the first.
    pub fn find_previous_agent_revisions(
        &mut self,
        keys: &[RevisionKey<'_>],
    ) -> StoreResult<Vec<RevisionNumber>> {
        let numbers: QueryResult<_> = select_for_each_key!(
            self,
            keys,
            BigInt,
            "coalesce((SELECT max(revision) FROM draft_revisions WHERE generation IS NOT NULL
                       AND draft_id = input.draft_id AND revision < input.revision), 1)"
        );
        Ok(numbers?)
    }

    /// For each of `keys`, its content if that is at most 32 KiB.
    pub fn load_small_contents(
        &mut self,
        keys: &[RevisionKey<'_>],
    ) -> StoreResult<Vec<Option<String>>> {
        let contents: QueryResult<_> =
            select_for_each_key!(self, keys, Nullable<Text>,
            "(SELECT CASE WHEN octet_length(content) <= 32768 THEN content END FROM draft_revisions
              WHERE draft_id = input.draft_id AND revision = input.revision)"
        );
        Ok(contents?)
    }
}

impl WriteTransaction<'_> {
    pub fn insert_revisions(&mut self, revisions: &[NewRevision<'_>]) -> StoreResult<()> {
        let rows = revisions.iter().map(|NewRevision { draft_id, revision, content_json }| {
            [
                column("draft_id", draft_id),
                column("revision", revision.revision),
                column("etag", &revision.etag),
                column("generation", revision.generation),
                column("holder", &revision.holder),
                column("actor", &revision.actor),
                column("currency", &revision.currency),
                column("total", revision.total),
                column("created_at", revision.created_at),
                column("content", *content_json),
            ]
        });
        self.execute_bulk(Statement::insert_into("draft_revisions"), &rows.collect::<Vec<_>>())
    }
}
