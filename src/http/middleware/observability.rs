//! Assigns each request an id, logs it, counts it in the metrics, and sets the default headers.

use std::time::{Duration, Instant};

use actix_web::{
    HttpMessage, HttpRequest,
    body::BoxBody,
    dev::{ServiceRequest, ServiceResponse},
    http::header::{self, HeaderName, HeaderValue},
    middleware::Next,
    web::Data,
};
use log::Level;

use crate::{
    domain::{Error, digest},
    service::Service,
};

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
const REQUEST_ID_BYTES_MAX: usize = 128;

struct RequestId(String);

/// The route's pattern. It is logged instead of the path, which may contain a secret.
#[derive(Clone, Copy)]
pub struct RouteLabel(pub &'static str);

pub fn get_request_id(request: &HttpRequest) -> String {
    request.extensions().get::<RequestId>().map_or_default(|id| id.0.clone())
}

pub async fn observe_request(
    service: Data<Service>,
    request: ServiceRequest,
    next: Next<BoxBody>,
) -> actix_web::Result<ServiceResponse> {
    let started_at = Instant::now();
    let id = get_client_request_id(&request).unwrap_or_else(|| digest::generate_random_text(16));
    request.extensions_mut().insert(RequestId(id.clone()));
    let mut response = next.call(request).await?;
    record_request(&service, &response, &id, started_at.elapsed());

    let headers = response.headers_mut();
    headers.insert(REQUEST_ID, id.try_into()?);
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    if !headers.contains_key(header::CACHE_CONTROL) {
        headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    }
    Ok(response)
}

/// Returns the client's `X-Request-Id`, if it is safe to write to the log.
fn get_client_request_id(request: &ServiceRequest) -> Option<String> {
    let id = request.headers().get(REQUEST_ID)?.to_str().ok()?;
    let is_safe = id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte));
    (is_safe && (1..=REQUEST_ID_BYTES_MAX).contains(&id.len())).then(|| id.to_owned())
}

fn record_request(service: &Service, response: &ServiceResponse, id: &str, duration: Duration) {
    let (request, status) = (response.request(), response.status().as_u16());
    let route = request.extensions().get::<RouteLabel>().map_or("unknown", |label| label.0);
    let methods = ["GET", "PUT", "POST", "DELETE", "HEAD"];
    let method = methods.into_iter().find(|known| request.method() == *known).unwrap_or("OTHER");
    service.metrics.count_request(method, route, status, duration);
    // Successful writes are in the store, so by default only failures are logged. A rate-limited
    // client must not fill the log instead of the audit table.
    let level = match status {
        ..400 | 429 => Level::Debug,
        400..500 => Level::Info,
        _ => Level::Warn,
    };
    if log::log_enabled!(level) {
        let error = response.response().error().and_then(|error| error.as_error::<Error>());
        let code = error.map_or_default(|error| format!(" code={}", error.code.as_str()));
        let draft_id = request.match_info().get("id").and_then(|id| uuid::Uuid::try_parse(id).ok());
        let draft = draft_id.map_or_default(|id| format!(" draft={id}"));
        let microseconds = duration.as_micros();
        log::log!(
            level,
            "request_id={id} {method} {route} status={status}{code}{draft} took_us={microseconds}"
        );
    }
}
