//! A draft's recent revisions and events. They remain readable after it is deleted.

use std::collections::{HashMap, HashSet};

use super::{RequestContext, Service};
use crate::{
    domain::{Draft, DraftId, Event, EventFilter, GrantReference, Result, Revision},
    store::EventSearch,
};

const REVISIONS_MAX: i64 = 100;
const EVENTS_MAX: i64 = 200;

pub struct History {
    pub draft: Draft,
    /// Oldest first.
    pub revisions: Vec<Revision>,
    /// Oldest first.
    pub events: Vec<Event>,
}

impl Service {
    /// A draft without its content, even if it was deleted.
    pub async fn get_draft_state(&self, context: &RequestContext, id: &str) -> Result<Draft> {
        self.read_any_draft(context, id, |_, draft| Ok(draft)).await
    }

    /// The same for several drafts. Those outside the principal's scope are omitted.
    pub async fn find_draft_states(
        &self,
        context: &RequestContext,
        ids: HashSet<DraftId>,
    ) -> Result<HashMap<DraftId, Draft>> {
        let scope = context.clone_scope();
        self.read(context, move |transaction| {
            let mut drafts = HashMap::new();
            for id in ids {
                drafts.extend(transaction.find_draft(&scope, &id)?.map(|draft| (id, draft)));
            }
            Ok(drafts)
        })
        .await
    }

    /// The name of the API key that acquired each of `grants`.
    pub async fn find_grant_actors(
        &self,
        context: &RequestContext,
        grants: Vec<GrantReference>,
    ) -> Result<HashMap<GrantReference, String>> {
        if grants.is_empty() {
            return Ok(HashMap::new());
        }
        let scope = context.clone_scope();
        self.read(context, move |transaction| transaction.find_grant_actors(&scope, &grants)).await
    }

    pub async fn get_draft_history(&self, context: &RequestContext, id: &str) -> Result<History> {
        let scope = context.clone_scope();
        self.read_any_draft(context, id, move |transaction, draft| {
            let after = (draft.revision.get() - REVISIONS_MAX).into();
            let revisions = transaction.list_revisions(&draft, after, REVISIONS_MAX)?;
            let filter = EventFilter::for_draft(&draft.id);
            let mut events =
                transaction.list_events(&EventSearch::newest_first(&scope, &filter, EVENTS_MAX))?;
            events.reverse();
            Ok(History { draft, revisions, events })
        })
        .await
    }
}
