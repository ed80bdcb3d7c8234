//! `audit_blocks` and `audit_conflict_days`: summaries of each completed block of events.
//!
//! A background task writes them, so they add nothing to a command. Every query also reads the
//! events after the last block, so its result is exact however far behind the summaries are.

use std::{collections::BTreeMap, ops::Range};

use chrono::{Datelike, NaiveDate, NaiveTime, TimeDelta};
use diesel::{
    connection::SimpleConnection,
    prelude::*,
    sql_types::{BigInt, Text},
};

use super::audit_search::{Predicate, format_id_range};
use crate::{
    domain::{ConflictDay, EventFilter, EventKind, EventOrder, Scope},
    store::{
        ReadTransaction, StoreResult, WriteTransaction,
        backend::types::{DbTimestamp, IsoDate},
        schema::{audit_blocks as blocks, audit_events as events},
    },
};

/// A block's first id is a multiple of this.
const BLOCK_SIZE: i64 = 1024;
/// Bounds the duration of a summary transaction.
const BLOCKS_PER_TRANSACTION: i64 = 8;
/// "summary" in ASCII.
const LOCK_KEY: i64 = 0x0073_756d_6d61_7279;

#[derive(QueryableByName)]
struct DailyCount {
    #[diesel(sql_type = IsoDate)]
    day: NaiveDate,
    #[diesel(sql_type = Text)]
    kind: EventKind,
    #[diesel(sql_type = BigInt)]
    events: i64,
}

impl ReadTransaction<'_> {
    /// The sorted ranges within `ids` that can hold an event within the filter's times. An event's
    /// time may be earlier than its predecessor's, and by any amount if a clock was set back.
    pub(super) fn narrow_id_range(
        &mut self,
        filter: &EventFilter,
        ids: Range<i64>,
    ) -> StoreResult<Vec<Range<i64>>> {
        if filter.since.is_none() && filter.until.is_none() {
            return Ok(vec![ids]);
        }
        let first_ids: Vec<i64> = with_connection!(self.connection, |connection| {
            let overlaps = blocks::first_id.between(ids.start - BLOCK_SIZE, ids.end);
            let mut query = blocks::table.select(blocks::first_id).filter(overlaps).into_boxed();
            if let Some(since) = filter.since {
                query = query.filter(blocks::latest.ge(DbTimestamp(since)));
            }
            if let Some(until) = filter.until {
                query = query.filter(blocks::earliest.lt(DbTimestamp(until)));
            }
            query.order(blocks::first_id).load(connection)
        })?;
        let matching_blocks = first_ids.into_iter().map(|first_id| first_id..first_id + BLOCK_SIZE);
        let unsummarised = self.get_first_unsummarised_id()?..i64::MAX;
        let mut ranges = Vec::<Range<i64>>::new();
        for block in matching_blocks.chain([unsummarised]) {
            let range = block.start.max(ids.start)..block.end.min(ids.end);
            match ranges.last_mut() {
                _ if range.is_empty() => {}
                Some(last) if last.end == range.start => last.end = range.end,
                _ => ranges.push(range),
            }
        }
        Ok(ranges)
    }

    /// Only days that have a conflict, oldest first. A day that `filter` includes in part is
    /// counted whole.
    pub fn count_conflicts_per_day(
        &mut self,
        scope: &Scope,
        filter: &EventFilter,
    ) -> StoreResult<Vec<ConflictDay>> {
        let first_day = filter.since.map_or(NaiveDate::MIN, |since| since.date_naive());
        let last_instant = filter.until.map(|until| until - TimeDelta::nanoseconds(1));
        let last_day = last_instant.map_or(NaiveDate::MAX, |last| last.date_naive());
        let to_midnight = |day: NaiveDate| day.and_time(NaiveTime::MIN).and_utc();
        let filter = EventFilter {
            only_conflicts: true,
            since: filter.since.map(|_| to_midnight(first_day)),
            // A later year would not sort as text.
            until: last_day.succ_opt().filter(|day| day.year() <= 9999).map(to_midnight),
            ..filter.clone()
        };
        let Some(predicate) = Predicate::new(scope, &filter) else { return Ok(Vec::new()) };
        // Days outside the filter are dropped below.
        let predicate = predicate.without_time_bounds();

        let (mut counts, mut uncounted_ids) = (Vec::<DailyCount>::new(), 1..i64::MAX);
        if filter.draft_id.is_none() && filter.holder.is_none() {
            let sql = format!(
                "SELECT day, kind, CAST(sum(events) AS bigint) AS events FROM audit_conflict_days
                 WHERE {} GROUP BY day, kind",
                predicate.to_sql()
            );
            counts = predicate.load(self.connection, &sql)?;
            uncounted_ids.start = self.get_first_unsummarised_id()?;
        }
        let columns = format!("{} AS day, kind", self.format_event_day());
        for ids in self.narrow_id_range(&filter, uncounted_ids)? {
            let Some(plan) = self.plan_search(&predicate, ids)? else { continue };
            let scans = self.format_scans(&plan, &columns, EventOrder::OldestFirst, None);
            let sql = format!(
                "SELECT day, kind, count(*) AS events FROM ({scans}) AS scans GROUP BY 1, 2"
            );
            counts.extend(plan.predicate.load(self.connection, &sql)?);
        }
        counts.retain(|count| (first_day..=last_day).contains(&count.day));
        Ok(sum_by_day(counts))
    }

    /// The ids of the next few completed blocks that have no summary, if there are any.
    pub fn find_blocks_to_summarise(&mut self) -> StoreResult<Option<Range<i64>>> {
        let is_unsummarised = events::id.ge(self.get_first_unsummarised_id()?);
        let query = events::table.select(events::id).filter(is_unsummarised).order(events::id);
        let first_id = with_connection!(self.connection, |connection| query
            .first::<i64>(connection)
            .optional())?;
        let round_to_block = |id: i64| id - id % BLOCK_SIZE;
        let Some(start) = first_id.map(round_to_block) else { return Ok(None) };
        let completed_end = round_to_block(self.get_last_event_id()?.get());
        let end = completed_end.min(start + BLOCKS_PER_TRANSACTION * BLOCK_SIZE);
        Ok((start < end).then_some(start..end))
    }

    fn get_first_unsummarised_id(&mut self) -> StoreResult<i64> {
        let query = blocks::table.select(blocks::first_id).order(blocks::first_id.desc());
        let last = with_connection!(self.connection, |connection| query
            .first::<i64>(connection)
            .optional())?;
        Ok(last.map_or(0, |first_id| first_id + BLOCK_SIZE))
    }

    fn format_event_day(&self) -> &'static str {
        if self.is_postgres() {
            "to_char(occurred_at AT TIME ZONE 'UTC', 'YYYY-MM-DD')"
        } else {
            "substr(occurred_at, 1, 10)"
        }
    }
}

