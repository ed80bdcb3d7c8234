//! The JSON API under `/v1`.

mod audit;
mod deliveries;
mod drafts;
mod keys;
mod leases;
mod parameters;
pub(super) mod request;
mod response;
mod review;

use actix_web::{
    HttpRequest, HttpResponse,
    http::Method,
    web::{Data, Payload},
};

use self::request::ApiRequest;
use super::{middleware::admission, routes::Endpoint};
use crate::{
    auth::Permission::{self, Administer, Audit, Create, Lease, Review},
    domain::Result,
    input::Input,
};

const GET: Method = Method::GET;
const PUT: Method = Method::PUT;
const POST: Method = Method::POST;
const DELETE: Method = Method::DELETE;

/// The query of a handler that takes no parameters. Any parameter is then an error.
type NoQuery = ();

#[rustfmt::skip]
pub fn list_endpoints() -> Vec<Endpoint> {
    vec![
        route(PUT,    "/v1/drafts/{id}",               Some(Lease),      drafts::save_revision),
        route(GET,    "/v1/drafts/{id}",               None,             drafts::get_draft),
        route(DELETE, "/v1/drafts/{id}",               Some(Create),     drafts::delete_draft),
        route(POST,   "/v1/drafts",                    Some(Create),     drafts::create_draft),
        route(GET,    "/v1/drafts",                    None,             drafts::list_drafts),
        route(POST,   "/v1/drafts/{id}/lease",         Some(Lease),      leases::acquire_draft),
        route(PUT,    "/v1/drafts/{id}/lease",         Some(Lease),      leases::renew_lease),
        route(DELETE, "/v1/drafts/{id}/lease",         Some(Create),     leases::end_lease),
        route(POST,   "/v1/leases",                    Some(Lease),      leases::claim_next_draft),
        route(POST,   "/v1/drafts/{id}/submit",        Some(Lease),      drafts::submit_draft),
        route(GET,    "/v1/drafts/{id}/revisions",     None,             drafts::list_revisions),
        route(GET,    "/v1/drafts/{id}/revisions/{n}", None,             drafts::get_revision),
        route(GET,    "/v1/drafts/{id}/diff",          None,             drafts::diff_revisions),

        route(GET,    "/v1/drafts/{id}/review",        None,             review::review_draft),
        route(GET,    "/v1/drafts/{id}/export",        None,             review::export_draft),
        route(POST,   "/v1/drafts/{id}/edits",         Some(Review),     review::edit_draft),
        route(POST,   "/v1/drafts/{id}/decision",      Some(Review),     review::decide_draft),
        route(POST,   "/v1/decisions",                 Some(Review),     review::decide_drafts),

        route(GET,    "/v1/drafts/{id}/deliveries",    None,             deliveries::list_deliveries),
        route(POST,   "/v1/drafts/{id}/deliveries",    Some(Administer), deliveries::retry_deliveries),

        route(GET,    "/v1/audit",                     None,             audit::list_events),
        route(GET,    "/v1/audit/{id}",                Some(Audit),      audit::get_event),

        route(POST,   "/v1/keys",                      Some(Administer), keys::create_key),
        route(GET,    "/v1/keys",                      Some(Administer), keys::list_keys),
        route(DELETE, "/v1/keys/{name}",               Some(Administer), keys::revoke_key),
    ]
}

/// The handlers above, for the OpenAPI document. Their doc comments are its text: the first line is
/// the summary, and an error code in backticks is listed among the responses.
#[derive(utoipa::OpenApi)]
#[openapi(
    paths(
        drafts::create_draft, drafts::list_drafts, drafts::get_draft, drafts::save_revision,
        drafts::submit_draft, drafts::delete_draft, drafts::list_revisions, drafts::get_revision,
        drafts::diff_revisions,
        leases::acquire_draft, leases::claim_next_draft, leases::renew_lease, leases::end_lease,
        review::review_draft, review::export_draft, review::edit_draft, review::decide_draft,
        review::decide_drafts,
        deliveries::list_deliveries, deliveries::retry_deliveries,
        audit::list_events, audit::get_event,
        keys::create_key, keys::list_keys, keys::revoke_key,
    ),
    components(schemas(super::problem::Problem)),
    tags((name = "drafts"), (name = "leases"), (name = "review")),
)]
pub(super) struct Handlers;

/// Checks `permission` before the body is read. The service does the complete authorization.
fn route<Query: Input + 'static>(
    method: Method,
    path: &'static str,
    permission: Option<Permission>,
    handler: impl AsyncFn(&mut ApiRequest, Query) -> Result<HttpResponse> + Copy + 'static,
) -> Endpoint {
    let handle_request = move |service: Data<_>, http: HttpRequest, payload: Payload| async move {
        let mut request = ApiRequest::admit(service, http, payload).await?;
        if let Some(permission) = permission {
            request.context.principal.require(permission)?;
        }
        let result = match request.parse_query() {
            Ok(query) => handler(&mut request, query).await,
            Err(error) => Err(error),
        };
        let response = result.unwrap_or_else(HttpResponse::from_error);
        Result::<_>::Ok(admission::reserve_response(&request.http, response, request.reservation))
    };
    Endpoint::new(method, path, handle_request)
}
