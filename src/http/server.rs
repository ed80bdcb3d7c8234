//! The HTTP server: accepts connections, and builds each worker's stack of services.

use std::{io, mem::MaybeUninit, num::NonZero, sync::Arc, thread, time::Duration};

use actix_http::{HttpService, Protocol, error::DispatchError};
use actix_server::Server;
use actix_service::{
    IntoServiceFactory, Service as _, ServiceFactoryExt, apply_fn_factory, fn_service, map_config,
};
use actix_web::{App, dev::AppConfig, middleware::from_fn, web::Data};
use futures_util::TryFutureExt;
use socket2::SockRef;
use tokio::{
    net::TcpStream,
    signal::unix::{SignalKind, signal},
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;

use super::{
    Listener,
    connection::{self, Connection, HEADERS_TIMEOUT, READ_BUDGET_BYTES, Registry, Stream},
    listener,
    middleware::observability,
    routes,
};
use crate::{admission::TLS_HANDSHAKES, config::Settings, service::Service};

/// Longer than most clients and proxies keep an idle connection, so that they close it first.
const KEEP_ALIVE_TIMEOUT: Duration = Duration::from_secs(95);
/// How long the rest of a rejected body is discarded. Closing at once would reset the connection,
/// and a client that is still sending would never read the error.
const LINGER_TIMEOUT: Duration = Duration::from_secs(5);
/// Less than the 10 s that container runtimes wait before SIGKILL.
const SHUTDOWN_TIMEOUT_SECONDS: u64 = 6;
/// Applies while `TLS_HANDSHAKES` has no free permit.
const CONTENDED_HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(2);

/// The server runs while the future is awaited, until SIGTERM or SIGINT has drained it.
pub fn serve(
    service: &Arc<Service>,
    settings: &Settings,
    Listener { socket, tls }: Listener,
) -> anyhow::Result<impl Future<Output = anyhow::Result<()>>> {
    let worker_count = thread::available_parallelism().map_or(1, NonZero::get);
    let registry = Arc::new(Registry::new(listener::compute_connection_limit(worker_count)?));
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let builder = Server::build()
        .workers(worker_count)
        .max_concurrent_connections(registry.connections_max / worker_count)
        .shutdown_timeout(SHUTDOWN_TIMEOUT_SECONDS)
        .shutdown_signal(async move {
            tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        });
    let shutdown = builder.graceful_shutdown_signal();
    let wait_for_shutdown = move || {
        let shutdown = shutdown.clone();
        async move { shutdown.notified().await }
    };
    let (service, settings) = (Data::from(service.clone()), Data::new(settings.clone()));
    let (address, shared_registry) = (socket.local_addr()?, Data::from(registry.clone()));

    // `HttpServer` would build this stack, but it cannot wrap the socket in a `Connection`.
    let build_worker_service = move || {
        let app = App::new()
            .app_data(service.clone())
            .app_data(settings.clone())
            .app_data(shared_registry.clone())
            .wrap(from_fn(observability::observe_request))
            .wrap(from_fn(connection::manage_connection))
            .configure(routes::register_routes);
        let app = app.into_factory().map_err(|error| error.error_response());
        let app = apply_fn_factory(app, |request, app| {
            app.call(connection::attach_connection_state(request))
        });
        let config = AppConfig::new(address).with_secure(tls.is_some());
        let http = HttpService::build()
            .keep_alive(KEEP_ALIVE_TIMEOUT)
            .client_request_timeout(HEADERS_TIMEOUT)
            .client_disconnect_timeout(LINGER_TIMEOUT)
            .h1_write_buffer_size(READ_BUDGET_BYTES)
            .on_connect_ext(|connection: &Connection, connection_data| {
                connection_data.insert(connection.state.clone());
            })
            .graceful_shutdown_signal(wait_for_shutdown.clone())
            .finish(map_config(app, move |()| config.clone()));
        let http = apply_fn_factory(http, |(connection, peer_address): (Connection, _), http| {
            let state = connection.state.clone();
            let dispatcher = http.call((connection, Protocol::Http1, peer_address));
            connection::run_dispatcher(state, Box::pin(dispatcher))
        });

        let (tls, wait_for_shutdown) = (tls.clone(), wait_for_shutdown.clone());
        let accept = fn_service(move |(socket, activity): (TcpStream, _)| {
            let peer_address = socket.peer_addr().ok();
            open_stream(socket, tls.clone(), wait_for_shutdown())
                .map_ok(move |stream| (Connection::new(stream, activity), peer_address))
        });
        let registry = shared_registry.clone();
        apply_fn_factory(accept.and_then(http), move |socket: TcpStream, service| {
            let activity = registry.register_connection();
            let connection = service.call((socket, activity.clone()));
            async move {
                tokio::select! {
                    biased;
                    result = connection => result,
                    () = activity.wait_for_eviction() => Ok(()),
                }
            }
        })
    };
    let server = builder.listen("draftfence", socket, build_worker_service)?.run();
    Ok(async move {
        tokio::select! {
            result = server => Ok(result?),
            () = registry.run_eviction() => Ok(()),
        }
    })
}

/// Waits for the client's first bytes, then performs the handshake if `tls` is set.
async fn open_stream(
    socket: TcpStream,
    tls: Option<TlsAcceptor>,
    shutdown: impl Future<Output = ()>,
) -> Result<Box<dyn Stream>, DispatchError> {
    socket.set_nodelay(true)?;
    wait_for_first_bytes(&socket, shutdown).await?;
    let Some(tls) = tls else { return Ok(Box::new(socket)) };
    let handshake = async {
        let _permit = TLS_HANDSHAKES.acquire().await;
        tokio::select! {
            stream = tls.accept(socket) => stream,
            () = wait_for_handshake_contention() => Err(io::ErrorKind::TimedOut.into()),
        }
    };
    let stream = timeout(HEADERS_TIMEOUT, handshake).await.map_err(io::Error::from)??;
    Ok(Box::new(stream))
}

/// Returns once a handshake has taken `CONTENDED_HANDSHAKE_TIMEOUT` and no permit is free.
async fn wait_for_handshake_contention() {
    sleep(CONTENDED_HANDSHAKE_TIMEOUT).await;
    while TLS_HANDSHAKES.available_permits() > 0 {
        sleep(Duration::from_millis(100)).await;
    }
}

/// actix checks its header timeout before it reads, so a busy or paused server would return 408 for
/// a head that was sent in time. This wait starts that timeout only once there are bytes to read.
async fn wait_for_first_bytes(
    socket: &TcpStream,
    shutdown: impl Future<Output = ()>,
) -> io::Result<()> {
    tokio::select! {
        _ = timeout(HEADERS_TIMEOUT, socket.readable()) => {}
        () = shutdown => {}
    }
    // The runtime's readiness may be stale, so query the kernel. No bytes gives `WouldBlock`.
    SockRef::from(socket).peek(&mut [MaybeUninit::uninit()])?;
    socket.readable().await
}
