//! Writes to standard output and standard error. Unlike `println!`, nothing here panics.

use std::{
    fmt::Display,
    io::{self, ErrorKind, Write},
};

use anyhow::Context;

use crate::config::Settings;

/// `println!` that returns its error. See [`write_line`].
macro_rules! print_line {
    ($($arguments:tt)*) => { $crate::cli::output::write_line(format_args!($($arguments)*)) };
}

/// A closed pipe is not an error, since the reader may be `head`.
pub fn write_line(line: impl Display) -> anyhow::Result<()> {
    match writeln!(io::stdout(), "{line}") {
        Err(cause) if cause.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

/// A secret is shown only once, so here a closed pipe is an error.
pub fn print_secret(secret: impl Display) -> anyhow::Result<()> {
    writeln!(io::stdout(), "{secret}").context("the secret was created, but could not be printed")
}

/// Writes a line to standard error, if that is open.
pub fn print_notice(line: impl Display) {
    drop(writeln!(io::stderr(), "{line}"));
}

/// Names the store on standard error, so that a forgotten `--database` is noticed.
pub fn print_store(settings: &Settings) {
    print_notice(format_args!("Store: {}", settings.database));
}
