//! The review page of one draft.

use actix_web::HttpResponse;
use askama::Template;

use super::{
    components::{
        DiffTable, EventDescription, FormatForDisplay, GrantActors, LineEdits, LineFilter,
        LineTable, RebasedEdits, describe_events,
    },
    request::PageRequest,
    response::{redirect_to, render_page},
};
use crate::{
    auth::Permission,
    domain::{
        Code, Content, DeliveryLog, Diff, Result, RevisionNumber, Status, parse_etag_revision,
    },
    service::{pagination::PageQuery, views::DraftHead},
};

const CONFLICTS_SHOWN_MAX: usize = 4;

#[derive(Template)]
#[template(path = "draft.html")]
struct DraftPage<'a> {
    request: &'a PageRequest<'a>,
    head: &'a DraftHead,
    content: &'a Content,
    is_editable: bool,
    lines: LineTable<'a>,
    /// The changes since a merchant last edited or returned the draft.
    changes: Option<DiffTable>,
    /// The changes since the revision that the posted form was rendered from.
    concurrent_changes: Option<DiffTable>,
    edits: &'a RebasedEdits,
    conflicts: Vec<EventDescription>,
    actors: GrantActors,
    deliveries: Option<DeliveryLog>,
    flash: Option<FlashMessage>,
}

pub struct FlashMessage {
    /// `None` for a success message. It determines the response's HTTP status.
    pub error_code: Option<Code>,
    pub text: String,
}

pub async fn show_draft(request: &PageRequest<'_>) -> Result<HttpResponse> {
    match render_draft(request, None, None).await {
        Err(error) if error.code == Code::DraftDeleted => {
            Ok(redirect_to(&format!("/drafts/{}/history", request.path_id())))
        }
        result => result,
    }
}

/// `pages.js` polls this to detect a concurrent change.
pub async fn get_state(request: &PageRequest<'_>) -> Result<HttpResponse> {
    let draft = request.service.get_draft_state(&request.context, request.path_id()).await?;
    Ok(HttpResponse::Ok().json(format!("{} {}", draft.etag, draft.status)))
}

/// Renders the current revision, with `unsaved_edits` rebased onto it.
pub async fn render_draft(
    request: &PageRequest<'_>,
    flash: Option<FlashMessage>,
    unsaved_edits: Option<LineEdits>,
) -> Result<HttpResponse> {
    let PageRequest { service, context, form, .. } = request;
    let review = service.review_draft(context, request.path_id()).await?;
    let head = &review.draft.head;
    let content = Content::from_stored(review.draft.content.get())?;
    let is_undecided = head.status.is_undecided();

    let stale_edits = unsaved_edits.as_ref().filter(|_| head.etag != form.get("etag"));
    let concurrent_diff = stale_edits.map(|edits| Diff::compute(&edits.base, &content));
    let editable_lines = if is_undecided { &content.lines[..] } else { &[] };
    let edits = unsaved_edits.map_or_default(|edits| edits.rebase_onto(editable_lines));
    let diff = review.changes.as_ref().filter(|diff| is_undecided && !diff.is_empty());
    let conflicts = &review.events[review.events.len().saturating_sub(CONFLICTS_SHOWN_MAX)..];
    let mut deliveries = None;
    if !is_undecided {
        let log = service.list_deliveries(context, head.id.as_str(), PageQuery::default()).await?;
        deliveries = Some(log).filter(|log| !log.deliveries.is_empty());
    }
    let page = DraftPage {
        request,
        head,
        content: &content,
        is_editable: is_undecided && request.can_review(),
        lines: LineTable::new(&content, &review.flags, diff, &edits, LineFilter::from_form(form)),
        changes: diff.map(|diff| DiffTable::new(diff, 1)),
        concurrent_changes: concurrent_diff.map(|diff| DiffTable::new(&diff, 1)),
        edits: &edits,
        conflicts: describe_events(request, conflicts).await?,
        actors: GrantActors::load_for_drafts(request, [head]).await?,
        deliveries,
        flash: flash.or_else(|| FlashMessage::from_action(form.get("done"), head)),
    };
    render_page(&page, page.flash.as_ref().and_then(|flash| flash.error_code))
}

impl FlashMessage {
    pub fn success(text: &str) -> Self {
        Self { error_code: None, text: text.to_owned() }
    }

    /// The message after a redirect, or `None` if the draft's status contradicts `action`.
    fn from_action(action: &str, head: &DraftHead) -> Option<Self> {
        let text = match (action, head.status) {
            ("save", Status::Submitted) => "Your changes are saved.",
            ("approve", Status::Approved) => &format!("Approved, at revision {}.", head.revision),
            ("decline", Status::Declined) => "Declined.",
            ("return", Status::Open) => "Returned to the agents.",
            ("cancel", Status::Cancelled) => "The order is cancelled.",
            _ => return None,
        };
        Some(Self::success(text))
    }
}
