//! Reading `audit_events`.

use diesel::prelude::*;

use super::{EventSearch, audit_events::EventRow};
use crate::{
    domain::{Event, EventId, EventOrder, EventPosition, Scope},
    store::{
        ReadTransaction, StoreResult,
        schema::{audit_events as events, rejected_contents},
    },
};

impl ReadTransaction<'_> {
    pub fn list_events(&mut self, search: &EventSearch<'_>) -> StoreResult<Vec<Event>> {
        let ids = self.search_event_ids(search)?;
        let mut events = self.load_events(&ids)?;
        if search.order == EventOrder::NewestFirst {
            events.reverse();
        }
        Ok(events)
    }

    /// Oldest first. It checks no scope, so `ids` must come from [`Self::search_event_ids`].
    pub fn load_events(&mut self, ids: &[EventId]) -> StoreResult<Vec<Event>> {
        let ids: Vec<i64> = ids.iter().map(|id| id.get()).collect();
        let (Some(&min_id), Some(&max_id)) = (ids.iter().min(), ids.iter().max()) else {
            return Ok(Vec::new());
        };
        let sorted = events::table.order(events::id);
        // An unfiltered export has no gaps, and a range is far cheaper than one lookup per id.
        let is_contiguous = usize::try_from(max_id - min_id + 1) == Ok(ids.len());
        let rows = if is_contiguous {
            load_rows!(self, EventRow, sorted.filter(events::id.between(min_id, max_id)))
        } else {
            load_rows!(self, EventRow, sorted.filter(events::id.eq_any(ids)))
        };
        Ok(rows.map(Event::from).collect())
    }

    pub fn find_event(&mut self, scope: &Scope, id: EventId) -> StoreResult<Option<Event>> {
        let event = self.load_events(&[id])?.pop();
        Ok(event.filter(|event| scope.includes(&Scope::from_merchant(event.merchant.clone()))))
    }

    /// Returns `None` if the store has no event with this `id`.
    pub fn find_event_position(&mut self, id: EventId) -> StoreResult<Option<EventPosition>> {
        let query = events::table.find(id.get()).select(events::epoch);
        let epoch = with_connection!(self.connection, |connection| query
            .get_result(connection)
            .optional())?;
        Ok(epoch.map(|epoch| EventPosition { id, epoch }))
    }

    /// The JSON that a rejected PUT tried to write, if it was stored.
    pub fn find_rejected_content(&mut self, event: &Event) -> StoreResult<Option<String>> {
        let query =
            rejected_contents::table.find(event.id.get()).select(rejected_contents::content);
        let json: Option<String> = with_connection!(self.connection, |connection| query
            .get_result(connection)
            .optional())?;
        self.track_buffer_size(json.as_deref());
        Ok(json)
    }
}
