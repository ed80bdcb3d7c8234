//! A draft's history page: its timeline, its revisions, and a diff between any two of them.

use actix_web::HttpResponse;
use askama::Template;

use super::{
    components::{DiffTable, FormatForDisplay, Timeline, describe_events, format_revision_author},
    request::PageRequest,
    response::render_page,
};
use crate::{
    domain::{Draft, Result, Revision, RevisionNumber, Status},
    service::{history::History, revisions::DiffQuery},
};

#[derive(Template)]
#[template(path = "history.html")]
struct HistoryPage<'a> {
    request: &'a PageRequest<'a>,
    draft: Draft,
    /// The latest revisions, oldest first.
    revisions: Vec<Revision>,
    timeline: Timeline,
    from: RevisionNumber,
    to: RevisionNumber,
    changes: DiffTable,
}

pub async fn show_history(request: &PageRequest<'_>) -> Result<HttpResponse> {
    let PageRequest { service, context, form, .. } = request;
    let history = service.get_draft_history(context, request.path_id()).await?;
    let timeline = Timeline::new(&history, describe_events(request, &history.events).await?);
    let History { draft, revisions, .. } = history;

    let latest = draft.revision;
    let to = form.parse("to").unwrap_or(latest).clamp(RevisionNumber::FIRST, latest);
    let from = form.parse("from").unwrap_or(to.previous()).clamp(RevisionNumber::FIRST, latest);
    let query = DiffQuery { from: Some(from), to: Some(to) };
    let diff = service.diff_revisions(context, request.path_id(), query).await?;
    let changes = DiffTable::new(&diff, form.parse_page_number());
    render_page(&HistoryPage { request, draft, revisions, timeline, from, to, changes }, None)
}

impl HistoryPage<'_> {
    fn has_earlier_revisions(&self) -> bool {
        self.revisions.first().is_some_and(|first| first.revision > RevisionNumber::FIRST)
    }
}
