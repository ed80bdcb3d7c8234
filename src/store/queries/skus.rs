//! `draft_skus`: which drafts order a SKU, and what was last approved of it.

use std::collections::{HashMap, HashSet};

use diesel::{
    dsl::sql,
    prelude::*,
    sql_types::{Array, BigInt, Nullable, Text},
};

use crate::{
    domain::{
        Content, Draft, DraftId, Number, Status, ValidatedContent, digest,
        flags::{self, OVERLAP_WINDOW, SkuTotal},
    },
    store::{
        ReadTransaction, StoreResult, WriteTransaction,
        backend::{
            DbConnection,
            bulk::{Statement, column, parameter},
            prepared::prepared,
        },
        schema::{draft_skus, drafts},
    },
};

const TABLE: &str = "draft_skus";
const PRIMARY_KEY_FILTER: &str = "draft_skus.draft_id = :draft_id AND draft_skus.sku = :sku";

/// A draft whose set of SKUs, or whose destination, differs from the indexed one.
pub struct SkuChange<'c> {
    pub merchant: String,
    pub content: &'c ValidatedContent,
    /// The draft has no indexed SKUs yet.
    pub is_new: bool,
}

/// A SKU as one merchant orders it for one destination.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SkuKey<'a> {
    pub sku: &'a str,
    merchant: &'a str,
    destination_digest: i64,
}

impl<'a> SkuKey<'a> {
    /// Returns a constructor for the keys of one draft's SKUs.
    pub fn for_draft(draft: &'a Draft, content: &Content) -> impl Fn(&'a str) -> Self + use<'a> {
        let destination_digest = hash_destination(content.destination.as_deref().unwrap_or(""));
        move |sku| Self { sku, merchant: &draft.merchant, destination_digest }
    }
}

/// A digest keeps the index entry within PostgreSQL's limit on its size.
fn hash_destination(destination: &str) -> i64 {
    digest::truncate_to_u64(&digest::hash_parts([destination])).cast_signed()
}

type ApprovedColumns = (BigInt, Nullable<BigInt>, Text);
type ApprovedRow = (i64, Option<i64>, String);

/// The other drafts that order the SKU of the row `own`. The time, in seconds, must follow.
macro_rules! select_overlapping_drafts {
    () => {
        "SELECT draft_id FROM draft_skus AS other
         WHERE other.sku = own.sku AND other.merchant = own.merchant
           AND other.destination_digest = own.destination_digest
           AND other.draft_id <> own.draft_id AND other.overlaps_until_seconds > "
    };
}

impl WriteTransaction<'_> {
    /// Writes only the rows that differ, since most changes add or remove one line.
    pub fn index_skus(&mut self, changes: &HashMap<DraftId, SkuChange<'_>>) -> StoreResult<()> {
        let (mut removed_rows, mut added_rows) = (Vec::new(), Vec::new());
        for (id, SkuChange { merchant, content, is_new }) in changes {
            let destination_digest = hash_destination(&content.destination);
            let indexed = if *is_new { Vec::new() } else { self.list_indexed_skus(id)? };
            let mut unchanged_skus = HashSet::new();
            for (sku, indexed_digest) in indexed {
                if indexed_digest == destination_digest && content.skus.binary_search(&sku).is_ok()
                {
                    unchanged_skus.insert(sku);
                } else {
                    removed_rows.push([parameter("draft_id", id), parameter("sku", sku)]);
                }
            }
            for sku in content.skus.iter().filter(|sku| !unchanged_skus.contains(*sku)) {
                added_rows.push([
                    column("draft_id", id),
                    column("sku", sku),
                    column("merchant", merchant),
                    column("destination_digest", destination_digest),
                    column("overlaps_until_seconds", i64::MAX),
                ]);
            }
        }
        self.execute_bulk(
            Statement::Delete { table: TABLE, filter: PRIMARY_KEY_FILTER },
            &removed_rows,
        )?;
        self.execute_bulk(Statement::insert_into(TABLE), &added_rows)
    }

    /// Records that `draft` is no longer undecided and, if it is approved, what it ordered.
    pub fn close_skus(&mut self, draft: &Draft) -> StoreResult<()> {
        let content = self.load_content(draft, draft.revision)?;
        let approved_at = (draft.status == Status::Approved).then_some(draft.updated_at);
        let overlaps_until = approved_at.map_or(0, |time| (time + OVERLAP_WINDOW).timestamp());
        let rows = flags::sum_by_sku(&content).into_iter().map(|(sku, ordered)| {
            [
                parameter("draft_id", &draft.id),
                parameter("sku", sku),
                column("overlaps_until_seconds", overlaps_until),
                column("approved_at", approved_at),
                column("quantity_millionths", ordered.quantity.millionths()),
                column("unit_cost_millionths", ordered.unit_cost.map(Number::millionths)),
                column("currency", ordered.currency),
            ]
        });
        let update = Statement::Update { table: TABLE, filter: PRIMARY_KEY_FILTER };
        self.execute_bulk(update, &rows.collect::<Vec<_>>())
    }
}

