//! API keys, for admins.

use actix_web::HttpResponse;

use super::{ApiRequest, NoQuery, parameters::Pagination};
use crate::{
    domain::{ApiKey, Error, Result},
    service::{
        api_keys::{CreatedKey, KeyQuery, NewKey},
        pagination::{Page, PageQuery},
    },
};

/// Create an API key
///
/// For admins, within their own scope. A name that the merchant has ever used returns `name_taken`.
#[utoipa::path(
    post, path = "/v1/keys", request_body = NewKey,
    responses((status = 201, body = CreatedKey, description = "`key` is shown only here")),
)]
pub async fn create_key(request: &mut ApiRequest, _: NoQuery) -> Result<HttpResponse> {
    let body = request.read_json().await?;
    Ok(HttpResponse::Created().json(request.service.create_key(&request.context, body).await?))
}

/// List API keys
///
/// For admins. Sorted by name, including revoked API keys.
#[utoipa::path(
    get, path = "/v1/keys", params(Pagination),
    responses((status = 200, body = Page<ApiKey>, description = "One page")),
)]
pub async fn list_keys(
    request: &mut ApiRequest,
    query: PageQuery<(String, String)>,
) -> Result<HttpResponse> {
    let page = request.service.list_keys(&request.context, query).await?;
    Ok(HttpResponse::Ok().json(page))
}

/// Revoke an API key
///
/// For admins. The API key stops working within 2 s, on every instance.
#[utoipa::path(
    delete, path = "/v1/keys/{name}", params(KeyQuery),
    responses((status = 204, description = "Revoked")),
)]
pub async fn revoke_key(request: &mut ApiRequest, query: KeyQuery) -> Result<HttpResponse> {
    request.read_optional_json::<()>().await?;
    // Unlike `match_info().query`, this decodes `%2F` and `%25` too.
    let name: String = request.http.match_info().load().map_err(Error::internal)?;
    request.service.revoke_key(&request.context, &name, query).await?;
    Ok(HttpResponse::NoContent().finish())
}
