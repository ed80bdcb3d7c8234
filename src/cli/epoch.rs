//! `draftfence epoch`

use super::StoreOptions;
use crate::service::Service;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    pub store: StoreOptions,
}

#[derive(clap::Subcommand)]
enum Command {
    /// End every grant and replace the signing key
    ///
    /// The store does this automatically after a crash or a restore. Run it after a restore that
    /// the store cannot detect, such as from a disk snapshot, or if a token or signing key leaked.
    New,
}

impl Arguments {
    pub async fn run(self, service: &Service) -> anyhow::Result<()> {
        let Command::New = self.command;
        let epoch = service.start_new_epoch().await?;
        print_line!("Started epoch {}. Every earlier token is now rejected.", epoch.id)
    }
}
