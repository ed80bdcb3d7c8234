//! `draftfence health`

use std::time::Duration;

use anyhow::{Context, ensure};

use super::StoreOptions;

/// Longer than the server's database timeout, so that the server's own error is printed.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(6);

#[derive(clap::Args)]
pub struct Arguments {
    /// The server's listen address [default: 127.0.0.1:8080]
    #[arg(long, value_name = "ADDR", env = "DRAFTFENCE_LISTEN")]
    listen: Option<String>,
    #[command(flatten)]
    store: StoreOptions,
}

impl Arguments {
    pub async fn run(self) -> anyhow::Result<()> {
        let settings = self.store.load_settings_with_address(self.listen)?;
        let url = format!("{}/readyz", settings.local_url());
        // The certificate names the public host, not this address, and the request has no secret.
        let client = reqwest::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true);
        let response = client.timeout(RESPONSE_TIMEOUT).build()?.get(&url).send().await;
        let response = response.context("the server did not respond")?;
        ensure!(response.status().is_success(), "{url} responded with {}", response.text().await?);
        print_line!("Ready.")
    }
}
