//! `draftfence serve`

use super::{StoreOptions, output::print_secret};
use crate::{config::Settings, service::Service};

#[derive(clap::Args)]
pub struct Arguments {
    /// The address and port to listen on; port 0 selects a free port [default: 127.0.0.1:8080]
    #[arg(long, value_name = "ADDR", env = "DRAFTFENCE_LISTEN")]
    listen: Option<String>,
    #[command(flatten)]
    store: StoreOptions,
}

impl Arguments {
    pub fn load_settings(self) -> anyhow::Result<Settings> {
        self.store.load_settings_with_address(self.listen)
    }
}

pub async fn create_first_key(service: &Service) -> anyhow::Result<()> {
    if let Some(created) = service.create_first_key().await? {
        print_line!("This store has no key yet. Here is an admin key, shown only once:")?;
        print_secret(created.key)?;
    }
    Ok(())
}
