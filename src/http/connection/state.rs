//! The state that a connection shares with its requests, and the middleware that updates it.

use std::{
    cell::{Cell, OnceCell, RefCell},
    rc::{Rc, Weak},
    sync::Arc,
    task::Waker,
    time::Instant,
};

use actix_http::Request;
use actix_web::{
    HttpMessage, HttpRequest,
    body::BoxBody,
    dev::{Extensions, Payload, ServiceRequest, ServiceResponse},
    http::{ConnectionType, header},
    middleware::Next,
    web::Data,
};
use futures_util::{StreamExt, stream};

use super::eviction::{Activity, Registry};
use crate::http::response_body::{attach_guard, measure_if_large};

/// How the connection treats the next bytes from the client.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum ReadMode {
    /// No quota covers them: a request head, an unauthenticated body or a rejected body.
    #[default]
    Unreserved,
    /// They are the body of a request that is not yet admitted, and stay in the socket buffer.
    Paused,
    /// They are a body that is added to a memory reservation as it arrives.
    Reserved,
}

#[derive(Default)]
pub struct ConnectionState {
    pub(super) activity: Arc<Activity>,
    is_request_authenticated: Cell<bool>,
    pub(super) read_mode: Cell<ReadMode>,
    pub(super) has_large_buffer: Cell<bool>,
    pub(super) is_read_budget_spent: Cell<bool>,
    pub(super) paused_reader: Cell<Option<Waker>>,
    /// actix holds this once for the connection, and once for each request that it has queued. It
    /// has no public queue length, and counting with a second decoder doubles the memory of a stalled
    /// request head. `pipeline_is_limited_to_16_queued_requests` fails if actix changes this.
    connection_data: OnceCell<Weak<Extensions>>,
    /// Set while requests are queued. Nothing is read during that time.
    pub(super) pipelined_since: Cell<Option<Instant>>,
}

impl ConnectionState {
    pub(super) fn new(activity: Arc<Activity>) -> Self {
        Self { activity, ..Self::default() }
    }

    pub(super) fn count_queued_requests(&self) -> usize {
        self.connection_data.get().map_or(0, |data| data.strong_count().saturating_sub(1))
    }

    fn set_read_mode(&self, mode: ReadMode) {
        self.read_mode.set(mode);
        if let Some(reader) = self.paused_reader.take() {
            reader.wake();
        }
    }
}

/// Every request passes through this as it leaves actix's queue.
pub fn attach_connection_state(mut request: Request) -> Request {
    if let Some(data) = request.take_conn_data()
        && let Some(state) = data.get::<Rc<ConnectionState>>()
    {
        state.connection_data.get_or_init(|| Rc::downgrade(&data));
        request.extensions_mut().insert(state.clone());
    }
    request
}

fn get_state(request: &impl HttpMessage) -> Option<Rc<ConnectionState>> {
    request.extensions().get().cloned()
}

/// Restores the default read mode when it is dropped.
pub struct ReadModeGuard(Rc<ConnectionState>);

impl Drop for ReadModeGuard {
    fn drop(&mut self) {
        self.0.set_read_mode(ReadMode::default());
    }
}

pub fn set_read_mode(request: &HttpRequest, mode: ReadMode) -> Option<ReadModeGuard> {
    let state = get_state(request)?;
    state.set_read_mode(mode);
    Some(ReadModeGuard(state))
}

/// Records that `request` counts against an API key's quota, so that it is exempt from eviction.
pub fn mark_authenticated(request: &HttpRequest) {
    if let Some(state) = get_state(request) {
        state.is_request_authenticated.set(true);
        state.activity.set_authenticated();
    }
}

/// The outermost middleware. It keeps a body in the socket buffer until `http::body` reads it,
/// records activity for eviction, and decides whether the connection is kept alive.
pub async fn manage_connection(
    registry: Data<Registry>,
    mut request: ServiceRequest,
    next: Next<BoxBody>,
) -> actix_web::Result<ServiceResponse> {
    let Some(state) = get_state(&request) else {
        return next.call(request).await;
    };
    let chunked_payload = share_chunked_payload(&mut request);
    let has_body = !matches!(request.parts(), (_, Payload::None));
    state.set_read_mode(if has_body { ReadMode::Paused } else { ReadMode::Unreserved });

    state.activity.set_handling_request(true);
    let response = next.call(request).await;
    state.activity.set_handling_request(false);
    state.set_read_mode(ReadMode::Unreserved);
    let is_authenticated = state.is_request_authenticated.take();
    let mut response = response?;

    if !is_authenticated && measure_if_large(response.response()).is_some() {
        let public_response = registry.register_public_response(state.activity.clone());
        response = response.map_body(|_, body| attach_guard(body, public_response));
    }
    if let Some(payload) = chunked_payload {
        response = response.map_body(|_, body| attach_guard(body, payload));
    }
    if !response.status().is_success() {
        // Lets actix discard a short unread body, so that the connection can stay open.
        tokio::task::yield_now().await;
    }
    // Closing is the only way to free a large read buffer.
    if state.has_large_buffer.get() {
        response.response_mut().head_mut().set_connection_type(ConnectionType::Close);
    }
    Ok(response)
}

/// Returns a second owner of a chunked body. If the handler dropped the body unread, actix would
/// drain it with no timeout. While it has an owner, actix responds and closes the connection.
fn share_chunked_payload(request: &mut ServiceRequest) -> Option<Rc<RefCell<Payload>>> {
    request.headers().get(header::TRANSFER_ENCODING)?;
    let payload = Rc::new(RefCell::new(request.take_payload()));
    let reader = payload.clone();
    let chunks = stream::poll_fn(move |context| reader.borrow_mut().poll_next_unpin(context));
    request.set_payload(chunks.boxed_local().into());
    Some(payload)
}
