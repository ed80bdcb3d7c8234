//! Drafts and their revisions.

use actix_web::{
    HttpResponse,
    http::{StatusCode, header},
};

use super::{
    ApiRequest, NoQuery,
    parameters::{FencingHeaders, OptionalFencingHeaders, Pagination},
    response,
};
use crate::{
    domain::{Content, Diff, DraftFilter, Result, Revision, RevisionNumber},
    service::{
        drafts::{CreateRequest, CreatedDraft, Saved},
        listing::{DraftItem, ListQuery},
        pagination::{Page, PageQuery},
        revisions::{DiffQuery, RevisionView},
        views::DraftView,
    },
};

/// Create a draft
///
/// It starts `open`, or `submitted` if a merchant creates it with lines. A `reference` in use
/// returns `reference_taken`, with the other draft's id. A `lease` on a draft with an external
/// authority returns `outside_authority`.
#[utoipa::path(
    post, path = "/v1/drafts", request_body = CreateRequest,
    responses(
        (status = 201, body = CreatedDraft, description = "Revision 1", headers(("ETag"), ("Location"))),
    ),
)]
pub async fn create_draft(request: &mut ApiRequest, _: NoQuery) -> Result<HttpResponse> {
    let body = request.read_json().await?;
    let result = request.service.create_draft(&request.context, body).await?;
    let draft = &result.value.draft.head;
    Ok(response::build(StatusCode::CREATED, &result)
        .insert_header((header::LOCATION, format!("/v1/drafts/{}", draft.id)))
        .insert_header(response::format_etag(&draft.etag))
        .json(&result.value))
}

/// List drafts
///
/// Items have no lines. A page may be short; only a null `next_cursor` ends the list.
#[utoipa::path(
    get, path = "/v1/drafts", params(DraftFilter, ListQuery, Pagination),
    responses((status = 200, body = Page<DraftItem>, description = "One page")),
)]
pub async fn list_drafts(request: &mut ApiRequest, query: ListQuery) -> Result<HttpResponse> {
    let page = request.service.list_drafts(&request.context, query).await?;
    Ok(HttpResponse::Ok().json(page))
}

/// Read a draft
///
/// A deleted draft returns `draft_deleted`.
#[utoipa::path(
    get, path = "/v1/drafts/{id}",
    responses((status = 200, body = DraftView, description = "The draft", headers(("ETag")))),
)]
pub async fn get_draft(request: &mut ApiRequest, _: NoQuery) -> Result<HttpResponse> {
    let draft = request.service.get_draft(&request.context, request.id()).await?;
    Ok(HttpResponse::Ok().insert_header(response::format_etag(&draft.head.etag)).json(draft))
}

/// Save a revision
///
/// For the agent that holds the draft. The body replaces the whole content, and the lease is
/// extended. A generation below the high-water generation changes nothing, and is audited.
#[utoipa::path(
    put, path = "/v1/drafts/{id}", request_body = Content, params(FencingHeaders),
    responses(
        (status = 200, body = Saved, description = "The revision is durable", headers(("ETag"))),
    ),
)]
pub async fn save_revision(request: &mut ApiRequest, _: NoQuery) -> Result<HttpResponse> {
    let content = request.read_json().await?;
    let result = request.service.save_revision(&request.context, request.id(), content).await?;
    let etag = response::format_etag(&result.value.etag);
    Ok(response::build(StatusCode::OK, &result).insert_header(etag).json(&result.value))
}

/// Submit a draft for review
///
/// For the agent that holds the draft, which must have lines. The grant ends.
#[utoipa::path(
    post, path = "/v1/drafts/{id}/submit", params(FencingHeaders),
    responses(
        (status = 200, body = DraftView, description = "Now `submitted`", headers(("ETag"))),
    ),
)]
pub async fn submit_draft(request: &mut ApiRequest, _: NoQuery) -> Result<HttpResponse> {
    request.read_optional_json::<()>().await?;
    let result = request.service.submit_draft(&request.context, request.id()).await?;
    Ok(response::from_draft_write(&result))
}

/// Delete a draft
///
/// An agent sends its token; a merchant sends `If-Match`. Revisions and audit events stay readable.
/// A draft that was approved cannot be deleted.
#[utoipa::path(
    delete, path = "/v1/drafts/{id}", params(OptionalFencingHeaders),
    responses((status = 204, description = "Deleted")),
)]
pub async fn delete_draft(request: &mut ApiRequest, _: NoQuery) -> Result<HttpResponse> {
    request.read_optional_json::<()>().await?;
    let result = request.service.delete_draft(&request.context, request.id()).await?;
    Ok(response::build(StatusCode::NO_CONTENT, &result).finish())
}

/// List a draft's revisions
///
/// Oldest first, without their content.
#[utoipa::path(
    get, path = "/v1/drafts/{id}/revisions", params(Pagination),
    responses((status = 200, body = Page<Revision>, description = "One page")),
)]
pub async fn list_revisions(
    request: &mut ApiRequest,
    query: PageQuery<RevisionNumber>,
) -> Result<HttpResponse> {
    let page = request.service.list_revisions(&request.context, request.id(), query);
    Ok(HttpResponse::Ok().json(page.await?))
}

/// Read a revision
///
/// A revision is never changed or removed.
#[utoipa::path(
    get, path = "/v1/drafts/{id}/revisions/{n}",
    responses(
        (status = 200, body = RevisionView, description = "The revision", headers(("ETag"))),
    ),
)]
pub async fn get_revision(request: &mut ApiRequest, _: NoQuery) -> Result<HttpResponse> {
    let number = request.parse_path_integer("n")?.into();
    let revision = request.service.get_revision(&request.context, request.id(), number).await?;
    Ok(HttpResponse::Ok().insert_header(response::format_etag(&revision.head.etag)).json(revision))
}

/// Compare two revisions
///
/// The order of the lines is not a change.
#[utoipa::path(
    get, path = "/v1/drafts/{id}/diff", params(DiffQuery),
    responses((status = 200, body = Diff, description = "What changed")),
)]
pub async fn diff_revisions(request: &mut ApiRequest, query: DiffQuery) -> Result<HttpResponse> {
    let diff = request.service.diff_revisions(&request.context, request.id(), query);
    Ok(HttpResponse::Ok().json(diff.await?))
}
