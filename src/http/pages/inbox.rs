//! The inbox page and bulk approval.

use actix_web::HttpResponse;
use askama::Template;

use super::{
    components::{FormatForDisplay, GrantActors},
    request::{PageRequest, form::build_url},
    response::{describe_error_code, redirect_to, render_page},
};
use crate::{
    domain::{Code, Decision, Delivery, Result, Status},
    input,
    service::{
        bulk_decisions::{DECISIONS_MAX, DecisionItem, DecisionsRequest},
        inbox::{COUNT_MAX, Inbox},
        listing::{DraftItem, ListQuery},
        review::DecisionRequest,
    },
};

const DRAFTS_PER_PAGE: &str = "100";
/// The first two use an index, so they are available at any draft count.
const SORT_OPTIONS: [(&str, &str); 5] = [
    ("created_at", "Oldest first"),
    ("-created_at", "Newest first"),
    ("order_by", "Order-by date"),
    ("-total", "Largest total"),
    ("supplier", "Supplier"),
];

#[derive(Template)]
#[template(path = "inbox.html")]
struct InboxPage<'a> {
    request: &'a PageRequest<'a>,
    query: InboxQuery<'a>,
    inbox: Inbox,
    actors: GrantActors,
    approvals: Option<ApprovalResults>,
    failed_deliveries: Vec<Delivery>,
}

struct InboxQuery<'a> {
    status: Status,
    search: &'a str,
    sort: &'a str,
    cursor: &'a str,
}

#[derive(Default)]
struct ApprovalResults {
    approved_count: usize,
    failures: Vec<FailedApproval>,
    /// The database did not respond for these drafts, so their approval may still commit.
    unknown_count: usize,
}

struct FailedApproval {
    draft_id: String,
    label: String,
    cause: String,
}

pub async fn show_inbox(request: &PageRequest<'_>) -> Result<HttpResponse> {
    render_inbox(request, None).await
}

/// Each checkbox's value is the etag of its row, so only the displayed revisions are approved.
pub async fn approve_drafts(request: &PageRequest<'_>) -> Result<HttpResponse> {
    let PageRequest { service, context, form, .. } = request;
    let mut items = Vec::new();
    for (name, etag) in &form.fields {
        let Some(id) = name.strip_prefix("approve.") else { continue };
        let request = DecisionRequest { decision: Decision::Approve, comment: None };
        items.push(DecisionItem { id: id.to_owned(), etag: Some(etag.clone()), request });
    }
    if items.len() > DECISIONS_MAX {
        return Err(Code::TooLarge.with_detail(format!("Approve at most {DECISIONS_MAX} at once.")));
    }
    let results = service.decide_drafts(context, DecisionsRequest { items }).await?;
    let mut approvals = ApprovalResults::default();
    for result in results.value.items {
        match result.code {
            None => approvals.approved_count += 1,
            Some(_) if result.may_have_taken_effect == Some(true) => approvals.unknown_count += 1,
            Some(code) => {
                let label = match service.get_draft_state(context, &result.id).await {
                    Ok(draft) => format!("{} {}", draft.number, draft.summary.supplier),
                    Err(_) => "A draft".to_owned(),
                };
                let detail = result.detail.unwrap_or_default();
                let cause = describe_error_code(code).map_or(detail, str::to_owned);
                approvals.failures.push(FailedApproval { draft_id: result.id, label, cause });
            }
        }
    }
    render_inbox(request, Some(approvals)).await
}

pub async fn redirect_to_next_draft(request: &PageRequest<'_>) -> Result<HttpResponse> {
    let after = request.form.parse::<String>("after");
    let next = request.service.find_next_to_review(&request.context, after.as_deref()).await?;
    Ok(redirect_to(&next.map_or_else(|| "/".to_owned(), |id| format!("/drafts/{id}"))))
}

async fn render_inbox(
    request: &PageRequest<'_>,
    approvals: Option<ApprovalResults>,
) -> Result<HttpResponse> {
    let PageRequest { service, context, form, .. } = request;
    let status = form.parse("status").unwrap_or(Status::Submitted);
    let sort = match form.get("sort") {
        "" if status.is_undecided() => "created_at",
        "" => "-created_at",
        sort => sort,
    };
    let search = form.get("q").trim();
    let mut query = InboxQuery { status, search, sort, cursor: form.get("cursor") };
    let inbox = service.get_inbox(context, query.to_list_query()?).await?;
    if !inbox.is_sortable && !sort.ends_with("created_at") {
        query = InboxQuery { sort: "created_at", cursor: "", ..query };
    }
    let failed_deliveries = service.list_failed_deliveries(context).await?;
    let drafts = inbox.page.items.iter().map(|item| &item.head);
    let actors = GrantActors::load_for_drafts(request, drafts).await?;
    render_page(&InboxPage { request, query, inbox, actors, approvals, failed_deliveries }, None)
}

impl InboxQuery<'_> {
    fn to_list_query(&self) -> Result<ListQuery> {
        let pairs = [
            ("status", self.status.into()),
            ("search", self.search),
            ("sort", self.sort),
            ("cursor", self.cursor),
            ("limit", DRAFTS_PER_PAGE),
        ];
        let non_empty = pairs.into_iter().filter(|(_, value)| !value.is_empty());
        let pairs: Vec<_> = non_empty.map(|(name, value)| (name.into(), value.into())).collect();
        input::from_pairs(&pairs)
    }

    fn build_tab_url(&self, status: &Status) -> String {
        build_url("/", &[("status", status.into()), ("q", self.search)])
    }

    fn build_page_url(&self, cursor: &str) -> String {
        let Self { status, search, sort, .. } = *self;
        build_url(
            "/",
            &[("status", status.into()), ("q", search), ("sort", sort), ("cursor", cursor)],
        )
    }
}

impl InboxPage<'_> {
    fn list_sort_options(&self) -> &'static [(&'static str, &'static str)] {
        if self.inbox.is_sortable { &SORT_OPTIONS } else { &SORT_OPTIONS[..2] }
    }

    /// Returns each non-empty group with its heading, flagged drafts first.
    fn group_drafts(&self) -> Vec<(&'static str, Vec<&DraftItem>)> {
        let (unflagged, flagged): (Vec<_>, Vec<_>) =
            self.inbox.page.items.iter().partition(|item| item.flags.is_empty());
        let heading = if self.query.status.is_undecided() { "No flags" } else { "Orders" };
        let groups = [("Needs a look", flagged), (heading, unflagged)];
        groups.into_iter().filter(|(_, items)| !items.is_empty()).collect()
    }
}
