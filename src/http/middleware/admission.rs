//! Counts an authenticated request and its response against the quotas in [`crate::admission`].

use actix_web::{HttpRequest, HttpResponse};

use crate::{
    admission::MemoryReservation,
    domain::{Error, Result},
    http::{connection, response_body},
    service::RequestContext,
};

/// Reserves memory for `request`, or rejects it with `unavailable`.
pub fn admit_request(request: &HttpRequest, context: &RequestContext) -> Result<MemoryReservation> {
    connection::mark_authenticated(request);
    context.quota.admit()
}

/// Holds `reservation` until a large `response` is sent, or returns `unavailable` if it exceeds the
/// quota. Otherwise a client could request many large responses and read none.
pub fn reserve_response(
    request: &HttpRequest,
    response: HttpResponse,
    mut reservation: MemoryReservation,
) -> HttpResponse {
    let Some(body_bytes) = response_body::measure_if_large(&response) else { return response };
    let changed_nothing = request.method().is_safe() || response.status().is_client_error();
    match reservation.resize_for_response(body_bytes) {
        Ok(()) => response.map_body(|_, body| response_body::attach_guard(body, reservation)),
        Err(error) if changed_nothing => HttpResponse::from_error(error),
        Err(_) => HttpResponse::from_error(Error::outcome_unknown(&format!(
            "The response of {body_bytes} bytes exceeds the memory that is free for this API key"
        ))),
    }
}