impl WriteTransaction<'_> {
    /// Returns false if there was nothing to summarise, or another instance is doing it.
    pub fn summarise_events(&mut self) -> StoreResult<bool> {
        if !self.try_lock(&[LOCK_KEY])?.is_empty() {
            return Ok(false);
        }
        let Some(ids) = self.find_blocks_to_summarise()? else { return Ok(false) };
        let (is_in_blocks, day) = (format_id_range(&ids), self.format_event_day());
        let statements = format!(
            "INSERT INTO audit_blocks (first_id, earliest, latest)
             SELECT id - id % {BLOCK_SIZE}, min(occurred_at), max(occurred_at)
             FROM audit_events WHERE {is_in_blocks} GROUP BY 1;

             INSERT INTO audit_conflict_days (merchant, day, kind, reason, events)
             SELECT coalesce(merchant, ''), {day}, kind, coalesce(reason, ''), count(*)
             FROM audit_events WHERE {is_in_blocks} AND kind IN ('takeover', 'rejection')
             GROUP BY 1, 2, 3, 4
             ON CONFLICT (merchant, day, kind, reason)
             DO UPDATE SET events = audit_conflict_days.events + excluded.events"
        );
        with_connection!(self.connection, |connection| connection.batch_execute(&statements))?;
        Ok(true)
    }
}

fn sum_by_day(counts: Vec<DailyCount>) -> Vec<ConflictDay> {
    let mut days = BTreeMap::new();
    for DailyCount { day, kind, events } in counts {
        let sums = days.entry(day).or_insert(ConflictDay { day, takeovers: 0, rejections: 0 });
        match kind {
            EventKind::Takeover => sums.takeovers += events,
            _ => sums.rejections += events,
        }
    }
    days.into_values().collect()
}
