//! The listening socket, its TLS configuration and its connection limit.

use std::{
    io,
    net::{SocketAddr, TcpListener},
    sync::Arc,
};

use anyhow::{Context, ensure};
use rustls::{
    ServerConfig,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use socket2::SockRef;
use tokio_rustls::TlsAcceptor;

use crate::config::TlsFiles;

/// Each takes 20 to 50 KB, which is outside the memory budget for requests.
const CONNECTIONS_MAX: usize = 5_000;
/// The standard library's 128 would make a burst of new clients wait 1 s for a SYN retransmission.
const BACKLOG: i32 = 4096;
/// For each connection. By default the kernel buffers megabytes for a client that does not read,
/// which no quota would count.
#[cfg(target_os = "linux")]
const UNSENT_BYTES_MAX: u32 = 64 << 10;
/// File descriptors reserved for the store, webhooks and the runtime.
const FILES_RESERVED: usize = 128;
const FILES_RESERVED_PER_WORKER: usize = 4;

pub struct Listener {
    pub(super) socket: TcpListener,
    pub(super) tls: Option<TlsAcceptor>,
}

/// Separate from `serve`, so that a port in use is reported before the store is opened.
pub fn bind(address: &str) -> anyhow::Result<Listener> {
    let socket =
        TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))?;
    let options = SockRef::from(&socket);
    options.listen(BACKLOG)?;
    // actix has no write timeout. Accepted sockets inherit this one, which disconnects a client
    // that has stopped reading.
    #[cfg(target_os = "linux")]
    options.set_tcp_user_timeout(Some(std::time::Duration::from_secs(30)))?;
    #[cfg(target_os = "linux")]
    options.set_tcp_notsent_lowat(UNSENT_BYTES_MAX)?;
    Ok(Listener { socket, tls: None })
}

impl Listener {
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    pub fn with_tls(self, files: Option<&TlsFiles>) -> anyhow::Result<Self> {
        Ok(Self { tls: files.map(load_tls_acceptor).transpose()?, ..self })
    }
}

fn load_tls_acceptor(
    TlsFiles { certificate_file, key_file }: &TlsFiles,
) -> anyhow::Result<TlsAcceptor> {
    let (certificate_path, key_path) = (certificate_file.display(), key_file.display());
    let chain: Vec<_> = CertificateDer::pem_file_iter(certificate_file)
        .and_then(Iterator::collect)
        .with_context(|| format!("cannot read the TLS certificate {certificate_path}"))?;
    ensure!(!chain.is_empty(), "{certificate_path} holds no certificate in PEM");
    let pem = std::fs::read(key_file).with_context(|| format!("cannot read {key_path}"))?;
    // The parser's own error may quote the private key.
    let private_key = PrivateKeyDer::from_pem_slice(&pem)
        .ok()
        .with_context(|| format!("{key_path} holds no unencrypted private key in PEM"))?;
    let mut config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, private_key)
        .with_context(|| {
            format!("cannot use the private key {key_path} with {certificate_path}")
        })?;
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}

/// Raises the limit on open files if permitted, and returns how many connections stay within it, so
/// that the store can always open its files.
pub(super) fn compute_connection_limit(worker_count: usize) -> anyhow::Result<usize> {
    let reserved_files = FILES_RESERVED + FILES_RESERVED_PER_WORKER * worker_count;
    let files_max = rlimit::increase_nofile_limit((CONNECTIONS_MAX + reserved_files).try_into()?)?;
    let free_files =
        usize::try_from(files_max).unwrap_or(usize::MAX).saturating_sub(reserved_files);
    let limit = free_files.min(CONNECTIONS_MAX);
    ensure!(limit >= worker_count, "only {files_max} open files are allowed; raise `ulimit -n`");
    if limit < CONNECTIONS_MAX {
        log::warn!("{files_max} open files allow only {limit} connections; raise `ulimit -n`");
    }
    // Each worker takes an equal share.
    Ok(limit / worker_count * worker_count)
}
