//! Finds the events that match a filter, without reading those that do not.
//!
//! Each index on `audit_events` is on one column, then `kind`, then `id`. So a search makes one scan
//! of one index for each kind, and merges the scans by id. `audit_summary` first converts times to
//! ranges of ids.
//!
//! The index is chosen here, by counting entries, so that no plan depends on statistics. Plain SQL
//! needs twice as many indexes, and cannot use a time index for a result that is sorted by id.

use std::ops::Range;

use diesel::{
    connection::SimpleConnection,
    deserialize::QueryableByName,
    pg::Pg,
    prelude::*,
    sql_types::{BigInt, Text},
    sqlite::Sqlite,
};
use strum::VariantNames;

use crate::{
    domain::{CONFLICT_KINDS, DraftId, EventFilter, EventId, EventKind, EventOrder, Scope, Time},
    store::{
        ReadTransaction, StoreResult,
        backend::{
            DbConnection,
            types::{DbTimestamp, UtcTime},
        },
    },
};

/// An index with fewer matching entries than this is chosen without counting the others.
const SELECTIVE_ENTRY_COUNT: i64 = 1000;
/// Counting an index's matching entries stops here.
const ENTRY_COUNT_MAX: i64 = 20_000;

/// Selects the first `limit` events, in `order`, that match `filter` and have an id within `ids`.
pub struct EventSearch<'a> {
    pub scope: &'a Scope,
    pub filter: &'a EventFilter,
    pub ids: Range<EventId>,
    pub order: EventOrder,
    pub limit: i64,
}

impl<'a> EventSearch<'a> {
    pub fn oldest_first(
        scope: &'a Scope,
        filter: &'a EventFilter,
        ids: Range<EventId>,
        limit: i64,
    ) -> Self {
        Self { scope, filter, ids, order: EventOrder::OldestFirst, limit }
    }

    pub fn newest_first(scope: &'a Scope, filter: &'a EventFilter, limit: i64) -> Self {
        Self { scope, filter, ids: EventId::ALL, order: EventOrder::NewestFirst, limit }
    }
}

/// A filter as SQL. A client's values are always bound, never part of the text.
#[derive(Clone)]
pub(super) struct Predicate<'a> {
    /// Columns and their values. A column's index covers those after it, except `draft_id`'s.
    equalities: Vec<(&'static str, &'a str)>,
    /// Comparison operators on `occurred_at`, and their values.
    time_bounds: Vec<(&'static str, Time)>,
    kinds: Vec<&'static str>,
}

#[derive(QueryableByName)]
struct IntegerRow {
    #[diesel(sql_type = BigInt)]
    value: i64,
}

impl<'a> Predicate<'a> {
    /// Returns `None` if nothing can match.
    pub fn new(scope: &'a Scope, filter: &'a EventFilter) -> Option<Self> {
        let merchant = filter.merchant.as_deref().or(scope.merchant());
        let equalities = [
            ("draft_id", filter.draft_id.as_ref().map(DraftId::as_str)),
            ("holder", filter.holder.as_deref()),
            ("reason", filter.reason.as_deref()),
            ("merchant", merchant),
        ];
        let time_bounds = [(">=", filter.since), ("<", filter.until)];
        let mut kinds = filter.kind.map_or(EventKind::VARIANTS.to_vec(), |kind| vec![kind.into()]);
        if filter.only_conflicts {
            kinds.retain(|kind| CONFLICT_KINDS.map(<&str>::from).contains(kind));
        }
        let can_match = !kinds.is_empty() && merchant.is_none_or(|merchant| scope.covers(merchant));
        can_match.then(|| Self {
            equalities: filter_non_null(equalities),
            time_bounds: filter_non_null(time_bounds),
            kinds,
        })
    }

    pub fn without_time_bounds(&self) -> Self {
        Self { time_bounds: Vec::new(), ..self.clone() }
    }

    /// Each column with the placeholder of its value.
    fn list_placeholders(&self) -> impl Iterator<Item = (&'static str, String)> {
        self.equalities.iter().zip(1..).map(|((column, _), number)| (*column, format!("${number}")))
    }

    /// All conditions, for a query that needs no particular index.
    pub fn to_sql(&self) -> String {
        let equalities: String = self
            .list_placeholders()
            .map(|(column, value)| format!(" AND {column} = {value}"))
            .collect();
        format!("kind IN ('{}'){equalities}{}", self.kinds.join("', '"), self.format_time_bounds())
    }

    fn format_time_bounds(&self) -> String {
        let numbered = self.time_bounds.iter().zip(self.equalities.len() + 1..);
        numbered
            .map(|((operator, _), number)| format!(" AND occurred_at {operator} ${number}"))
            .collect()
    }

    /// Runs `sql`, which must have a placeholder for each of this predicate's values.
    pub fn load<Row>(&self, db_connection: &mut DbConnection, sql: &str) -> QueryResult<Vec<Row>>
    where
        Row: QueryableByName<Pg> + QueryableByName<Sqlite> + 'static,
    {
        // SQLite treats `$1` as a name, and numbers names in order of first appearance.
        with_connection!(db_connection, |connection| {
            let mut query = diesel::sql_query(sql).into_boxed();
            for (_, value) in &self.equalities {
                query = query.bind::<Text, _>(*value);
            }
            for (_, time) in &self.time_bounds {
                query = query.bind::<UtcTime, _>(DbTimestamp(*time));
            }
            query.load(connection)
        })
    }

