//! Process-wide set-up that every command needs.

use std::env;

use env_logger::{TimestampPrecision, fmt::ConfigurableFormat};
use tokio::signal::unix::{SignalKind, signal};

/// Points the bundled OpenSSL at this system's root certificates, for `sslrootcert=system`. Its
/// compiled-in default is `/usr/local/ssl`. Call it before any thread is started.
#[expect(unsafe_code, reason = "libpq takes these locations only from the environment")]
pub fn locate_root_certificates() {
    const FILE_VARIABLE: &str = "SSL_CERT_FILE";
    const DIRECTORY_VARIABLE: &str = "SSL_CERT_DIR";
    if env::var_os(FILE_VARIABLE).or(env::var_os(DIRECTORY_VARIABLE)).is_some() {
        return;
    }
    let probe = openssl_probe::probe();
    let directories = env::join_paths(probe.cert_dir).ok().filter(|paths| !paths.is_empty());
    let file = probe.cert_file.map(Into::into);
    for (name, value) in [(FILE_VARIABLE, file), (DIRECTORY_VARIABLE, directories)] {
        if let Some(value) = value {
            // SAFETY: the process has one thread, so nothing reads the environment concurrently.
            unsafe { env::set_var(name, value) };
        }
    }
}

/// Makes a write past the file size limit fail with EFBIG instead of killing the process.
/// The handler stays installed after its stream is dropped.
pub fn ignore_file_size_signal() -> std::io::Result<()> {
    signal(SignalKind::from_raw(libc::SIGXFSZ)).map(drop)
}

/// Libraries log requests, tokens included, at their lower levels, so they are limited to warnings.
pub fn start_logging() {
    let filter = ["DRAFTFENCE_LOG", "RUST_LOG"].into_iter().find_map(|name| env::var(name).ok());
    let mut format = ConfigurableFormat::default();
    format.timestamp(Some(TimestampPrecision::Millis)).target(false);
    let mut builder = env_logger::Builder::new();
    builder.parse_filters(filter.as_deref().unwrap_or("info"));
    builder.format(move |output, record| {
        let is_dependency = !record.target().starts_with(env!("CARGO_CRATE_NAME"));
        let is_suppressed = is_dependency && record.level() > log::Level::Warn;
        if is_suppressed { Ok(()) } else { format.format(output, record) }
    });
    drop(builder.try_init());
}