impl ReadTransaction<'_> {
    /// Each SKU with its destination's digest.
    fn list_indexed_skus(&mut self, id: &DraftId) -> QueryResult<Vec<(String, i64)>> {
        let query = draft_skus::table
            .filter(draft_skus::draft_id.eq(id.as_str()))
            .select((draft_skus::sku, draft_skus::destination_digest));
        with_connection!(self.connection, |connection| query.load(connection))
    }

    /// What the merchant last approved of each SKU. Each lookup is one seek in a covering
    /// index, however common the SKU.
    pub fn find_last_approved(
        &mut self,
        keys: &[SkuKey<'_>],
    ) -> StoreResult<Vec<Option<SkuTotal>>> {
        let rows = match self.connection {
            DbConnection::Postgres(_) if keys.is_empty() => Ok(Vec::new()),
            DbConnection::Postgres(connection) => find_last_approved_on_postgres(connection, keys),
            DbConnection::Sqlite(connection) => {
                keys.iter().map(|key| find_last_approved_on_sqlite(connection, key)).collect()
            }
        };
        let convert_row = |(quantity, unit_cost, currency): ApprovedRow| {
            let unit_cost = unit_cost.and_then(Number::from_millionths);
            Some(SkuTotal { quantity: Number::from_millionths(quantity)?, unit_cost, currency })
        };
        Ok(rows?.into_iter().map(|row| row.and_then(convert_row)).collect())
    }

    /// For each of the drafts `ids` that overlaps another, the first SKU by which it does.
    pub fn find_first_overlaps(
        &mut self,
        ids: &[&DraftId],
    ) -> StoreResult<HashMap<DraftId, String>> {
        if ids.is_empty() {
            return Ok(HashMap::new());
        }
        let first = sql::<Nullable<Text>>(concat!(
            "(SELECT own.sku FROM draft_skus AS own WHERE own.draft_id = drafts.id AND (",
            select_overlapping_drafts!()
        ))
        .bind::<BigInt, _>(self.now().timestamp())
        .sql(" ORDER BY other.overlaps_until_seconds DESC LIMIT 1) IS NOT NULL")
        .sql(" ORDER BY own.sku LIMIT 1)");
        let ids = ids.iter().map(|id| id.as_str());
        let query = drafts::table.filter(drafts::id.eq_any(ids)).select((drafts::id, first));
        let rows: Vec<(DraftId, Option<String>)> =
            with_connection!(self.connection, |connection| query.load(connection))?;
        Ok(rows.into_iter().filter_map(|(id, sku)| Some((id, sku?))).collect())
    }

    /// By SKU, the number of a draft that overlaps this one.
    pub fn find_overlapping_numbers(
        &mut self,
        draft: &Draft,
    ) -> StoreResult<HashMap<String, String>> {
        let query = prepared::<(Text, Nullable<Text>)>(concat!(
            "SELECT own.sku, (SELECT number FROM drafts WHERE id = (",
            select_overlapping_drafts!()
        ))
        .bind::<BigInt, _>(
            self.now().timestamp(),
            "    ORDER BY other.overlaps_until_seconds DESC LIMIT 1))
             FROM draft_skus AS own WHERE own.draft_id = ",
        )
        .bind::<Text, _>(draft.id.as_str(), "");
        let rows: Vec<(String, Option<String>)> =
            with_connection!(self.connection, |connection| query.load(connection))?;
        Ok(rows.into_iter().filter_map(|(sku, number)| Some((sku, number?))).collect())
    }
}

fn find_last_approved_on_postgres(
    connection: &mut PgConnection,
    keys: &[SkuKey<'_>],
) -> QueryResult<Vec<Option<ApprovedRow>>> {
    prepared::<Nullable<ApprovedColumns>>("SELECT approved.* FROM unnest(")
        .bind::<Array<Text>, _>(Vec::from_iter(keys.iter().map(|key| key.sku)), ", ")
        .bind::<Array<Text>, _>(
            Vec::from_iter(keys.iter().map(|key| key.merchant)),
            ") WITH ORDINALITY AS input (sku, merchant, ordinal)
             LEFT JOIN LATERAL (
                 SELECT quantity_millionths, unit_cost_millionths, currency FROM draft_skus
                 WHERE sku = input.sku AND merchant = input.merchant AND approved_at IS NOT NULL
                 ORDER BY approved_at DESC LIMIT 1) AS approved ON true
             ORDER BY ordinal",
        )
        .load(connection)
}

fn find_last_approved_on_sqlite(
    connection: &mut SqliteConnection,
    key: &SkuKey<'_>,
) -> QueryResult<Option<ApprovedRow>> {
    prepared::<ApprovedColumns>(
        "SELECT quantity_millionths, unit_cost_millionths, currency FROM draft_skus WHERE sku = ",
    )
    .bind::<Text, _>(key.sku, " AND merchant = ")
    .bind::<Text, _>(key.merchant, " AND approved_at IS NOT NULL ORDER BY approved_at DESC LIMIT 1")
    .get_result(connection)
    .optional()
}
