//! The server-rendered pages for merchants and analysts. They work without JavaScript.

mod activity;
mod assets;
mod components;
mod draft;
mod draft_form;
mod history;
mod inbox;
mod print;
mod request;
mod response;
mod sign_in;
mod spreadsheets;

use actix_web::{HttpRequest, HttpResponse, http::Method, web};

use self::request::PageRequest;
use super::{middleware::admission, routes::Endpoint};
use crate::{domain::Result, service::Service};

const GET: Method = Method::GET;
const POST: Method = Method::POST;

#[rustfmt::skip]
pub fn list_endpoints() -> Vec<Endpoint> {
    vec![
        route_with_session(GET,  "/",                       inbox::show_inbox),
        route_with_session(POST, "/",                       inbox::approve_drafts),
        route_with_session(GET,  "/next",                   inbox::redirect_to_next_draft),
        route_with_session(GET,  "/drafts/{id}",            draft::show_draft),
        route_with_session(POST, "/drafts/{id}",            draft_form::submit_form),
        route_with_session(GET,  "/drafts/{id}/state",      draft::get_state),
        route_with_session(GET,  "/drafts/{id}/history",    history::show_history),
        route_with_session(GET,  "/drafts/{id}/print",      print::show_print_view),
        route_with_session(GET,  "/drafts/{id}/export",     spreadsheets::export_draft),
        route_with_session(POST, "/drafts/{id}/upload",     spreadsheets::preview_import),
        route_with_session(GET,  "/drafts/{id}/upload",     draft::show_draft),
        route_with_session(POST, "/drafts/{id}/import",     spreadsheets::import_lines),
        route_with_session(GET,  "/drafts/{id}/import",     draft::show_draft),
        route_with_session(POST, "/drafts/{id}/deliveries", draft_form::retry_deliveries),
        route_with_session(GET,  "/activity",               activity::show_activity),
        route_with_session(GET,  "/activity/{id}",          activity::show_event),
        route_with_session(POST, "/sign-out",               sign_in::sign_out),

        route_page(GET,  "/sign-in",          sign_in::show_form),
        route_page(POST, "/sign-in",          sign_in::sign_in),
        route_page(GET,  "/sign-in/{secret}", sign_in::show_form),

        assets::route_asset("/assets/pages.css", "text/css; charset=utf-8",        assets::STYLE),
        assets::route_asset("/assets/pages.js",  "text/javascript; charset=utf-8", assets::SCRIPT),
        assets::route_asset("/assets/icon.svg",  "image/svg+xml",                  assets::ICON),
    ]
}

pub fn format_sign_in_link(origin: &str, secret: &str) -> String {
    format!("{origin}/sign-in/{secret}")
}

/// Routes a page that requires a session and, for a POST, that session's CSRF token.
fn route_with_session<F>(method: Method, path: &'static str, handler: F) -> Endpoint
where
    F: AsyncFn(&PageRequest) -> Result<HttpResponse> + Copy + 'static,
{
    route_page(method, path, async move |service: &Service, http: &HttpRequest, payload| {
        let request = PageRequest::authenticate(service, http, payload).await?;
        let response = handler(&request).await?;
        Ok(admission::reserve_response(http, response, request.reservation))
    })
}

/// Routes a page without authentication, and renders the errors of `handler` as HTML.
fn route_page<F>(method: Method, path: &'static str, handler: F) -> Endpoint
where
    F: AsyncFn(&Service, &HttpRequest, web::Payload) -> Result<HttpResponse> + Copy + 'static,
{
    Endpoint::new(method, path, move |service: web::Data<Service>, http, payload| async move {
        let result = handler(&service, &http, payload).await;
        result.or_else(|error| response::handle_error(&http, &error))
    })
}
