//! The audit feed.

use std::time::Duration;

use actix_web::{HttpResponse, http::header, web::Bytes};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::{ApiRequest, NoQuery, parameters::Pagination};
use crate::{
    domain::{Error, Event, EventFilter, Result},
    http::middleware::authentication::authenticate,
    input::{Fields, Input, value},
    service::{
        audit::{AuditQuery, EventView},
        pagination::Page,
    },
    spreadsheets::EventFormat,
};

/// Time for the error trailer to be sent before the connection is closed.
const FLUSH_DELAY: Duration = Duration::from_millis(200);

pub struct FeedQuery(AuditQuery, Option<EventFormat>);

impl Input for FeedQuery {
    fn read(fields: &mut Fields<'_, '_>) -> Option<Self> {
        let format = fields.read_optional("format", value::parse_choice);
        Some(Self(AuditQuery::read(fields)?, format))
    }
}

/// List audit events
///
/// Oldest first. An agent must name a `draft_id`. Here `next_cursor` is always set: a poller
/// resumes from it and sees every event once, or gets `cursor_lost` after a restore.
#[utoipa::path(
    get, path = "/v1/audit",
    params(
        EventFilter, Pagination,
        ("format" = inline(Option<EventFormat>), Query, description = "Streams all matches."),
    ),
    responses(
        (status = 200, content(
            (Page<Event> = "application/json"),
            (String = "text/csv"),
            ("application/x-ndjson"),
        ), description = "A page, or a file", headers(("Next-Cursor"))),
    ),
)]
pub async fn list_events(request: &mut ApiRequest, query: FeedQuery) -> Result<HttpResponse> {
    match query {
        FeedQuery(query, Some(format)) => export_events(request, query, format).await,
        FeedQuery(query, None) => {
            Ok(HttpResponse::Ok().json(request.service.list_events(&request.context, query).await?))
        }
    }
}

/// A failure closes the connection, which an HTTP/1.1 client reports. Under HTTP/1.0, which some
/// proxies use, that looks like the end of the body, so a malformed last line is sent first.
async fn export_events(
    request: &ApiRequest,
    query: AuditQuery,
    format: EventFormat,
) -> Result<HttpResponse> {
    let export = request.service.begin_event_export(&request.context, query, format).await?;
    let mut response = HttpResponse::Ok();
    response.content_type(format.media_type());
    let disposition = format!("attachment; filename=\"audit.{format}\"");
    response.insert_header((header::CONTENT_DISPOSITION, disposition));
    if let Some(cursor) = export.next_cursor() {
        response.insert_header(("next-cursor", cursor));
    }

    let state = (request.service.clone(), request.http.clone(), export);
    let pages = stream::try_unfold(state, async |(service, http, mut export)| {
        // Revoking the API key stops the export.
        let context = authenticate(&service, &http).await?;
        let rows = service.read_event_export_chunk(&context, &mut export).await?;
        Ok(rows.map(|rows| (Bytes::from(rows), (service, http, export))))
    });
    let pages = pages.flat_map(move |page: Result<Bytes, Error>| {
        let error_trailer = page.is_err().then(|| Ok(Bytes::from(format.truncation_marker())));
        stream::iter(error_trailer.into_iter().chain([page]))
    });
    let pages = pages.or_else(async |error| {
        log::warn!("an audit export was aborted: {error}");
        tokio::time::sleep(FLUSH_DELAY).await;
        Err::<Bytes, Error>(error)
    });
    let header = stream::iter([Ok(Bytes::from(format.header()))]);
    Ok(response.streaming(header.chain(pages)))
}

/// Read an audit event
///
/// Not for agents. A rejected save with a verified token has the `content` that it tried to write.
#[utoipa::path(
    get, path = "/v1/audit/{id}",
    responses((status = 200, body = EventView, description = "The event")),
)]
pub async fn get_event(request: &mut ApiRequest, _: NoQuery) -> Result<HttpResponse> {
    let id = request.parse_path_integer("id")?.into();
    Ok(HttpResponse::Ok().json(request.service.get_event(&request.context, id).await?))
}
