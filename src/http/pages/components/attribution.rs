//! Display names of actors. A holder is an unverified label that an agent chooses, so the pages
//! show it only together with the authenticated actor.

use std::collections::HashMap;

use crate::{
    domain::{Event, EventId, EventKind, GrantReference, Result, Revision},
    http::pages::request::PageRequest,
    service::views::DraftHead,
};

/// For example `reorder-bot (as planner-1)`.
fn format_name(actor: Option<&str>, holder: Option<&str>) -> String {
    match (actor, holder) {
        (Some(actor), Some(holder)) if actor != holder => format!("{actor} (as {holder})"),
        (Some(actor), _) => actor.to_owned(),
        (None, Some(holder)) => format!("an agent (as {holder})"),
        (None, None) => "draftfence".to_owned(),
    }
}

pub fn format_event_actor(event: &Event) -> String {
    // The holder of a `revoked` event is the agent whose lease was revoked.
    let own_holder = event.holder.as_deref().filter(|_| event.kind != EventKind::Revoked);
    format_name(event.actor.as_deref(), own_holder)
}

pub fn format_revision_author(revision: &Revision) -> String {
    format_name(Some(&revision.actor), revision.holder.as_deref())
}

/// The authenticated actor of each grant that a set of drafts or events refers to.
pub struct GrantActors(HashMap<GrantReference, String>);

impl GrantActors {
    pub async fn load_for_events(request: &PageRequest<'_>, events: &[Event]) -> Result<Self> {
        let grants = events.iter().filter_map(find_other_grant).map(|(grant, _)| grant).collect();
        request.service.find_grant_actors(&request.context, grants).await.map(Self)
    }

    pub async fn load_for_drafts(
        request: &PageRequest<'_>,
        drafts: impl IntoIterator<Item = &DraftHead>,
    ) -> Result<Self> {
        let grants = drafts.into_iter().filter_map(find_current_grant).map(|(grant, _)| grant);
        request.service.find_grant_actors(&request.context, grants.collect()).await.map(Self)
    }

    /// Formats the holder immediately before `event`, if the event records one.
    pub fn format_other_holder(&self, event: &Event) -> Option<String> {
        find_other_grant(event).map(|grant| self.format_holder(grant))
    }

    pub fn format_current_holder(&self, draft: &DraftHead) -> String {
        find_current_grant(draft).map_or_default(|grant| self.format_holder(grant))
    }

    fn format_holder(&self, (reference, holder): HeldGrant<'_>) -> String {
        format_name(self.0.get(&reference).map(String::as_str), Some(holder))
    }
}

/// A grant and its holder.
type HeldGrant<'a> = (GrantReference, &'a str);

/// The grant that `event` displaced, or that was current when it was rejected.
fn find_other_grant(event: &Event) -> Option<HeldGrant<'_>> {
    let holder = event.previous_holder.as_ref().or(event.current_holder.as_ref())?;
    let reference = GrantReference {
        draft_id: event.draft_id.clone()?,
        generation: event.previous_generation.or(event.high_water_generation)?,
        before_event_id: event.id,
    };
    Some((reference, holder))
}

fn find_current_grant(draft: &DraftHead) -> Option<HeldGrant<'_>> {
    let lease = draft.lease.as_ref()?;
    let draft_id = draft.id.clone();
    let reference =
        GrantReference { draft_id, generation: lease.generation, before_event_id: EventId::MAX };
    Some((reference, &lease.holder))
}
