//! HTML responses, their security headers, and the error page.

use actix_web::{
    HttpRequest, HttpResponse,
    http::{StatusCode, header},
};
use askama::Template;

use super::request::form::build_url;
use crate::{
    domain::{Code, Error, Result},
    http::{middleware::observability, problem::get_http_status},
};

const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
const OUTCOME_UNKNOWN: &str =
    "The database did not respond, so this may or may not have been saved. Check the draft.";

#[derive(Template)]
#[template(path = "error.html")]
struct ErrorPage<'a> {
    title: &'a str,
    detail: &'a str,
    request_id: String,
}

/// Responds with the HTTP status of `error_code`, or with 200 if it is `None`.
pub fn render_page(page: &impl Template, error_code: Option<Code>) -> Result<HttpResponse> {
    Ok(HttpResponse::build(error_code.map_or(StatusCode::OK, get_http_status))
        .content_type(header::ContentType::html())
        .insert_header((header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY))
        // A sign-in link has its secret in the path.
        .insert_header((header::REFERRER_POLICY, "no-referrer"))
        .body(page.render().map_err(Error::internal)?))
}

/// Responds with the HTTP status and the `Retry-After` of `error`.
pub fn render_error(page: &impl Template, error: &Error) -> Result<HttpResponse> {
    let mut response = render_page(page, Some(error.code))?;
    if let Some(seconds) = error.details.retry_after_seconds {
        response.headers_mut().insert(header::RETRY_AFTER, seconds.into());
    }
    Ok(response)
}

pub fn redirect_to(location: &str) -> HttpResponse {
    HttpResponse::SeeOther().insert_header((header::LOCATION, location)).finish()
}

pub fn handle_error(request: &HttpRequest, error: &Error) -> Result<HttpResponse> {
    let (title, detail) = match error.code {
        Code::Unauthenticated if request.method().is_safe() => {
            let target = request.uri().path_and_query().map_or("", |target| target.as_str());
            let next = if target == "/" { "" } else { target };
            return Ok(redirect_to(&build_url("/sign-in", &[("next", next)])));
        }
        Code::Unauthenticated => ("You are signed out", "Nothing changed. Sign in again."),
        Code::NotFound => ("Not found", &*error.detail),
        Code::DraftDeleted => ("This draft was deleted", "Its history stays readable."),
        Code::Forbidden => ("Not allowed", &*error.detail),
        // Rendering the response to a POST reads the store, which can fail after the commit.
        Code::Unavailable if !request.method().is_safe() => ("No response", OUTCOME_UNKNOWN),
        Code::Unavailable => ("Try again in a moment", describe_error(error)),
        _ => ("That did not work", describe_error(error)),
    };
    render_error(
        &ErrorPage { title, detail, request_id: observability::get_request_id(request) },
        error,
    )
}

/// Returns a message for merchants, because `error.detail` is written for API clients.
pub fn describe_error(error: &Error) -> &str {
    match (error.code, error.details.may_have_taken_effect) {
        (Code::Unavailable, Some(true)) => OUTCOME_UNKNOWN,
        (Code::Unavailable, _) => {
            "The service is busy or its database is unavailable. Nothing changed. Reload this page to try again."
        }
        (code, _) => describe_error_code(code).unwrap_or(&error.detail),
    }
}

pub fn describe_error_code(code: Code) -> Option<&'static str> {
    Some(match code {
        Code::RevisionMismatch => "It changed after you saw it. Look at it again.",
        Code::DraftNotOpen => "It has already been decided.",
        Code::DraftDeleted => "It was deleted.",
        Code::Unavailable => "The service was busy. Try again.",
        _ => return None,
    })
}
