//! `draftfence demo`: a real server on a temporary store, and real requests to it.

mod client;
mod samples;
#[rustfmt::skip]
mod suppliers;
mod takeover;

use std::path::Path;

use futures_util::future::try_join;

use self::client::Client;
use crate::{
    config::{Overrides, Settings},
    domain::Role,
    http::{self, Listener},
    service::{
        Service,
        api_keys::{KeyQuery, NewKey},
    },
};

const MERCHANT: &str = "acme";

#[derive(clap::Args)]
pub struct Arguments {
    /// Listen on a free port, and exit after the takeover scenario
    #[arg(long)]
    once: bool,
}

impl Arguments {
    /// Returns the settings for a new store in `directory`, and the server's listener.
    pub fn prepare(&self, directory: &Path) -> anyhow::Result<(Settings, Listener)> {
        // The demo prints every response, so log lines would only repeat them.
        log::set_max_level(log::max_level().min(log::LevelFilter::Warn));
        let database = Some(directory.join("demo.db").to_string_lossy().into_owned());
        let mut settings = Settings::load(Overrides { database, ..Overrides::default() })?;
        // A real server's variables may be set, but the demo's links and cookie are for plain HTTP.
        settings.tls = None;
        settings.public_url = None;
        let default_listener = if self.once { None } else { http::bind(&settings.listen).ok() };
        let listener = default_listener.map_or_else(|| http::bind("127.0.0.1:0"), Ok)?;
        Ok((settings, listener))
    }

    /// `service` must be served at `url`. It returns only with `--once`.
    pub async fn run(&self, service: &Service, url: &str) -> anyhow::Result<()> {
        let clients = Clients::new(service, url).await?;
        let scenarios = try_join(takeover::run_scenario(&clients), samples::fill_inbox(&clients));
        if self.once {
            return scenarios.await.map(drop);
        }
        try_join(scenarios, samples::create_stuck_draft(&clients)).await?;
        print_credentials(service, &clients, url).await?;
        std::future::pending().await
    }
}

async fn print_credentials(service: &Service, clients: &Clients, url: &str) -> anyhow::Result<()> {
    print_line!("\nThe server is still running at {url}. Ctrl-C stops it and removes the store.")?;
    print_line!("Its API keys, for curl or to sign in again:\n")?;
    for client in [&clients.agent_a, &clients.agent_b, &clients.merchant, &clients.analyst] {
        print_line!("   {:9}{}", client.name, client.api_key)?;
    }
    let context = service.create_operator_context();
    let secret = service.create_link(&context, clients.merchant.name, KeyQuery::default()).await?;
    print_line!("\nThe inbox has this order and others to review. This link signs you in:\n")?;
    print_line!("   {}", http::format_sign_in_link(url, &secret))
}

/// The demo's clients, each with its own API key.
struct Clients {
    agent_a: Client,
    agent_b: Client,
    merchant: Client,
    analyst: Client,
}

impl Clients {
    async fn new(service: &Service, url: &str) -> anyhow::Result<Self> {
        let context = service.create_operator_context();
        let create_client = async |name: &'static str, role| {
            let request =
                NewKey { name: name.to_owned(), role, merchant: Some(MERCHANT.to_owned()) };
            Client::new(name, url, service.create_key(&context, request).await?.key)
        };
        Ok(Self {
            agent_a: create_client("agent-a", Role::Agent).await?,
            agent_b: create_client("agent-b", Role::Agent).await?,
            merchant: create_client("merchant", Role::Merchant).await?,
            analyst: create_client("analyst", Role::Analyst).await?,
        })
    }
}