    fn load_integers(&self, db_connection: &mut DbConnection, sql: &str) -> QueryResult<Vec<i64>> {
        Ok(self.load::<IntegerRow>(db_connection, sql)?.into_iter().map(|row| row.value).collect())
    }
}

fn filter_non_null<T>(
    pairs: impl IntoIterator<Item = (&'static str, Option<T>)>,
) -> Vec<(&'static str, T)> {
    pairs.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

pub(super) fn format_id_range(ids: &Range<i64>) -> String {
    format!("id >= {} AND id < {}", ids.start, ids.end)
}

/// A predicate, with the column whose index it reads within `ids`.
pub(super) struct SearchPlan<'a> {
    pub predicate: Predicate<'a>,
    index_column: &'static str,
    ids: Range<i64>,
}

/// A scan of the index on `index_column`, in order of `id`, for one value of it and of `kind`.
pub(super) struct IndexScan<'a> {
    pub index_column: &'a str,
    /// Columns with the SQL of their values. It must include `index_column` and `kind`.
    pub equalities: Vec<(&'a str, String)>,
    /// SQL for all other conditions.
    pub filter: String,
}

fn format_direction(order: EventOrder) -> &'static str {
    if order == EventOrder::NewestFirst { "DESC" } else { "ASC" }
}

