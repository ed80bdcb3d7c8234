//! Settings: a flag, then a `DRAFTFENCE_*` variable, then the TOML file, then the default.

use std::{
    collections::HashSet,
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, bail, ensure};
use serde::Deserialize;

use crate::{
    service::Database,
    tokens::{ExternalAlgorithm, ExternalAuthority},
};

const LISTEN_DEFAULT: &str = "127.0.0.1:8080";
const DATABASE_DEFAULT: &str = "draftfence.db";

/// The names that may follow `DRAFTFENCE_`. The last two are the Python client's.
const VARIABLES: &[&str] = &[
    "CONFIG",
    "DATABASE",
    "LISTEN",
    "LOG",
    "PUBLIC_URL",
    "TLS_CERTIFICATE_FILE",
    "TLS_KEY_FILE",
    "URL",
    "KEY",
];

/// The settings from flags and their environment variables.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub config: Option<PathBuf>,
    pub database: Option<String>,
    pub listen: Option<String>,
}

#[derive(Clone)]
pub struct Settings {
    pub listen: String,
    pub database: Database,
    /// Where browsers reach the service, if not at `listen`.
    pub public_url: Option<String>,
    pub tls: Option<TlsFiles>,
    pub webhooks: Vec<WebhookSettings>,
    authorities: Vec<AuthoritySettings>,
}

/// PEM files that enable HTTPS on the listener.
#[derive(Clone, Debug)]
pub struct TlsFiles {
    pub certificate_file: PathBuf,
    pub key_file: PathBuf,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ConfigFile {
    listen: Option<String>,
    database: Option<String>,
    public_url: Option<String>,
    tls_certificate_file: Option<PathBuf>,
    tls_key_file: Option<PathBuf>,
    authorities: Vec<AuthoritySettings>,
    webhooks: Vec<WebhookSettings>,
}

/// Not `Debug`, because `url` may contain a password or a token.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WebhookSettings {
    pub name: String,
    pub url: String,
    pub secret_file: PathBuf,
    pub merchant: Option<String>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct AuthoritySettings {
    name: String,
    algorithm: ExternalAlgorithm,
    key_file: PathBuf,
    audience: Option<String>,
}

impl Settings {
    pub fn load(overrides: Overrides) -> anyhow::Result<Self> {
        reject_unknown_variables()?;
        let mut file = overrides.config.as_deref().map(read_file).transpose()?.unwrap_or_default();
        // A path in the file is relative to the file, not to the working directory.
        let directory = overrides.config.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
        for authority in &mut file.authorities {
            authority.key_file = directory.join(&authority.key_file);
        }
        for webhook in &mut file.webhooks {
            webhook.secret_file = directory.join(&webhook.secret_file);
        }
        let database = match (overrides.database, file.database) {
            (Some(overridden), _) => overridden.parse()?,
            (None, Some(in_file)) => match in_file.parse()? {
                Database::Sqlite(path) => Database::Sqlite(directory.join(path)),
                postgres => postgres,
            },
            (None, None) => DATABASE_DEFAULT.parse()?,
        };
        let public_url = env::var("DRAFTFENCE_PUBLIC_URL").ok().or(file.public_url);
        let resolve_path = |variable, in_file: Option<PathBuf>| {
            env::var_os(variable).map(PathBuf::from).or(in_file.map(|path| directory.join(path)))
        };
        let certificate_file =
            resolve_path("DRAFTFENCE_TLS_CERTIFICATE_FILE", file.tls_certificate_file);
        let key_file = resolve_path("DRAFTFENCE_TLS_KEY_FILE", file.tls_key_file);
        let tls = match (certificate_file, key_file) {
            (Some(certificate_file), Some(key_file)) => {
                Some(TlsFiles { certificate_file, key_file })
            }
            (None, None) => None,
            _ => bail!("TLS needs both tls_certificate_file and tls_key_file"),
        };
        Ok(Self {
            tls,
            listen: overrides.listen.or(file.listen).unwrap_or_else(|| LISTEN_DEFAULT.to_owned()),
            database,
            public_url: public_url.as_deref().map(parse_origin).transpose()?,
            webhooks: file.webhooks,
            authorities: file.authorities,
        })
    }

    /// The listener's own scheme, which may differ from that of `public_url`.
    pub fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }

    /// The listener's URL from this host. A wildcard address is replaced with loopback.
    pub fn local_url(&self) -> String {
        let address = match self.listen.rsplit_once(':') {
            Some(("0.0.0.0", port)) => format!("127.0.0.1:{port}"),
            Some(("[::]", port)) => format!("[::1]:{port}"),
            _ => self.listen.clone(),
        };
        format!("{}://{address}", self.scheme())
    }

    pub fn load_authorities(&self) -> anyhow::Result<Vec<ExternalAuthority>> {
        let mut names = HashSet::new();
        let load = |authority: &AuthoritySettings| {
            let AuthoritySettings { name, algorithm, key_file, audience } = authority;
            ensure!(names.insert(name.clone()), "two authorities are named {name:?}");
            let context = || format!("authority {name:?}, key file {}", key_file.display());
            let key = fs::read(key_file).with_context(context)?;
            ExternalAuthority::new(name, *algorithm, &key, audience.clone()).with_context(context)
        };
        self.authorities.iter().map(load).collect()
    }
}

fn read_file(path: &Path) -> anyhow::Result<ConfigFile> {
    let text =
        fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    // toml's own message quotes the line, which may contain the database's password.
    toml::from_str(&text).map_err(|cause| {
        let before = cause.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        let line_number = before.matches('\n').count() + 1;
        anyhow!("{}, line {line_number}: {}", path.display(), cause.message())
    })
}

fn parse_origin(url: &str) -> anyhow::Result<String> {
    match reqwest::Url::parse(url) {
        Ok(url) if ["http", "https"].contains(&url.scheme()) && url.path() == "/" => {
            Ok(url.origin().ascii_serialization())
        }
        _ => bail!("public_url must be like https://drafts.example.com, with no path"),
    }
}

/// A misspelt `DRAFTFENCE_DATABASE` would otherwise serve a new, empty store.
fn reject_unknown_variables() -> anyhow::Result<()> {
    for (name, value) in env::vars_os() {
        let name = name.to_string_lossy();
        let Some(setting) = name.strip_prefix("DRAFTFENCE_") else { continue };
        // Kubernetes sets such variables for each service whose name begins with "draftfence".
        let is_service_link = name.contains("_SERVICE_")
            || name.contains("_PORT_")
            || value.to_string_lossy().starts_with("tcp://");
        ensure!(
            VARIABLES.contains(&setting) || is_service_link,
            "{name} is not a setting. The valid names after DRAFTFENCE_ are: {}",
            VARIABLES.join(", ")
        );
    }
    Ok(())
}
