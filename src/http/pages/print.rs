//! The printable order for the supplier, without the rationale, reasons or stock figures.

use actix_web::HttpResponse;
use askama::Template;

use super::{
    components::{FormatForDisplay, compute_line_amount, pad_unit_cost},
    request::PageRequest,
    response::render_page,
};
use crate::{
    domain::{Content, Result, Status},
    service::views::DraftHead,
};

#[derive(Template)]
#[template(path = "print.html")]
struct PrintPage {
    head: DraftHead,
    content: Content,
    watermark: Option<&'static str>,
}

pub async fn show_print_view(request: &PageRequest<'_>) -> Result<HttpResponse> {
    let draft = request.service.get_draft(&request.context, request.path_id()).await?;
    let content = Content::from_stored(draft.content.get())?;
    let watermark = match draft.head.status {
        Status::Approved => None,
        Status::Cancelled => Some("CANCELLED"),
        _ => Some("DRAFT"),
    };
    render_page(&PrintPage { head: draft.head, content, watermark }, None)
}
