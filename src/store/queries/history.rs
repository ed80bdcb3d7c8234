//! The whole history, page by page and sorted by draft, for `verify`.

use diesel::{
    dsl::sql,
    prelude::*,
    sql_types::{BigInt, Bool, Nullable, Text},
};

use super::{
    EventSearch, RevisionKey, audit_events::EventRow, draft_row::DraftRow, revisions::RevisionRow,
};
use crate::{
    domain::{Draft, DraftId, Event, EventFilter, EventId, Revision, RevisionNumber, Scope},
    store::{
        ReadTransaction, StoreResult,
        schema::{audit_events, draft_revisions, drafts},
    },
};

pub struct StoredRevision {
    pub draft_id: DraftId,
    pub head: Revision,
    /// `None` above 16 KiB, so that a page stays small.
    pub content: Option<String>,
}

impl ReadTransaction<'_> {
    /// Each draft comes with the number of its last stored revision.
    pub fn list_drafts_after(
        &mut self,
        id: &DraftId,
        limit: i64,
    ) -> StoreResult<Vec<(Draft, RevisionNumber)>> {
        let last_revision = sql::<BigInt>(
            "coalesce((SELECT max(revision) FROM draft_revisions WHERE draft_id = drafts.id), 0)",
        );
        let query = drafts::table.filter(drafts::id.gt(id.as_str())).order(drafts::id).limit(limit);
        let rows: Vec<(DraftRow, RevisionNumber)> =
            with_connection!(self.connection, |connection| {
                query.select((DraftRow::as_select(), last_revision)).load(connection)
            })?;
        Ok(rows.into_iter().map(|(row, last)| (row.into_draft(self.epoch()), last)).collect())
    }

    pub fn list_revisions_after(
        &mut self,
        (after_id, after_revision): RevisionKey<'_>,
        limit: i64,
    ) -> StoreResult<Vec<StoredRevision>> {
        use draft_revisions::{draft_id, revision, table};
        let small_content =
            sql::<Nullable<Text>>("CASE WHEN octet_length(content) <= 16384 THEN content END");
        // A row comparison seeks in the primary key.
        let is_after = sql::<Bool>("(draft_id, revision) > (")
            .bind::<Text, _>(after_id.as_str())
            .sql(", ")
            .bind::<BigInt, _>(after_revision.get())
            .sql(")");
        let query = table.filter(is_after).order((draft_id, revision)).limit(limit);
        let rows: Vec<(DraftId, RevisionRow, Option<String>)> =
            with_connection!(self.connection, |connection| {
                query.select((draft_id, RevisionRow::as_select(), small_content)).load(connection)
            })?;
        let convert_row = |(id, row, content)| StoredRevision {
            draft_id: id,
            head: Revision::from(row),
            content,
        };
        Ok(rows.into_iter().map(convert_row).collect())
    }

    /// Up to `limit` events, sorted by draft and id, after the event `last_id` of `draft_id`.
    ///
    /// The index is sorted by draft, kind and id. So small drafts are read whole and sorted here,
    /// and a draft that fills a page is read by an audit search, which merges its kinds.
    pub fn list_events_after(
        &mut self,
        draft_id: &DraftId,
        last_id: EventId,
        limit: i64,
    ) -> StoreResult<Vec<Event>> {
        let rest_of_draft = self.list_draft_events_after(draft_id, last_id, limit)?;
        if !rest_of_draft.is_empty() {
            return Ok(rest_of_draft);
        }
        self.prefer_indexes()?;
        let query = audit_events::table
            .filter(audit_events::draft_id.gt(draft_id.as_str()))
            .order((audit_events::draft_id, audit_events::kind, audit_events::id))
            .limit(limit);
        let mut events: Vec<_> = load_rows!(self, EventRow, query).map(Event::from).collect();
        let is_full = i64::try_from(events.len()) == Ok(limit);
        let partial_draft_id =
            events.last().filter(|_| is_full).and_then(|last| last.draft_id.clone());
        events.retain(|event| event.draft_id != partial_draft_id);
        events.sort_by_cached_key(|event| (event.draft_id.clone(), event.id));
        match partial_draft_id {
            Some(id) if events.is_empty() => {
                self.list_draft_events_after(&id, EventId::ZERO, limit)
            }
            _ => Ok(events),
        }
    }

    fn list_draft_events_after(
        &mut self,
        draft_id: &DraftId,
        last_id: EventId,
        limit: i64,
    ) -> StoreResult<Vec<Event>> {
        let (filter, ids) = (EventFilter::for_draft(draft_id), last_id.next()..EventId::MAX);
        self.list_events(&EventSearch::oldest_first(&Scope::All, &filter, ids, limit))
    }
}
