//! Checks the stored history against the guarantees. It uses short reads and holds one page of each
//! table at a time, so it can run beside a server.

mod cursor;
mod replay;

use std::sync::Arc;

pub use self::replay::Violation;
use self::{
    cursor::{Cursor, PAGE_SIZE, Row, RowKey},
    replay::{Guarantee, Replay},
};
use crate::{
    domain::{Draft, DraftId, Event, EventFilter, EventId, Result, RevisionNumber, Scope},
    store::{EventSearch, Store, StoredRevision},
};

const EVENT_IDS_PER_PAGE: i64 = 10_000;
/// Progress is reported after this many rows of one table.
const PROGRESS_INTERVAL: u64 = 256;

/// The number of rows that have been checked.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub drafts: u64,
    pub revisions: u64,
    /// Only events about drafts.
    pub events: u64,
    pub events_in_store: u64,
}

/// Reports each violation as it is found. Each draft is checked as of one snapshot.
pub async fn verify_store(
    store: &Arc<Store>,
    report_violation: &mut dyn FnMut(Violation),
    report_progress: &dyn Fn(Progress),
) -> Result<Progress> {
    let mut verifier = Verifier {
        store,
        report_progress,
        progress: Progress::default(),
        revisions: Cursor::new(store),
        events: Cursor::new(store),
    };
    verifier.find_event_gaps(report_violation).await?;
    let mut last_draft_id = DraftId::default();
    loop {
        // Revisions and events never change, so these bounds let later reads match this snapshot.
        let page = store.read(move |store| {
            Ok((store.list_drafts_after(&last_draft_id, PAGE_SIZE)?, store.get_last_event_id()?))
        });
        let (drafts, last_event_id) = page.await?;
        // The buffered rows are older than this page of drafts.
        verifier.revisions.clear_buffer();
        verifier.events.clear_buffer();
        let Some((last_draft, _)) = drafts.last() else {
            verifier.find_orphaned_events(None, last_event_id, report_violation).await?;
            return Ok(verifier.progress);
        };
        last_draft_id = last_draft.id.clone();
        for (draft, last_revision) in &drafts {
            verifier.find_orphaned_events(Some(&draft.id), last_event_id, report_violation).await?;
            verifier
                .replay_draft(Replay::new(draft, report_violation), *last_revision, last_event_id)
                .await?;
        }
    }
}

struct Verifier<'a> {
    store: &'a Arc<Store>,
    report_progress: &'a dyn Fn(Progress),
    progress: Progress,
    revisions: Cursor<'a, StoredRevision>,
    events: Cursor<'a, Event>,
}

impl Verifier<'_> {
    /// Event ids count from 1 without gaps, so a deleted row shows even if it changed no draft.
    async fn find_event_gaps(&mut self, report: &mut dyn FnMut(Violation)) -> Result<()> {
        let last_id = self.store.read(|store| store.get_last_event_id()).await?;
        self.progress.events_in_store = last_id.get().unsigned_abs();
        let mut expected_id = EventId::FIRST;
        while expected_id <= last_id {
            let page = self.store.read(move |store| {
                let (filter, ids) = (EventFilter::default(), expected_id..EventId::MAX);
                store.search_event_ids(&EventSearch::oldest_first(
                    &Scope::All,
                    &filter,
                    ids,
                    EVENT_IDS_PER_PAGE,
                ))
            });
            let ids = page.await?;
            for id in if ids.is_empty() { vec![last_id.next()] } else { ids } {
                if id > expected_id {
                    let detail =
                        format!("audit rows {expected_id} to {} are missing", id.previous());
                    report(Violation { guarantee: Guarantee::Recorded, draft_id: None, detail });
                }
                expected_id = id.next();
            }
            (self.report_progress)(self.progress);
        }
        Ok(())
    }

    /// An event that sorts before `next_draft_id` is about a draft whose row is missing.
    async fn find_orphaned_events(
        &mut self,
        next_draft_id: Option<&DraftId>,
        last_event_id: EventId,
        report: &mut dyn FnMut(Violation),
    ) -> Result<()> {
        let is_orphaned = |(draft_id, _): &RowKey| next_draft_id.is_none_or(|next| draft_id < next);
        while let Some(event) = self.events.next_if(is_orphaned).await? {
            self.events.skip_through((event.key().0, i64::MAX));
            if event.id <= last_event_id {
                let detail = "it has audit rows, but no row in drafts".to_owned();
                report(Violation {
                    guarantee: Guarantee::Recorded,
                    draft_id: event.draft_id,
                    detail,
                });
            }
        }
        Ok(())
    }

    async fn replay_draft(
        &mut self,
        mut replay: Replay<'_>,
        last_revision: RevisionNumber,
        last_event_id: EventId,
    ) -> Result<()> {
        let draft = replay.draft;
        let is_at_most =
            |last: i64| move |(id, number): &RowKey| *id == draft.id && *number <= last;
        self.revisions.skip_through((draft.id.clone(), 0));
        loop {
            let event = self.events.next_if(is_at_most(last_event_id.get())).await?;
            let due_revision =
                event.as_ref().map_or(last_revision, |event| event.revision.unwrap_or_default());
            while let Some(revision) =
                self.revisions.next_if(is_at_most(due_revision.get())).await?
            {
                let content = match revision.content {
                    Some(content) => content,
                    None => self.load_content(draft.clone(), revision.head.revision).await?,
                };
                replay.apply_revision(&revision.head, &content);
                self.increment(|progress| &mut progress.revisions);
            }
            let Some(event) = event else { break };
            replay.apply_event(&event);
            self.increment(|progress| &mut progress.events);
        }
        replay.finish();
        self.events.skip_through((draft.id.clone(), i64::MAX));
        self.increment(|progress| &mut progress.drafts);
        Ok(())
    }

    async fn load_content(&self, draft: Draft, revision: RevisionNumber) -> Result<String> {
        self.store.read(move |store| store.load_content_json(&draft, revision)).await
    }

    fn increment(&mut self, select_counter: fn(&mut Progress) -> &mut u64) {
        let counter = select_counter(&mut self.progress);
        *counter += 1;
        if counter.is_multiple_of(PROGRESS_INTERVAL) {
            (self.report_progress)(self.progress);
        }
    }
}
