//! A socket wrapper that applies backpressure, so that actix's read buffer stays small.
//!
//! actix reads up to 128 KiB before it parses any, and keeps that buffer for as long as the
//! connection lasts. Thousands of clients that had each sent one large order would hold a gigabyte.

mod eviction;
mod state;

use std::{
    future::poll_fn,
    io::{self, IoSlice},
    pin::Pin,
    rc::Rc,
    sync::Arc,
    task::{Context, Poll, ready},
    time::{Duration, Instant},
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, MaybeDone, maybe_done},
};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf, Take},
    sync::{AcquireError, SemaphorePermit},
};

use self::state::ConnectionState;
pub use self::{
    eviction::{Activity, Registry},
    state::{
        ReadMode, attach_connection_state, manage_connection, mark_authenticated, set_read_mode,
    },
};
use crate::admission::LARGE_READ_BUFFERS;

/// After this many bytes a read returns `Pending`, so that actix parses what it has buffered.
pub const READ_BUDGET_BYTES: usize = 8 << 10;
/// Then the task yields to other connections. With fewer, large bodies are slow on a busy server.
const CONSECUTIVE_POLLS_MAX: usize = 16;
/// A read buffer has this much spare capacity only after a very long head or a long pipeline.
const LARGE_BUFFER_SPARE_BYTES: usize = 4 * READ_BUDGET_BYTES;

pub const HEADERS_TIMEOUT: Duration = Duration::from_secs(10);
/// Each takes several KB outside any quota, and one read budget can contain 500.
const PIPELINED_REQUESTS_MAX: usize = 16;
/// Nothing is read while requests are queued, so actix may hold a partial head. Its 408 for that
/// head would replace the response to the active request, which may have taken effect.
const PIPELINE_TIMEOUT: Duration = HEADERS_TIMEOUT.saturating_sub(Duration::from_secs(1));

/// A permit that is being acquired, or is held.
type Permit = MaybeDone<BoxFuture<'static, Result<SemaphorePermit<'static>, AcquireError>>>;

/// A socket, with or without TLS.
pub trait Stream: AsyncRead + AsyncWrite + Unpin {}
impl<T: AsyncRead + AsyncWrite + Unpin> Stream for T {}

pub struct Connection {
    /// Its limit is the remaining read budget.
    stream: Take<Box<dyn Stream>>,
    large_buffer_permit: Option<Permit>,
    pub state: Rc<ConnectionState>,
}

/// Polls `dispatcher`, actix's future for the connection that has `state`, again after each spent
/// read budget. Returns early, which closes the connection, if a pipelining limit is exceeded.
pub async fn run_dispatcher<E>(
    state: Rc<ConnectionState>,
    mut dispatcher: Pin<Box<impl Future<Output = Result<(), E>>>>,
) -> Result<(), E> {
    poll_fn(|context| {
        if state.pipelined_since.get().is_some_and(|time| time.elapsed() > PIPELINE_TIMEOUT) {
            log::info!("closed a connection with requests pipelined for over {PIPELINE_TIMEOUT:?}");
            return Poll::Ready(Ok(()));
        }
        for _ in 0..CONSECUTIVE_POLLS_MAX {
            let poll = dispatcher.as_mut().poll(context);
            match state.count_queued_requests() {
                0 => state.pipelined_since.set(None),
                1..=PIPELINED_REQUESTS_MAX => {
                    state.pipelined_since.update(|time| time.or_else(|| Some(Instant::now())));
                }
                count => {
                    log::info!("closed a connection with {count} pipelined requests");
                    return Poll::Ready(Ok(()));
                }
            }
            if poll.is_ready() || !state.is_read_budget_spent.take() {
                return poll;
            }
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}

impl Connection {
    /// The dispatcher that reads from it must be polled by [`run_dispatcher`].
    pub fn new(stream: Box<dyn Stream>, activity: Arc<Activity>) -> Self {
        Self {
            stream: stream.take(READ_BUDGET_BYTES as u64),
            large_buffer_permit: None,
            state: Rc::new(ConnectionState::new(activity)),
        }
    }

    fn record_write(&self, write: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        if write.is_ready() {
            self.state.activity.record_write();
        }
        write
    }

    fn poll_read_with_backpressure(
        &mut self,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let state = &self.state;
        if self.stream.limit() == 0 {
            state.is_read_budget_spent.set(true);
            return Poll::Pending;
        }
        if buffer.remaining() >= LARGE_BUFFER_SPARE_BYTES {
            state.has_large_buffer.set(true);
        }
        if state.read_mode.get() == ReadMode::Paused || state.pipelined_since.get().is_some() {
            state.paused_reader.set(Some(context.waker().clone()));
            return Poll::Pending;
        }
        if state.read_mode.get() == ReadMode::Unreserved && state.has_large_buffer.get() {
            let acquire = || maybe_done(LARGE_READ_BUFFERS.acquire().boxed());
            ready!(self.large_buffer_permit.get_or_insert_with(acquire).poll_unpin(context));
        }
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let poll = self.poll_read_with_backpressure(context, buffer);
        // actix parses its buffer after any `Pending`, so the budget starts again.
        if poll.is_pending() {
            self.stream.set_limit(READ_BUDGET_BYTES as u64);
        }
        poll
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let poll = Pin::new(self.stream.get_mut()).poll_write(context, bytes);
        self.record_write(poll)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let poll = Pin::new(self.stream.get_mut()).poll_write_vectored(context, slices);
        self.record_write(poll)
    }

    /// Without this, actix would copy each response into a second buffer that it keeps.
    fn is_write_vectored(&self) -> bool {
        self.stream.get_ref().is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(self.stream.get_mut()).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(self.stream.get_mut()).poll_shutdown(context)
    }
}
