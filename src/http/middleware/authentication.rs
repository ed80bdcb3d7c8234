//! Bearer authentication, for the API and MCP. The pages use a session cookie instead.

use actix_web::HttpRequest;

use super::observability;
use crate::{
    domain::{Code, Result},
    http::headers::get_header,
    service::{RequestContext, Service},
};

pub async fn authenticate(service: &Service, request: &HttpRequest) -> Result<RequestContext> {
    let authorization = get_header(request, "authorization").unwrap_or_default();
    match authorization.split_once(' ') {
        Some((scheme, api_key)) if scheme.eq_ignore_ascii_case("bearer") => {
            service.authenticate(api_key.trim(), observability::get_request_id(request)).await
        }
        _ => Err(Code::Unauthenticated.with_detail("Send `Authorization: Bearer API_KEY`.")),
    }
}
