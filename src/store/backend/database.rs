//! A store's location.

use std::{
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
};

use anyhow::{bail, ensure};

/// Chosen by the URL's scheme alone, so that a PostgreSQL outage can never open a SQLite file.
#[derive(Clone, PartialEq, Eq)]
pub enum Database {
    Sqlite(PathBuf),
    Postgres(String),
}

impl FromStr for Database {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        match text.split_once("://") {
            Some(("postgres" | "postgresql", _)) => Ok(Self::Postgres(text.to_owned())),
            Some(_) => bail!("the database must be a file's path or a postgres:// URL"),
            None => {
                ensure!(
                    !["", ":memory:"].contains(&text) && !text.starts_with("file:"),
                    "the database must be a file's path, since the fence needs durable storage"
                );
                ensure!(
                    !["dbname=", "host=", "password=", "postgres:", "postgresql:"]
                        .iter()
                        .any(|marker| text.contains(marker)),
                    "give PostgreSQL's address as a postgres:// URL"
                );
                Ok(Self::Sqlite(text.into()))
            }
        }
    }
}

impl Database {
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Sqlite(path) => Some(path),
            Self::Postgres(_) => None,
        }
    }

    /// libpq quotes parts of a URL that it cannot use, and those may be the password.
    pub(super) fn redact_password(&self, message: &str) -> String {
        let Self::Postgres(url) = self else { return message.to_owned() };
        let rest = url.split_once("://").map_or("", |(_, rest)| rest);
        let in_user = rest.rsplit_once('@').and_then(|(user, _)| user.split_once(':'));
        // A part with no `=` is the rest of a value that has an unescaped `&`.
        let in_query = rest.split("password=").skip(1).flat_map(|tail| {
            let mut parts = tail.split('&');
            parts.next().into_iter().chain(parts.take_while(|part| !part.contains('=')))
        });
        let passwords = in_user.map(|(_, password)| password).into_iter().chain(in_query);
        // An unescaped `@` or `/` makes libpq take a substring of the password for a host or a port.
        let substrings =
            passwords.flat_map(|password| password.split(['@', '/', ':', '?', ',', '&', '=']));
        let substrings = substrings.filter(|substring| !substring.is_empty());
        substrings.fold(message.to_owned(), |message, substring| message.replace(substring, "***"))
    }
}

/// Never shows the user or the password.
impl fmt::Display for Database {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(path) => {
                let absolute = std::path::absolute(path);
                write!(formatter, "SQLite at {}", absolute.as_ref().unwrap_or(path).display())
            }
            Self::Postgres(url) => {
                let address = url.split_once("://").map_or("", |(_, rest)| rest);
                let address = address.rsplit('@').next().and_then(|rest| rest.split('?').next());
                write!(formatter, "PostgreSQL at {}", self.redact_password(address.unwrap_or("")))
            }
        }
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
