//! The HTTP client for one receiver. It follows the Standard Webhooks specification.

use std::{
    fs,
    time::{Duration, SystemTime},
};

use anyhow::{Context, bail, ensure};
use base64::{
    Engine,
    engine::general_purpose::{STANDARD, STANDARD_NO_PAD},
};
use chrono::Utc;
use hmac::{Hmac, KeyInit, Mac};
use reqwest::{
    Client, Response, Url,
    header::{CONTENT_TYPE, RETRY_AFTER},
    redirect::Policy,
};
use sha2::Sha256;

use crate::{
    config::WebhookSettings,
    domain::{Attempt, AttemptOutcome, RESPONSE_TIMEOUT, Scope, Subscription},
};

/// The minimum that Standard Webhooks allows.
const SECRET_BYTES_MIN: usize = 24;
/// Shorter than `RESPONSE_TIMEOUT`, which distinguishes "never connected" from "sent".
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Shorter than common servers keep a connection, or an order could be sent just as they close it.
const IDLE_TIMEOUT: Duration = Duration::from_millis(500);

pub struct Webhook {
    pub subscription: Subscription,
    /// It may hold a password or a token, so it is never shown.
    url: Url,
    /// Several while a secret is being replaced.
    signers: Vec<Hmac<Sha256>>,
    client: Client,
}

impl Webhook {
    pub fn load(settings: &WebhookSettings) -> anyhow::Result<Self> {
        let WebhookSettings { name, url, secret_file, merchant } = settings;
        let is_one_line =
            |text: &String| !text.trim().is_empty() && !text.contains(char::is_control);
        ensure!(is_one_line(name), "`name` must be one line, and not blank");
        ensure!(
            merchant.iter().all(is_one_line),
            "`merchant` must be a name; leave it out for all"
        );
        let is_http = |url: &Url| ["http", "https"].contains(&url.scheme());
        let Some(url) = Url::parse(url).ok().filter(is_http) else {
            bail!("`url` must be like https://erp.example/orders");
        };
        let secrets = fs::read_to_string(secret_file).map_err(Into::into);
        let signers = secrets
            .and_then(|secrets| parse_signers(&secrets))
            .with_context(|| format!("secret file {}", secret_file.display()))?;

        let mut client = Client::builder()
            .user_agent(concat!("draftfence/", env!("CARGO_PKG_VERSION")))
            .redirect(Policy::none())
            .no_proxy()
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(RESPONSE_TIMEOUT)
            .pool_idle_timeout(IDLE_TIMEOUT);
        if url.scheme() == "http" {
            // So that it works on a machine that has no root certificates.
            client = client.tls_certs_only([]);
        }
        let subscription =
            Subscription { name: name.clone(), scope: Scope::from_merchant(merchant.clone()) };
        Ok(Self { subscription, url, signers, client: client.build()? })
    }

    /// Returns `attempt` with its outcome, and the response's `Retry-After` or zero. Nothing else is
    /// read from the response, so no text of the receiver's is stored or shown.
    pub async fn send(&self, mut attempt: Attempt, body: Vec<u8>) -> (Attempt, Duration) {
        let timestamp = Utc::now().timestamp();
        let request = self
            .client
            .post(self.url.clone())
            .header(CONTENT_TYPE, "application/json")
            .header("webhook-id", &attempt.webhook_id)
            .header("webhook-timestamp", timestamp)
            .header(
                "webhook-signature",
                self.compute_signatures(&attempt.webhook_id, timestamp, &body),
            );
        let response = request.body(body).send().await;
        let retry_after = response.as_ref().ok().and_then(parse_retry_after).unwrap_or_default();
        let result = response.map(|response| response.status());
        attempt.http_status = result.as_ref().ok().map(|status| status.as_u16().into());
        (attempt.outcome, attempt.detail) = classify_result(&result);
        if attempt.outcome != AttemptOutcome::Delivered {
            let cause = result.err().map(|cause| anyhow::Error::from(cause.without_url()));
            let cause = cause.map_or_default(|cause| format!(" ({cause:#})"));
            let Attempt { webhook, webhook_id, attempt, detail, .. } = &attempt;
            log::warn!("webhook {webhook:?}, {webhook_id}, attempt {attempt}: {detail}{cause}");
        }
        (attempt, retry_after)
    }

    fn compute_signatures(&self, id: &str, timestamp: i64, body: &[u8]) -> String {
        let sign = |signer: &Hmac<Sha256>| {
            let signer = signer.clone().chain_update(format!("{id}.{timestamp}."));
            format!("v1,{}", STANDARD.encode(signer.chain_update(body).finalize().into_bytes()))
        };
        self.signers.iter().map(sign).collect::<Vec<_>>().join(" ")
    }
}

/// The header holds a number of seconds or an HTTP date.
fn parse_retry_after(response: &Response) -> Option<Duration> {
    let value = response.headers().get(RETRY_AFTER)?.to_str().ok()?;
    match value.parse() {
        Ok(seconds) => Some(Duration::from_secs(seconds)),
        Err(_) => httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok(),
    }
}

fn classify_result(result: &reqwest::Result<reqwest::StatusCode>) -> (AttemptOutcome, String) {
    use AttemptOutcome::{Delivered, Refused, Unknown};
    match result {
        Ok(status) => {
            let note = if status.is_redirection() { " Redirects are not followed." } else { "" };
            let outcome = if status.is_success() { Delivered } else { Refused };
            (outcome, format!("The receiver responded with {}.{note}", status.as_u16()))
        }
        Err(cause) if cause.is_connect() => {
            (Refused, "The receiver could not be reached, so nothing was sent.".to_owned())
        }
        Err(cause) if cause.is_timeout() => {
            (Unknown, format!("The receiver gave no response in {} s.", RESPONSE_TIMEOUT.as_secs()))
        }
        Err(_) => (Unknown, "The connection ended without a response.".to_owned()),
    }
}

/// No error quotes the file.
fn parse_signers(secrets: &str) -> anyhow::Result<Vec<Hmac<Sha256>>> {
    const FORMAT_HINT: &str = "a secret must be whsec_ and then base64";
    let parse_signer = |secret: &str| {
        let encoded = secret.strip_prefix("whsec_").context(FORMAT_HINT)?.trim_end_matches('=');
        let key = STANDARD_NO_PAD.decode(encoded).ok().context(FORMAT_HINT)?;
        ensure!(key.len() >= SECRET_BYTES_MIN, "a secret needs {SECRET_BYTES_MIN} bytes or more");
        Ok(Hmac::new_from_slice(&key)?)
    };
    let secrets = secrets.trim_start_matches('\u{feff}');
    ensure!(!secrets.trim().is_empty(), "it is empty; {FORMAT_HINT}");
    secrets.split_whitespace().map(parse_signer).collect()
}
