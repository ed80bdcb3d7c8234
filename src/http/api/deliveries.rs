//! An approved order's webhook deliveries.

use actix_web::{HttpResponse, http::StatusCode};

use super::{ApiRequest, NoQuery, parameters::Pagination, response};
use crate::{
    domain::{DeliveryLog, Result},
    service::pagination::PageQuery,
};

/// List a draft's webhook deliveries
///
/// Each attempt, and each message's status. A deleted draft returns `draft_deleted`.
#[utoipa::path(
    get, path = "/v1/drafts/{id}/deliveries", params(Pagination),
    responses((status = 200, body = DeliveryLog, description = "One page of attempts")),
)]
pub async fn list_deliveries(
    request: &mut ApiRequest,
    query: PageQuery<i64>,
) -> Result<HttpResponse> {
    let log = request.service.list_deliveries(&request.context, request.id(), query).await?;
    Ok(HttpResponse::Ok().json(log))
}

/// Send an approved order again
///
/// For admins. Sends every undelivered message now, also to a webhook for which the order was never
/// queued. If all were delivered, it resends each webhook's last message. A draft that was never
/// approved returns `draft_not_open`.
#[utoipa::path(
    post, path = "/v1/drafts/{id}/deliveries",
    responses((status = 200, body = DeliveryLog, description = "The deliveries, queued again")),
)]
pub async fn retry_deliveries(request: &mut ApiRequest, _: NoQuery) -> Result<HttpResponse> {
    request.read_optional_json::<()>().await?;
    let result = request.service.retry_deliveries(&request.context, request.id()).await?;
    Ok(response::from_write(StatusCode::OK, &result))
}
