//! All matching events as a file. Each chunk is a short read of its own, so memory stays constant
//! and no snapshot is held while a slow client reads.

use super::{
    RequestContext, Service,
    audit::{AuditQuery, require_audit_access, resolve_cursor},
    pagination::encode_cursor,
};
use crate::{
    domain::{Error, EventFilter, EventId, EventPosition, Result},
    spreadsheets::EventFormat,
    store::EventSearch,
};

/// A search costs as much as loading several hundred events, so each finds many.
const CHUNK_EVENTS_MAX: i64 = 4000;
/// An event may have a long comment, so a chunk is loaded in parts and ends once it exceeds this.
const CHUNK_BYTES_MAX: usize = 1 << 20;
const EVENTS_PER_QUERY: usize = 1000;

/// An export in progress. It does not include events that were stored after it began.
#[derive(Clone)]
pub struct EventExport {
    filter: EventFilter,
    format: EventFormat,
    next_id: EventId,
    end: Option<EventPosition>,
}

impl EventExport {
    /// Resumes the feed, or a later export, after this export.
    pub fn next_cursor(&self) -> Option<String> {
        self.end.as_ref().map(encode_cursor)
    }
}

impl Service {
    /// It uses the query's `cursor`, and ignores its `limit`.
    pub async fn begin_event_export(
        &self,
        context: &RequestContext,
        query: AuditQuery,
        format: EventFormat,
    ) -> Result<EventExport> {
        require_audit_access(context, &query.filter)?;
        self.read(context, move |transaction| {
            let next_id = resolve_cursor(transaction, query.page.cursor.as_ref())?.next();
            let last_id = transaction.get_last_event_id()?;
            let end = transaction.find_event_position(last_id)?;
            Ok(EventExport { filter: query.filter, format, next_id, end })
        })
        .await
    }

    /// Returns `None` after the last chunk.
    pub async fn read_event_export_chunk(
        &self,
        context: &RequestContext,
        export: &mut EventExport,
    ) -> Result<Option<Vec<u8>>> {
        let EventExport { filter, format, next_id, end } = export.clone();
        let scope = context.clone_scope();
        let chunk = self.read(context, move |transaction| {
            // This fails after a restore, so that one file never mixes two histories.
            let end_id = resolve_cursor(transaction, end.as_ref())?.next();
            let search =
                EventSearch::oldest_first(&scope, &filter, next_id..end_id, CHUNK_EVENTS_MAX);
            let (mut last_id, mut rows) = (None, Vec::new());
            for ids in transaction.search_event_ids(&search)?.chunks(EVENTS_PER_QUERY) {
                rows.extend(
                    format.encode_rows(&transaction.load_events(ids)?).map_err(Error::internal)?,
                );
                last_id = ids.last().copied();
                if rows.len() >= CHUNK_BYTES_MAX {
                    break;
                }
            }
            Ok(last_id.map(|id| (id, rows)))
        });
        let Some((last_id, rows)) = chunk.await? else { return Ok(None) };
        export.next_id = last_id.next();
        Ok(Some(rows))
    }
}
