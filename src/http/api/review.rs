//! Review: flags, edits, files and decisions.

use actix_web::{HttpMessage, HttpResponse, http::StatusCode, web::Bytes};

use super::{ApiRequest, NoQuery, parameters::IfMatchHeader, response};
use crate::{
    domain::{Code, Content, DecisionResults, Result, ValidatedContent},
    service::{
        bulk_decisions::DecisionsRequest,
        review::{DecisionRequest, Review},
        spreadsheets::{EditQuery, ExportQuery, ImportPreview},
        views::DraftView,
    },
    spreadsheets::FileKind,
};

#[derive(serde::Serialize, utoipa::ToSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "only its schema is used")]
enum Edited {
    Saved(DraftView),
    Previewed(ImportPreview),
}

/// Review a draft
///
/// The draft with its flags, what changed since a merchant last edited or returned it, and its
/// latest takeovers and rejections. A deleted draft returns `draft_deleted`.
#[utoipa::path(
    get, path = "/v1/drafts/{id}/review",
    responses(
        (status = 200, body = Review, description = "What a merchant needs to decide", headers(("ETag"))),
    ),
)]
pub async fn review_draft(request: &mut ApiRequest, _: NoQuery) -> Result<HttpResponse> {
    let review = request.service.review_draft(&request.context, request.id()).await?;
    Ok(HttpResponse::Ok()
        .insert_header(response::format_etag(&review.draft.head.etag))
        .json(review))
}

/// Edit a draft
///
/// For merchants, who never wait for a lease. It saves a revision, ends the grant, and leaves the
/// draft `submitted`. JSON replaces the whole content. A CSV or xlsx file replaces the lines: a
/// field for which it has no column is kept, and a quantity of 0 drops the line.
#[utoipa::path(
    post, path = "/v1/drafts/{id}/edits", request_body(content(
        (Content = "application/json"),
        (String = "text/csv", example = json!("sku,quantity\nAR-5381,48\n")),
        ("application/octet-stream"),
    )),
    params(IfMatchHeader, EditQuery),
    responses(
        (status = 200, body = Edited, description = "The draft, or a preview", headers(("ETag"))),
    ),
)]
pub async fn edit_draft(request: &mut ApiRequest, query: EditQuery) -> Result<HttpResponse> {
    let body = request.read_body().await?;
    let (service, context, id) = (&request.service, &request.context, request.id());
    Ok(match (FileKind::from_media_type(request.http.content_type(), &body), query.preview) {
        (Some(kind), true) => {
            HttpResponse::Ok().json(service.preview_import(context, id, kind, body).await?)
        }
        (Some(kind), false) => {
            response::from_draft_write(&service.import_lines(context, id, kind, body).await?)
        }
        (None, true) => {
            let content = parse_content(request, body).await?;
            HttpResponse::Ok().json(service.preview_edit(context, id, content).await?)
        }
        (None, false) => {
            let content = parse_content(request, body).await?;
            response::from_draft_write(&service.edit_draft(context, id, content).await?)
        }
    })
}

async fn parse_content(request: &ApiRequest, body: Bytes) -> Result<ValidatedContent> {
    request.parse_json(body).await.map_err(|error| match error.code {
        Code::UnsupportedMediaType => error.code.with_detail(
            "Send JSON as application/json, CSV as text/csv, or xlsx as application/octet-stream.",
        ),
        _ => error,
    })
}

/// Export a draft as a file
///
/// Safe to send to the supplier, unless `internal` is set. A deleted draft returns `draft_deleted`.
#[utoipa::path(
    get, path = "/v1/drafts/{id}/export", params(ExportQuery),
    responses(
        (status = 200, content(
            (String = "text/csv"),
            ("application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"),
        ), description = "The order", headers(("Content-Disposition"))),
    ),
)]
pub async fn export_draft(request: &mut ApiRequest, query: ExportQuery) -> Result<HttpResponse> {
    let file = request.service.export_draft(&request.context, request.id(), query).await?;
    Ok(file.into())
}

/// Decide a draft
///
/// For merchants. Approve, decline or return an open or submitted draft, which ends its grant; or
/// cancel an approved one. What is approved is exactly the revision that `If-Match` names.
#[utoipa::path(
    post, path = "/v1/drafts/{id}/decision", request_body = DecisionRequest, params(IfMatchHeader),
    responses(
        (status = 200, body = DraftView, description = "The draft, with its new status", headers(("ETag"))),
    ),
)]
pub async fn decide_draft(request: &mut ApiRequest, _: NoQuery) -> Result<HttpResponse> {
    let body = request.read_json().await?;
    let result = request.service.decide_draft(&request.context, request.id(), body).await?;
    Ok(response::from_draft_write(&result))
}

/// Decide many drafts
///
/// For merchants. Each item succeeds or fails independently, and requires its `etag`.
#[utoipa::path(
    post, path = "/v1/decisions", request_body = DecisionsRequest,
    responses(
        (status = 200, body = DecisionResults, description = "One result per item, in order"),
    ),
)]
pub async fn decide_drafts(request: &mut ApiRequest, _: NoQuery) -> Result<HttpResponse> {
    let body = request.read_json().await?;
    let result = request.service.decide_drafts(&request.context, body).await?;
    Ok(response::from_write(StatusCode::OK, &result))
}
