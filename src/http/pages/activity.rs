//! The activity page, which lists takeovers and rejections across drafts, and the event page.

use std::collections::HashMap;

use actix_web::HttpResponse;
use askama::Template;
use chrono::{Days, NaiveTime, Utc};
use serde_json::Value;

use super::{
    components::{
        Chart, DiffTable, EventDescription, FormatForDisplay, GrantActors, describe_event,
    },
    request::{PageRequest, form::build_url},
    response::render_page,
};
use crate::domain::{Code, Content, Diff, Draft, DraftId, Event, EventFilter, EventKind, Result};

const EVENTS_PER_PAGE: u16 = 50;
const PERIOD_OPTIONS: [(u16, &str); 4] =
    [(7, "Last 7 days"), (30, "Last 30 days"), (90, "Last 90 days"), (365, "Last year")];
const KIND_OPTIONS: [(&str, &str); 4] = [
    ("", "Takeovers and rejections"),
    ("takeover", "Takeovers"),
    ("rejection", "Rejections"),
    ("all", "Every event"),
];
const FILTER_PARAMETERS: [&str; 6] = ["kind", "days", "holder", "reason", "merchant", "draft"];

#[derive(Template)]
#[template(path = "activity.html")]
struct ActivityPage<'a> {
    request: &'a PageRequest<'a>,
    days: u16,
    chart: Chart,
    events: Vec<Event>,
    actors: GrantActors,
    drafts: HashMap<DraftId, Draft>,
    next_page_url: Option<String>,
}

#[derive(Template)]
#[template(path = "event.html")]
struct EventPage<'a> {
    request: &'a PageRequest<'a>,
    description: EventDescription,
    event: Event,
    draft: Option<Draft>,
    /// The diff from the stored revision to the rejected content.
    changes: Option<DiffTable>,
}

pub async fn show_activity(request: &PageRequest<'_>) -> Result<HttpResponse> {
    let PageRequest { service, context, form, .. } = request;
    let days = form.parse("days").unwrap_or(30_u16).clamp(1, 365);
    let first_day = Utc::now().date_naive() - Days::new(u64::from(days) - 1);
    let filter = EventFilter {
        draft_id: form.parse("draft"),
        merchant: form.parse("merchant"),
        kind: form.parse("kind"),
        only_conflicts: form.get("kind") != "all",
        reason: form.parse("reason"),
        holder: form.parse("holder"),
        since: Some(first_day.and_time(NaiveTime::MIN).and_utc()),
        until: None,
    };
    let daily_counts = service.count_conflicts_per_day(context, filter.clone()).await?;
    let chart = Chart::new(first_day, days, &daily_counts);
    let limit = i64::from(EVENTS_PER_PAGE) + 1;
    let mut events =
        service.list_latest_events(context, filter, form.parse("before"), limit).await?;
    let has_next_page = events.len() > usize::from(EVENTS_PER_PAGE);
    events.truncate(EVENTS_PER_PAGE.into());
    let next_page_url = events.last().filter(|_| has_next_page).map(|last_event| {
        let filters = FILTER_PARAMETERS.map(|name| (name, form.get(name)));
        build_url("/activity", &[&filters[..], &[("before", &last_event.id.to_string())]].concat())
    });
    let actors = GrantActors::load_for_events(request, &events).await?;
    let draft_ids = events.iter().filter_map(|event| event.draft_id.clone()).collect();
    let drafts = service.find_draft_states(context, draft_ids).await?;
    render_page(&ActivityPage { request, days, chart, events, actors, drafts, next_page_url }, None)
}

pub async fn show_event(request: &PageRequest<'_>) -> Result<HttpResponse> {
    let PageRequest { service, context, form, .. } = request;
    let not_found = |_| Code::NotFound.with_detail("There is no such event.");
    let view = service.get_event(context, request.path_id().parse().map_err(not_found)?).await?;
    let rejected = view.content.map(|json| Content::from_stored(json.get())).transpose()?;
    let event = view.event;
    let actors = GrantActors::load_for_events(request, std::slice::from_ref(&event)).await?;
    let description = describe_event(&event, &actors, rejected.as_ref());
    let mut page = EventPage { request, description, event, draft: None, changes: None };
    if let (Some(id), Some(revision)) = (&page.event.draft_id, page.event.revision) {
        page.draft = Some(service.get_draft_state(context, id.as_str()).await?);
        if let Some(rejected) = &rejected {
            let stored = service.get_revision(context, id.as_str(), revision).await?.content;
            let diff = Diff::compute(&Content::from_stored(stored.get())?, rejected);
            let table = DiffTable::new(&diff, form.parse_page_number());
            page.changes = Some(DiffTable { column_labels: ["Kept", "Refused"], ..table });
        }
    }
    render_page(&page, None)
}

impl ActivityPage<'_> {
    fn find_draft(&self, event: &Event) -> Option<&Draft> {
        self.drafts.get(event.draft_id.as_ref()?)
    }
}

/// Returns the non-null columns of `event`, under their names in `audit_events`.
fn list_columns(event: &Event) -> Vec<(String, String)> {
    let Ok(Value::Object(columns)) = serde_json::to_value(event) else { return Vec::new() };
    let to_text = |value: Value| value.as_str().map_or(value.to_string(), Into::into);
    let non_null = columns.into_iter().filter(|(_, value)| !value.is_null());
    non_null.map(|(name, value)| (name, to_text(value))).collect()
}
