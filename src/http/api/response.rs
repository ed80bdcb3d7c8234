//! The responses that several handlers share.

use actix_web::{
    HttpResponse, HttpResponseBuilder,
    http::{StatusCode, header},
};
use serde::Serialize;

use crate::service::{WriteResponse, views::DraftView};

pub fn format_etag(etag: &str) -> (header::HeaderName, String) {
    (header::ETAG, format!("\"{etag}\""))
}

/// Starts the response to a write, with `Idempotent-Replayed` if `result` is a replay.
pub fn build<T>(status: StatusCode, result: &WriteResponse<T>) -> HttpResponseBuilder {
    let mut response = HttpResponse::build(status);
    if result.is_replay {
        response.insert_header(("idempotent-replayed", "true"));
    }
    response
}

pub fn from_write(status: StatusCode, result: &WriteResponse<impl Serialize>) -> HttpResponse {
    build(status, result).json(&result.value)
}

pub fn from_draft_write(result: &WriteResponse<DraftView>) -> HttpResponse {
    let etag = format_etag(&result.value.head.etag);
    build(StatusCode::OK, result).insert_header(etag).json(&result.value)
}
