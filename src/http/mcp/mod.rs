//! MCP at `/mcp`: Streamable HTTP, stateless, for agents. rmcp implements the protocol.

mod context;
mod error_hints;
mod tool_definitions;
mod tools;

use std::sync::Arc;

use actix_web::{
    FromRequest, HttpMessage, HttpRequest, HttpResponse,
    body::{self, BoxBody},
    dev::{HttpServiceFactory, ServiceRequest, ServiceResponse},
    guard,
    http::{Method, StatusCode, header},
    middleware::{Next, from_fn},
    web::{self, Bytes, Data, Payload},
};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp_actix_web::transport::StreamableHttpService;

use self::{context::ToolRequestContext, tools::Tools};
use super::{
    api::request::ApiRequest,
    middleware::{admission, observability::RouteLabel},
    routes::Endpoint,
};
use crate::{
    admission::MemoryReservation,
    auth::Permission,
    config::Settings,
    domain::{BODY_BYTES_MAX, Code, Error, Result},
};

const PATH: &str = "/mcp";

/// Without sessions there is no stream to GET and nothing to DELETE.
pub fn endpoint() -> Endpoint {
    Endpoint::without_handler(Method::POST, PATH)
}

pub fn build_service() -> impl HttpServiceFactory {
    let transport = StreamableHttpService::builder()
        .service_factory(Arc::new(|| Ok(Tools)))
        .session_manager(Arc::new(NeverSessionManager::default()))
        .stateful_mode(false)
        .json_response(true)
        .max_request_body_bytes(BODY_BYTES_MAX)
        // Any host name. rmcp's allowlist stops DNS rebinding, which the API key already does.
        .allowed_hosts(Vec::new())
        .on_request_fn(|request, extensions| {
            if let Some(tool_context) = request.extensions().get::<Arc<ToolRequestContext>>() {
                extensions.insert(tool_context.clone());
            }
        })
        .build();
    let is_exact_path =
        guard::fn_guard(|route| route.head().uri.path().trim_end_matches('/') == PATH);
    web::scope(PATH)
        .guard(guard::All(guard::Post()).and(is_exact_path))
        .wrap(from_fn(wrap_transport))
        .service(transport.scope())
}

/// Authenticates, admits and reads a request as the API does, before rmcp sees it.
async fn wrap_transport(
    mut request: ServiceRequest,
    next: Next<BoxBody>,
) -> actix_web::Result<ServiceResponse> {
    request.extensions_mut().insert(RouteLabel(PATH));
    let (reservation, tool_context, message) = match admit_message(&mut request).await {
        Ok(admitted) => admitted,
        Err(error) => return Ok(request.error_response(error)),
    };
    request.headers_mut().remove(header::CONTENT_LENGTH);
    request.set_payload(message.into());
    request.extensions_mut().insert(tool_context.clone());

    let (request, response) = next.call(request).await?.into_parts();
    let (response, message) = response.into_parts();
    let message = body::to_bytes(message).await.map_err(Error::internal)?;
    if let Some(error) = convert_text_error(&response, &message) {
        return Ok(ServiceResponse::from_err(error, request));
    }
    let response =
        response.set_body(tool_context.replace_placeholder(message)).map_into_boxed_body();
    let response = admission::reserve_response(&request, response, reservation);
    Ok(ServiceResponse::new(request, response))
}

/// rmcp rejects an invalid header in plain text. Its JSON-RPC errors are not converted.
fn convert_text_error(response: &HttpResponse<()>, message: &[u8]) -> Option<Error> {
    let code = match response.status() {
        status if !status.is_client_error() || message.starts_with(b"{") => return None,
        StatusCode::UNSUPPORTED_MEDIA_TYPE => Code::UnsupportedMediaType,
        _ => Code::MalformedRequest,
    };
    Some(code.with_detail(String::from_utf8_lossy(message)))
}

async fn admit_message(
    request: &mut ServiceRequest,
) -> Result<(MemoryReservation, Arc<ToolRequestContext>, Bytes)> {
    let (http, payload) = request.parts_mut();
    let payload = Payload::from_request(http, payload).await.map_err(Error::internal)?;
    let service = Data::extract(http).await.map_err(Error::internal)?;
    let mut admitted = ApiRequest::admit(service, http.clone(), payload).await?;
    admitted.context.principal.require(Permission::Lease)?;
    check_origin(http)?;
    admitted.parse_query::<()>()?;
    let body = admitted.read_body().await?;
    // actix cannot route further while a clone of the request lives, so only these are kept.
    let ApiRequest { service, context, reservation, .. } = admitted;
    let (tool_context, message) = ToolRequestContext::from_body(service, context, body).await?;
    Ok((reservation, tool_context, message))
}

/// MCP requires this of a server. Only browsers send an `Origin`.
fn check_origin(http: &HttpRequest) -> Result<()> {
    let Some(origin) = http.headers().get(header::ORIGIN) else { return Ok(()) };
    let origin = origin.to_str().unwrap_or_default();
    let public_url =
        http.app_data::<Data<Settings>>().and_then(|settings| settings.public_url.as_deref());
    let host = http.connection_info().host().to_owned();
    let is_same_host = origin.split_once("://").is_some_and(|(_, authority)| authority == host);
    if is_same_host || public_url == Some(origin) {
        return Ok(());
    }
    Err(Code::Forbidden.with_detail("/mcp rejects a cross-site Origin header. Omit it."))
}
