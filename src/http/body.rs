//! Reads a request body, within the limits on size, time and memory. A body stays in the socket
//! buffer until one of these functions reads it.

use std::time::Duration;

use actix_web::{
    HttpRequest,
    http::header,
    web::{self, Bytes, BytesMut, Payload},
};
use anyhow::anyhow;
use futures_util::StreamExt;
use tokio::time::timeout;

use super::connection::{self, ReadMode};
use crate::{
    admission::{BODY_PARSERS, MemoryReservation},
    domain::{BODY_BYTES_MAX, Code, Error, Result},
};

const BODY_TIMEOUT: Duration = Duration::from_secs(60);
/// No quota covers an unauthenticated request, so its limits are low.
const UNAUTHENTICATED_BODY_BYTES_MAX: usize = 8 << 10;
const UNAUTHENTICATED_BODY_TIMEOUT: Duration = Duration::from_secs(10);
/// A larger body is parsed on another thread, so that it does not block the worker.
const INLINE_PARSE_BYTES_MAX: usize = 64 << 10;

/// Adds each chunk to `reservation` as it arrives.
pub async fn read(
    request: &HttpRequest,
    payload: &mut Payload,
    reservation: &mut MemoryReservation,
) -> Result<Bytes> {
    let get_header = |name| request.headers().get(name).and_then(|value| value.to_str().ok());
    let encoding = get_header(header::CONTENT_ENCODING).unwrap_or("identity");
    if !encoding.eq_ignore_ascii_case("identity") {
        return Err(Code::UnsupportedMediaType.with_detail("Send no Content-Encoding."));
    }
    let content_length = get_header(header::CONTENT_LENGTH).and_then(|text| text.parse().ok());
    check_body_size(content_length.unwrap_or(0))?;

    let _read_mode = connection::set_read_mode(request, ReadMode::Reserved);
    let buffer_body = async {
        let mut body = BytesMut::new();
        while let Some(chunk) = payload.next().await {
            let chunk = chunk.map_err(|cause| {
                Code::MalformedRequest.with_detail(format!("The body is incomplete: {cause}."))
            })?;
            check_body_size(body.len() + chunk.len())?;
            reservation.add(chunk.len())?;
            body.extend_from_slice(&chunk);
        }
        Ok(body.freeze())
    };
    timeout(BODY_TIMEOUT, buffer_body).await.map_err(|_| {
        let seconds = BODY_TIMEOUT.as_secs();
        Code::RequestTimeout
            .with_detail(format!("The body took over {seconds} s to arrive. Send it again."))
    })?
}

pub async fn read_unauthenticated(
    request: &HttpRequest,
    payload: Payload,
) -> anyhow::Result<Bytes> {
    let _read_mode = connection::set_read_mode(request, ReadMode::Unreserved);
    let body = payload.to_bytes_limited(UNAUTHENTICATED_BODY_BYTES_MAX);
    timeout(UNAUTHENTICATED_BODY_TIMEOUT, body).await??.map_err(|cause| anyhow!("{cause}"))
}

pub async fn parse<T: Send + 'static>(
    body: Bytes,
    parser: impl FnOnce(&[u8]) -> Result<T> + Send + 'static,
) -> Result<T> {
    if body.len() <= INLINE_PARSE_BYTES_MAX {
        return parser(&body);
    }
    let permit = BODY_PARSERS.acquire().await.map_err(Error::internal)?;
    let parse = move || {
        let _permit = permit;
        parser(&body)
    };
    web::block(parse).await.map_err(Error::internal)?
}

fn check_body_size(body_bytes: usize) -> Result<()> {
    if body_bytes > BODY_BYTES_MAX {
        let detail = format!("The body is over {} MiB. Split the order.", BODY_BYTES_MAX >> 20);
        return Err(Code::TooLarge.with_detail(detail));
    }
    Ok(())
}
