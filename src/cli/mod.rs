//! The command line, with one file per command. `app` opens the service that a command needs.

#[macro_use]
pub mod output;

mod backup;
pub mod demo;
mod epoch;
mod health;
mod key;
pub mod process;
pub mod serve;
pub mod verify;
mod webhook;

use std::path::PathBuf;

use clap::{Args, CommandFactory, Parser, Subcommand};

use crate::config::{Overrides, Settings};

/// A store for agent-written purchase orders that rejects and audits stale writers.
#[derive(Parser)]
#[command(
    version,
    after_help = "\
First steps:
  draftfence demo      Watch a takeover, with no set-up
  draftfence serve     Serve draftfence.db at http://127.0.0.1:8080, and print an admin API key
  draftfence key create --name reorder-agent --role agent --merchant acme

A flag overrides a DRAFTFENCE_* variable, which overrides the --config file.
`draftfence help COMMAND` has more."
)]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Migrate the store and serve it, until SIGTERM
    #[command(after_help = "\
Examples:
  draftfence serve --listen 0.0.0.0:8080 --config draftfence.toml
  DRAFTFENCE_DATABASE=postgres://draftfence@localhost/draftfence draftfence serve

It serves the review pages at /, the API under /v1 and its reference at /docs.
SQLite supports one instance, PostgreSQL any number.

Other variables:
  DRAFTFENCE_PUBLIC_URL            Where browsers reach the service
  DRAFTFENCE_TLS_CERTIFICATE_FILE  The PEM certificate chain for HTTPS
  DRAFTFENCE_TLS_KEY_FILE          The PEM private key for HTTPS
  DRAFTFENCE_LOG                   error, warn, info (the default) or debug")]
    Serve(serve::Arguments),
    /// Watch a stale agent being rejected, on a temporary store
    Demo(demo::Arguments),
    /// Create, list and revoke API keys, and create sign-in links
    #[command(after_help = "\
Examples:
  draftfence key create --name reorder-agent --role agent --merchant acme
  draftfence key create --name buyer --role merchant --merchant acme
  draftfence key revoke reorder-agent

These work while a server runs. Clients send an API key as `Authorization: Bearer KEY`.")]
    Key(key::Arguments),
    /// Create the store, or migrate its schema to this version, and exit
    Migrate(StoreOptions),
    /// Copy a SQLite store, even while it serves
    #[command(after_help = "\
Example:
  draftfence backup monday.db

To restore, stop the server and serve the copy. That starts a new epoch, so every token from
before is rejected. For PostgreSQL, use pg_basebackup or pg_dump.")]
    Backup(backup::Arguments),
    /// Start a new epoch manually
    Epoch(epoch::Arguments),
    /// List, restrict and remove the webhooks for which orders are queued
    Webhook(webhook::Arguments),
    /// Check that the local server can write: exit 0 if so, else 1
    Health(health::Arguments),
    /// Print a script that completes commands and flags in your shell
    #[command(after_help = "Examples:
  source <(draftfence completions bash)
  draftfence completions fish > ~/.config/fish/completions/draftfence.fish")]
    Completions { shell: clap_complete::Shell },
    /// Check the guarantees against the stored history, even while it is served
    Verify(StoreOptions),
}

/// The options of every command that opens a store.
#[derive(Args, Clone)]
pub struct StoreOptions {
    /// A SQLite file, or a postgres:// URL [default: draftfence.db]
    #[arg(
        long,
        global = true,
        value_name = "PATH_OR_URL",
        env = "DRAFTFENCE_DATABASE",
        hide_env_values = true
    )]
    database: Option<String>,
    /// A TOML file of settings. Flags and variables override it
    #[arg(long, global = true, value_name = "FILE", env = "DRAFTFENCE_CONFIG")]
    config: Option<PathBuf>,
}

impl StoreOptions {
    pub fn load_settings(&self) -> anyhow::Result<Settings> {
        self.load_settings_with_address(None)
    }

    fn load_settings_with_address(&self, listen: Option<String>) -> anyhow::Result<Settings> {
        let listen = listen.or_else(|| std::env::var("DRAFTFENCE_LISTEN").ok());
        let Self { database, config } = self.clone();
        Settings::load(Overrides { config, database, listen })
    }
}

pub fn parse_command() -> Command {
    CommandLine::parse().command
}

pub fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    // clap_complete panics if its output is closed.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut CommandLine::command(), "draftfence", &mut script);
    print_line!("{}", String::from_utf8_lossy(&script).trim_end())
}
