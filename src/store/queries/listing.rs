//! Lists and counts of drafts.

use diesel::{
    dsl::sql,
    prelude::*,
    sql_types::{Bool, Text},
};

use super::draft_row::DraftRow;
use crate::{
    domain::{Draft, DraftFilter, DraftPosition, NO_DATE, Scope, Sort, SortKey, Status, Time},
    store::{ReadTransaction, StoreResult, backend::types::DbTimestamp, schema::drafts},
};

/// Above this many matches, scanning the table is faster than reaching each row through an index.
const TABLE_SCAN_THRESHOLD: i64 = 5_000;

/// Selects up to `limit` drafts that match `filter` and follow `after` in the order `sort`.
#[derive(Clone, Copy)]
pub struct DraftSearch<'a> {
    pub scope: &'a Scope,
    pub filter: &'a DraftFilter,
    pub sort: Sort,
    pub after: Option<&'a DraftPosition>,
    pub limit: i64,
}

/// How to execute a search. Only `is_sample` changes its result.
#[derive(Clone, Copy, Default)]
struct QueryPlan {
    scans_table: bool,
    /// Takes the newest matches instead of the first in the sort order.
    is_sample: bool,
    updated_since: Option<Time>,
}

impl ReadTransaction<'_> {
    pub fn list_drafts(&mut self, search: DraftSearch<'_>) -> StoreResult<Vec<Draft>> {
        let DraftSearch { scope, filter, sort, limit, .. } = search;
        let is_selective =
            filter.supplier.is_some() || filter.sku.is_some() || filter.reference.is_some();
        let may_read_all =
            !is_selective && (sort.key != SortKey::CreatedAt || filter.search.is_some());
        let scans_table = may_read_all && self.exceeds_scan_threshold(scope, filter)?;
        let mut plan = QueryPlan { scans_table, ..QueryPlan::default() };
        // A scan returns old rows first, so each would displace another from the sorter. Any full
        // page of matches gives a time before which no row needs to be sorted.
        let is_latest_first = sort == Sort { key: SortKey::UpdatedAt, is_descending: true };
        if scans_table && is_latest_first && filter.search.is_none() {
            let sample = self.execute_search(search, QueryPlan { is_sample: true, ..plan })?;
            if i64::try_from(sample.len()) == Ok(limit) {
                plan.updated_since = sample.iter().map(|draft| draft.updated_at).min();
            }
        }
        self.execute_search(search, plan)
    }

    /// Counts the drafts that have `status`, up to `limit`, so its cost is bounded.
    pub fn count_drafts(&mut self, scope: &Scope, status: Status, limit: i64) -> StoreResult<i64> {
        let ids: Vec<String> = with_connection!(self.connection, |connection| {
            let mut query =
                drafts::table.filter(drafts::status.eq(<&str>::from(status))).into_boxed();
            if let Some(merchant) = scope.merchant() {
                query = query.filter(drafts::merchant.eq(merchant));
            }
            // The order keeps PostgreSQL on the index when its statistics are stale.
            query.select(drafts::id).order(drafts::id).limit(limit).load(connection)
        })?;
        Ok(ids.len().try_into().unwrap_or(limit))
    }

    fn exceeds_scan_threshold(&mut self, scope: &Scope, filter: &DraftFilter) -> QueryResult<bool> {
        let excess_rows: Vec<bool> = with_connection!(self.connection, |connection| {
            let mut query = drafts::table.select(sql::<Bool>("true")).into_boxed();
            if let Some(status) = filter.status {
                query = query.filter(drafts::status.eq(<&str>::from(status)));
            }
            for merchant in scope.merchant().into_iter().chain(filter.merchant.as_deref()) {
                query = query.filter(drafts::merchant.eq(merchant));
            }
            query.offset(TABLE_SCAN_THRESHOLD).limit(1).load(connection)
        })?;
        Ok(!excess_rows.is_empty())
    }

    fn execute_search(
        &mut self,
        search: DraftSearch<'_>,
        plan: QueryPlan,
    ) -> StoreResult<Vec<Draft>> {
        let DraftSearch { scope, filter, sort, after, limit } = search;
        let is_sqlite = !self.is_postgres();
        let (expression, sql_type) = match sort.key {
            // Ids are UUIDv7, which sort by time.
            SortKey::CreatedAt => ("id", "TEXT"),
            SortKey::UpdatedAt => ("updated_at", if is_sqlite { "TEXT" } else { "timestamptz" }),
            SortKey::OrderBy => (&*format!("coalesce(order_by, '{NO_DATE}')"), "TEXT"),
            SortKey::Supplier => ("supplier", "TEXT"),
            SortKey::Total => ("CAST(total AS NUMERIC)", "NUMERIC"),
        };
        let (direction, operator) = if sort.is_descending { ("DESC", "<") } else { ("ASC", ">") };
        let find = if is_sqlite { "instr" } else { "strpos" };
        // Given a join and no statistics, PostgreSQL would read every draft in the page's order.
        let (is_in, is_in_end) = if is_sqlite { ("IN (", ")") } else { ("= ANY(ARRAY(", "))") };
        // SQLite has no statistics, and uses any index unless a `+` hides the column from it.
        let prefix = if is_sqlite && plan.scans_table { "+" } else { "" };
        // Likewise `|| ''` on PostgreSQL, which leaves it only the SKU's or the reference's index.
        let has_own_index = filter.sku.is_some() || filter.reference.is_some();
        let suffix = if !is_sqlite && has_own_index { " || ''" } else { "" };
        let equals = |column: &str| sql::<Bool>(&format!("{prefix}{column}{suffix} = "));
        let rows: Vec<DraftRow> = with_connection!(self.connection, |connection| {
            let mut query = drafts::table.select(DraftRow::as_select()).into_boxed();
            query = match filter.status {
                Some(status) => {
                    query.filter(equals("status").bind::<Text, _>(<&str>::from(status)))
                }
                None => query.filter(sql::<Bool>("status <> 'deleted'")),
            };
            if filter.is_undecided {
                query =
                    query.filter(sql::<Bool>(&format!("{prefix}status IN ('open', 'submitted')")));
            }
            for merchant in scope.merchant().into_iter().chain(filter.merchant.as_deref()) {
                query = query.filter(equals("merchant").bind::<Text, _>(merchant));
            }
            if let Some(time) = plan.updated_since {
                query = query.filter(drafts::updated_at.ge(DbTimestamp(time)));
            }
            if let Some(supplier) = &filter.supplier {
                query = query.filter(drafts::supplier.eq(supplier));
            }
            if let Some(reference) = &filter.reference {
                query = query.filter(drafts::reference.eq(reference));
            }
            if let Some(sku) = &filter.sku {
                let with_sku = format!("id {is_in}SELECT draft_id FROM draft_skus WHERE sku = ");
                query = query.filter(sql::<Bool>(&with_sku).bind::<Text, _>(sku).sql(is_in_end));
            }
            if let Some(search) = &filter.search {
                query = query.filter(
                    sql::<Bool>(&format!("({find}(search_text, "))
                        .bind::<Text, _>(search.to_uppercase())
                        .sql(") > 0 OR id IN (SELECT draft_id FROM draft_skus WHERE sku = ")
                        .bind::<Text, _>(search)
                        .sql("))"),
                );
            }
            query = match after {
                None => query,
                Some(after) if sort.key == SortKey::CreatedAt => query.filter(
                    sql::<Bool>(&format!("id {operator} ")).bind::<Text, _>(after.id.as_str()),
                ),
                Some(after) => query.filter(
                    sql::<Bool>(&format!("({expression}, id) {operator} (CAST("))
                        .bind::<Text, _>(&after.value)
                        .sql(&format!(" AS {sql_type}), "))
                        .bind::<Text, _>(after.id.as_str())
                        .sql(")"),
                ),
            };
            let order = match sort.key {
                _ if plan.is_sample => "id DESC".to_owned(),
                SortKey::CreatedAt => format!("id {direction}"),
                _ => format!("{expression} {direction}, id {direction}"),
            };
            query.order(sql::<Text>(&order)).limit(limit).load(connection)
        })?;
        Ok(self.convert_draft_rows(rows))
    }
}
