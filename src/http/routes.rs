//! The route table. It lists every endpoint that the server has.

use actix_web::{
    FromRequest, Handler, HttpMessage, HttpResponse, Resource, Responder, ResponseError, Route,
    dev::Service as _,
    guard,
    http::{Method, header},
    web::{self, ServiceConfig},
};

use super::{api, mcp, middleware::observability::RouteLabel, openapi, pages, probes};
use crate::domain::{Code, Error};

pub struct Endpoint {
    pub method: Method,
    pub path: &'static str,
    route: Option<Route>,
}

impl Endpoint {
    pub(super) fn new<F, Arguments>(method: Method, path: &'static str, handler: F) -> Self
    where
        F: Handler<Arguments, Output: Responder + 'static>,
        Arguments: FromRequest + 'static,
    {
        let route = match method {
            // actix omits the body from a response to HEAD.
            Method::GET => web::route().guard(guard::Any(guard::Get()).or(guard::Head())),
            _ => web::method(method.clone()),
        };
        Self { route: Some(route.to(handler)), method, path }
    }

    /// For a path with its own actix service. Its other methods still get 405 from this table.
    pub(super) fn without_handler(method: Method, path: &'static str) -> Self {
        Self { method, path, route: None }
    }
}

/// Paths are matched in this order, so the busiest come first.
pub fn list_endpoints() -> Vec<Endpoint> {
    let mut endpoints = api::list_endpoints();
    endpoints.push(mcp::endpoint());
    endpoints.extend(probes::list_endpoints());
    endpoints.extend(openapi::list_endpoints());
    endpoints.extend(pages::list_endpoints());
    endpoints
}

pub(super) fn register_routes(config: &mut ServiceConfig) {
    config.service(mcp::build_service());
    let mut endpoints = list_endpoints();
    while let Some(path) = endpoints.first().map(|endpoint| endpoint.path) {
        let (mut resource, mut methods) = (web::resource(path), Vec::new());
        for endpoint in endpoints.extract_if(.., |endpoint| endpoint.path == path) {
            methods.push(endpoint.method.to_string());
            resource = endpoint.route.into_iter().fold(resource, Resource::route);
        }
        let resource = resource
            .default_service(web::to(move || reject_method(methods.join(", "))))
            .wrap_fn(move |request, next| {
                request.extensions_mut().insert(RouteLabel(path));
                next.call(request)
            });
        config.service(resource);
    }
    config.default_service(web::to(reject_path));
}

async fn reject_method(allowed: String) -> HttpResponse {
    let error = Code::MethodNotAllowed.with_detail(format!("This path allows only: {allowed}."));
    let mut response = error.error_response();
    if let Ok(allowed) = allowed.try_into() {
        response.headers_mut().insert(header::ALLOW, allowed);
    }
    response
}

async fn reject_path() -> Result<HttpResponse, Error> {
    Err(Code::NotFound.with_detail("No route matches this path. /docs lists the API."))
}
