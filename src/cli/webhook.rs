//! `draftfence webhook`

use anyhow::Context;
use clap::builder::NonEmptyStringValueParser;

use super::StoreOptions;
use crate::{
    domain::Subscription,
    service::{Access, Service},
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
    /// Show the webhooks for which approved orders are queued
    List,
    /// Queue only these merchants' orders for a webhook, and drop other undelivered orders
    ///
    /// Narrow `merchant` in every instance's settings first, or the next server that starts widens
    /// it again.
    Restrict {
        name: String,
        /// A merchant to keep. Repeat it for each
        #[arg(long = "merchant", value_name = "MERCHANT", required = true, value_parser = NonEmptyStringValueParser::new())]
        merchants: Vec<String>,
    },
    /// Stop queueing orders for a webhook, and drop its undelivered orders
    ///
    /// Remove it from the settings first, or the next server that starts adds it again.
    Remove { name: String },
}

impl Arguments {
    pub fn access(&self) -> Access {
        if matches!(self.command, Command::List) { Access::Read } else { Access::Write }
    }

    pub async fn run(self, service: &Service) -> anyhow::Result<()> {
        let (name, merchants, action) = match self.command {
            Command::List => return list_webhooks(service).await,
            Command::Restrict { name, merchants } => (name, merchants, "Restricted"),
            Command::Remove { name } => (name, Vec::new(), "Removed"),
        };
        let dropped_count = service.restrict_webhook(name, merchants).await?;
        let dropped_count =
            dropped_count.context("no webhook has that name; see `draftfence webhook list`")?;
        print_line!("{action} the webhook. Undelivered messages dropped: {dropped_count}.")
    }
}

async fn list_webhooks(service: &Service) -> anyhow::Result<()> {
    for Subscription { name, scope } in service.list_subscriptions().await? {
        print_line!("{name}\t{}", scope.merchant().unwrap_or("(all merchants)"))?;
    }
    Ok(())
}
