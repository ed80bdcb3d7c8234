//! `draftfence key`

use anyhow::anyhow;
use serde_json::json;

use super::{StoreOptions, output::print_secret};
use crate::{
    config::Settings,
    domain::{Error, ValidationError},
    http, input,
    service::{Access, Service, api_keys::KeyQuery, pagination::PageQuery},
};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    pub store: StoreOptions,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Print a new API key, and nothing else. Only its hash is stored, so it is never shown again
    Create {
        /// The API key's name in the audit log. It cannot be reused
        #[arg(long)]
        name: String,
        /// Agents write drafts, merchants decide them, analysts read, admins also manage API keys
        #[arg(long, value_parser = <crate::domain::Role as strum::VariantNames>::VARIANTS.to_vec())]
        role: String,
        /// The merchant that the API key is limited to. By default it covers all
        #[arg(long, required_if_eq("role", "merchant"))]
        merchant: Option<String>,
    },
    /// List the API keys, without their secrets
    List,
    /// Revoke an API key, on every instance within 2 s
    Revoke(KeySelector),
    /// Print a link that signs a browser in as this API key. It works once, within 24 hours
    Link(KeySelector),
}

#[derive(clap::Args)]
struct KeySelector {
    name: String,
    /// Selects the API key if several merchants have one with this name
    #[arg(long)]
    merchant: Option<String>,
}

impl Arguments {
    pub fn access(&self) -> Access {
        match self.command {
            Command::Create { .. } => Access::Create,
            Command::List => Access::Read,
            Command::Revoke(_) | Command::Link(_) => Access::Write,
        }
    }

    pub async fn run(self, service: &Service, settings: &Settings) -> anyhow::Result<()> {
        let context = service.create_operator_context();
        match self.command {
            Command::Create { name, role, merchant } => {
                let body = json!({"name": name, "role": role, "merchant": merchant}).to_string();
                let request = input::from_json(body.as_bytes()).map_err(describe_with_flags)?;
                print_secret(service.create_key(&context, request).await?.key)
            }
            Command::List => list_api_keys(service).await,
            Command::Revoke(KeySelector { name, merchant }) => {
                let result = service.revoke_key(&context, &name, KeyQuery { merchant }).await;
                result.map_err(describe_with_flags)?;
                print_line!("Revoked {name}.")
            }
            Command::Link(KeySelector { name, merchant }) => {
                let secret = service.create_link(&context, &name, KeyQuery { merchant }).await;
                let origin = settings.public_url.clone().unwrap_or_else(|| settings.local_url());
                print_secret(http::format_sign_in_link(
                    &origin,
                    &secret.map_err(describe_with_flags)?,
                ))
            }
        }
    }
}

/// Names each invalid field as its flag: `--merchant`, not `/merchant`.
fn describe_with_flags(error: Error) -> anyhow::Error {
    if error.details.errors.is_empty() {
        return error.into();
    }
    let describe = |ValidationError { pointer, detail }: &_| {
        format!("{} {detail}", pointer.replace('/', "--"))
    };
    anyhow!(error.details.errors.iter().map(describe).collect::<Vec<_>>().join("; "))
}

async fn list_api_keys(service: &Service) -> anyhow::Result<()> {
    let query = PageQuery { limit: i32::MAX.into(), cursor: None };
    let keys = service.list_keys(&service.create_operator_context(), query).await?.items;
    let width = keys.iter().map(|key| key.name.chars().count()).fold(4, usize::max);
    print_line!("{:width$}  {:8}  {:7}  {:10}  MERCHANT", "NAME", "ROLE", "STATE", "CREATED")?;
    for key in keys {
        let state = if key.revoked_at.is_some() { "revoked" } else { "live" };
        let merchant =
            key.merchant.map_or("(all)".to_owned(), |name| name.escape_debug().to_string());
        let role = key.role.to_string();
        let created = key.created_at.date_naive();
        print_line!("{:width$}  {role:8}  {state:7}  {created}  {merchant}", key.name)?;
    }
    Ok(())
}
