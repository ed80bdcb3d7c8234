//! Response bodies that hold a resource until the client has received them.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use actix_web::{
    HttpResponse,
    body::{BodySize, BoxBody, MessageBody},
    web::Bytes,
};

/// A larger body is sent in chunks, because its connection may keep a buffer as large as one chunk.
const CHUNK_BYTES: usize = 16 << 10;
/// The assumed size of a streamed body: about one page of rows.
const STREAM_BYTES: usize = 2 << 20;

/// Returns the body's size in bytes, if it exceeds `CHUNK_BYTES`.
pub fn measure_if_large(response: &HttpResponse) -> Option<usize> {
    let body_bytes = match response.body().size() {
        BodySize::None => 0,
        BodySize::Sized(bytes) => usize::try_from(bytes).unwrap_or(usize::MAX),
        BodySize::Stream => STREAM_BYTES,
    };
    (body_bytes > CHUNK_BYTES).then_some(body_bytes)
}

/// Sends `body` in chunks, and drops `guard` after the last.
pub fn attach_guard(body: BoxBody, guard: impl Unpin + 'static) -> BoxBody {
    BoxBody::new(GuardedBody { body, unsent: Bytes::new(), _guard: guard })
}

struct GuardedBody<T> {
    body: BoxBody,
    unsent: Bytes,
    _guard: T,
}

impl<T: Unpin> MessageBody for GuardedBody<T> {
    type Error = <BoxBody as MessageBody>::Error;

    fn size(&self) -> BodySize {
        self.body.size()
    }

    fn poll_next(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Bytes, Self::Error>>> {
        while self.unsent.is_empty() {
            match ready!(Pin::new(&mut self.body).poll_next(context)) {
                Some(Ok(bytes)) => self.unsent = bytes,
                end => return Poll::Ready(end),
            }
        }
        let length = self.unsent.len().min(CHUNK_BYTES);
        Poll::Ready(Some(Ok(self.unsent.split_to(length))))
    }
}
