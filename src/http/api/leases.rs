//! Acquiring, renewing and ending leases.

use actix_web::{HttpResponse, http::StatusCode};

use super::{
    ApiRequest, NoQuery,
    parameters::{FencingHeaders, OptionalFencingHeaders},
    response,
};
use crate::{
    domain::Result,
    service::{
        leases::{AcquireRequest, ClaimRequest, EndLeaseQuery, Granted, RenewRequest},
        views::Lease,
    },
};

/// Acquire a draft
///
/// For agents. The new generation is stored as the high-water generation before the response is
/// sent. A live lease returns `lease_held`, unless `supersedes` is the high-water generation; any
/// other value returns `stale_token`, or `rate_limited` after too many rejections. A retry whose
/// grant has ended returns `grant_ended`. Other errors: `draft_not_open`, `draft_deleted` and
/// `outside_authority`.
#[utoipa::path(
    post, path = "/v1/drafts/{id}/lease", request_body = Option<AcquireRequest>,
    responses(
        (status = 201, body = Granted, description = "The grant, and the draft to plan from"),
    ),
)]
pub async fn acquire_draft(request: &mut ApiRequest, _: NoQuery) -> Result<HttpResponse> {
    let body = request.read_optional_json().await?;
    let result = request.service.acquire_draft(&request.context, request.id(), body).await?;
    Ok(response::from_write(StatusCode::CREATED, &result))
}

/// Claim the next draft
///
/// For agents. Acquires the open built-in draft that has waited longest without a live lease. It
/// skips one whose last five grants all expired, until a merchant returns it. A retry whose grant
/// has ended returns `grant_ended`.
#[utoipa::path(
    post, path = "/v1/leases", request_body = Option<ClaimRequest>,
    responses(
        (status = 201, body = Granted, description = "The grant, and the draft to plan from"),
        (status = 204, description = "No draft is waiting"),
    ),
)]
pub async fn claim_next_draft(request: &mut ApiRequest, _: NoQuery) -> Result<HttpResponse> {
    let body = request.read_optional_json().await?;
    match request.service.claim_next_draft(&request.context, body).await? {
        Some(result) => Ok(response::from_write(StatusCode::CREATED, &result)),
        None => Ok(HttpResponse::NoContent().finish()),
    }
}

/// Renew a lease
///
/// The token stays the same. An expired lease can be renewed if no other agent acquired the draft.
/// With an external authority's higher generation, this installs the fence without writing content.
#[utoipa::path(
    put, path = "/v1/drafts/{id}/lease", request_body = Option<RenewRequest>,
    params(FencingHeaders),
    responses((status = 200, body = Lease, description = "The renewed lease")),
)]
pub async fn renew_lease(request: &mut ApiRequest, _: NoQuery) -> Result<HttpResponse> {
    let body = request.read_optional_json().await?;
    let result = request.service.renew_lease(&request.context, request.id(), body).await?;
    Ok(response::from_write(StatusCode::OK, &result))
}

/// Release or revoke a lease
///
/// An agent releases its grant, with its token; doing so twice is harmless. A merchant revokes a
/// grant, with no token.
#[utoipa::path(
    delete, path = "/v1/drafts/{id}/lease", params(OptionalFencingHeaders, EndLeaseQuery),
    responses((status = 204, description = "The grant has ended")),
)]
pub async fn end_lease(request: &mut ApiRequest, query: EndLeaseQuery) -> Result<HttpResponse> {
    // A `generation` sent in the body and ignored would end the wrong grant.
    request.read_optional_json::<()>().await?;
    let result = request.service.end_lease(&request.context, request.id(), query).await?;
    Ok(response::build(StatusCode::NO_CONTENT, &result).finish())
}