impl ReadTransaction<'_> {
    pub fn search_event_ids(&mut self, search: &EventSearch<'_>) -> StoreResult<Vec<EventId>> {
        let Some(predicate) = Predicate::new(search.scope, search.filter) else {
            return Ok(Vec::new());
        };
        let mut ranges =
            self.narrow_id_range(search.filter, search.ids.start.get()..search.ids.end.get())?;
        if search.order == EventOrder::NewestFirst {
            ranges.reverse();
        }
        let (limit, mut found) = (usize::try_from(search.limit).unwrap_or(0), Vec::new());
        for ids in ranges {
            if found.len() < limit {
                found.extend(self.search_id_range(
                    &predicate,
                    ids,
                    search.order,
                    limit - found.len(),
                )?);
            }
        }
        Ok(found.into_iter().map(EventId::from).collect())
    }

    fn search_id_range(
        &mut self,
        predicate: &Predicate<'_>,
        ids: Range<i64>,
        order: EventOrder,
        limit: usize,
    ) -> StoreResult<Vec<i64>> {
        let direction = format_direction(order);
        let order_by_id = format!("value {direction} LIMIT {limit}");
        let needs_no_index =
            predicate.equalities.is_empty() && predicate.kinds.len() == EventKind::VARIANTS.len();
        let sql = if needs_no_index {
            self.prefer_indexes()?;
            let conditions = format_id_range(&ids) + &predicate.format_time_bounds();
            format!(
                "SELECT id AS value FROM audit_events WHERE {conditions} ORDER BY {order_by_id}"
            )
        } else {
            let Some(plan) = self.plan_search(predicate, ids)? else { return Ok(Vec::new()) };
            let column = plan.index_column;
            let scans =
                self.format_scans(&plan, &format!("id AS value, {column}"), order, Some(limit));
            if self.is_postgres() {
                // The scans are sorted by `column` too, so with it they are merged, not sorted again.
                let prefix = if column == "kind" { "" } else { &format!("{column} {direction}, ") };
                format!("SELECT * FROM ({scans}) AS scans ORDER BY {prefix}{order_by_id}")
            } else {
                format!("{scans} ORDER BY {order_by_id}")
            }
        };
        Ok(predicate.load_integers(self.connection, &sql)?)
    }

    /// Returns `None` if nothing within `ids` can match.
    pub(super) fn plan_search<'a>(
        &mut self,
        predicate: &Predicate<'a>,
        ids: Range<i64>,
    ) -> StoreResult<Option<SearchPlan<'a>>> {
        self.prefer_indexes()?;
        let predicate =
            Predicate { kinds: self.find_possible_kinds(predicate, &ids)?, ..predicate.clone() };
        let index_column = match predicate.equalities[..] {
            _ if predicate.kinds.is_empty() => return Ok(None),
            [] => "kind",
            [(column, _)] => column,
            [(first, _), ..] => self.find_most_selective_column(&predicate, &ids)?.unwrap_or(first),
        };
        Ok(Some(SearchPlan { predicate, index_column, ids }))
    }

    /// The kinds that occur with each of the predicate's values. The scan for any other kind would
    /// read all its entries and match none, such as a draft's takeovers for a rejection's reason.
    fn find_possible_kinds(
        &mut self,
        predicate: &Predicate<'_>,
        ids: &Range<i64>,
    ) -> StoreResult<Vec<&'static str>> {
        let kinds = &predicate.kinds;
        if predicate.equalities.is_empty() {
            return Ok(kinds.clone());
        }
        let format_occurs = |(index_column, value)| {
            let equalities = vec![(index_column, value), ("kind", "kinds.column2".to_owned())];
            let scan = IndexScan { index_column, equalities, filter: format_id_range(ids) };
            format!("({}) IS NOT NULL", self.format_first_id(&scan, EventOrder::OldestFirst))
        };
        let conditions: Vec<_> = predicate.list_placeholders().map(format_occurs).collect();
        let rows: Vec<_> =
            kinds.iter().zip(0..).map(|(kind, index)| format!("({index}, '{kind}')")).collect();
        let sql = format!(
            "SELECT CAST(column1 AS bigint) AS value FROM (VALUES {}) AS kinds WHERE {}",
            rows.join(", "),
            conditions.join(" AND "),
        );
        let indexes = predicate.without_time_bounds().load_integers(self.connection, &sql)?;
        Ok(indexes
            .into_iter()
            .filter_map(|index| kinds.get(usize::try_from(index).ok()?).copied())
            .collect())
    }

    /// Returns `None` if every column has `ENTRY_COUNT_MAX` matching entries.
    fn find_most_selective_column(
        &mut self,
        predicate: &Predicate<'_>,
        ids: &Range<i64>,
    ) -> StoreResult<Option<&'static str>> {
        let (mut best_column, mut best_count) = (None, ENTRY_COUNT_MAX);
        for &(index_column, value) in &predicate.equalities {
            let predicate = Predicate {
                equalities: vec![(index_column, value)],
                ..predicate.without_time_bounds()
            };
            let plan = SearchPlan { predicate, index_column, ids: ids.clone() };
            let scans = self.format_scans(&plan, "id", EventOrder::OldestFirst, None);
            let sql =
                format!("SELECT count(*) AS value FROM ({scans} LIMIT {best_count}) AS entries");
            let entry_count =
                plan.predicate.load_integers(self.connection, &sql)?.pop().unwrap_or(0);
            if entry_count < best_count {
                best_column = Some(index_column);
                best_count = entry_count;
            }
            if best_count < SELECTIVE_ENTRY_COUNT {
                break;
            }
        }
        Ok(best_column)
    }

    /// A UNION ALL of `columns` of the plan's matches, with one index scan for each kind.
    pub(super) fn format_scans(
        &self,
        plan: &SearchPlan<'_>,
        columns: &str,
        order: EventOrder,
        limit: Option<usize>,
    ) -> String {
        let SearchPlan { predicate, index_column, ids } = plan;
        let limit_clause = limit.map_or_default(|limit| format!(" LIMIT {limit}"));
        let format_kind = |kind| {
            let equalities =
                predicate.list_placeholders().chain([("kind", format!("'{kind}'"))]).collect();
            let filter = format_id_range(ids) + &predicate.format_time_bounds();
            let select =
                self.format_scan(&IndexScan { index_column, equalities, filter }, columns, order);
            if self.is_postgres() { format!("({select}{limit_clause})") } else { select }
        };
        predicate.kinds.iter().map(format_kind).collect::<Vec<_>>().join(" UNION ALL ")
    }

    /// A scalar subquery for the first id of `scan`.
    pub(super) fn format_first_id(&self, scan: &IndexScan<'_>, order: EventOrder) -> String {
        let select = self.format_scan(scan, "id", order);
        if self.is_postgres() {
            format!("{select} LIMIT 1")
        } else {
            format!("{select} ORDER BY id {} LIMIT 1", format_direction(order))
        }
    }

    /// SQLite gets the index by name, and no ORDER BY, which it forbids inside a UNION.
    ///
    /// PostgreSQL has no index hint, so it gets an order that only this index provides. With `=` it
    /// would drop the constant column from that order; with `= ANY` it does not.
    fn format_scan(&self, scan: &IndexScan<'_>, columns: &str, order: EventOrder) -> String {
        let IndexScan { index_column, equalities, filter } = scan;
        let format_equality = |(column, value): &(&str, String)| {
            if self.is_postgres() && column == index_column {
                format!("{column} = ANY(ARRAY[{value}]) AND ")
            } else {
                format!("{column} = {value} AND ")
            }
        };
        let conditions = equalities.iter().map(format_equality).collect::<String>() + filter;
        if self.is_postgres() {
            let direction = format_direction(order);
            format!(
                "SELECT {columns} FROM audit_events WHERE {conditions}
                 ORDER BY audit_events.{index_column} {direction}, id {direction}"
            )
        } else {
            format!(
                "SELECT {columns} FROM audit_events INDEXED BY audit_events_by_{index_column}
                 WHERE {conditions}"
            )
        }
    }

    /// Makes PostgreSQL use the index that provides a query's order, for the rest of the transaction.
    pub(super) fn prefer_indexes(&mut self) -> StoreResult<()> {
        if let DbConnection::Postgres(connection) = self.connection {
            connection.batch_execute(
                "SET LOCAL enable_sort = off; SET LOCAL max_parallel_workers_per_gather = 0",
            )?;
        }
        Ok(())
    }
}
