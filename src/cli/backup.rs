//! `draftfence backup`

use std::path::PathBuf;

use super::{StoreOptions, output::print_store};
use crate::service;

#[derive(clap::Args)]
pub struct Arguments {
    /// The file to create
    file: PathBuf,
    /// Copy only the public tables and views, for an analyst. Such a copy cannot be served
    #[arg(long)]
    without_secrets: bool,
    #[command(flatten)]
    store: StoreOptions,
}

impl Arguments {
    pub fn run(self) -> anyhow::Result<()> {
        let settings = self.store.load_settings()?;
        print_store(&settings);
        service::backup(&settings.database, &self.file, self.without_secrets)?;
        print_line!("Copied the store to {}.", self.file.display())
    }
}
