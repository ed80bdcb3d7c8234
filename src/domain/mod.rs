//! The product's types, id newtypes and filters. There is no I/O, HTTP or SQL here.

mod audit;
mod content;
mod decision;
mod delivery;
mod diff;
pub mod digest;
mod draft;
mod epoch;
mod error;
mod filters;
pub mod flags;
mod grant;
mod ids;
mod money;
mod number;
mod principal;
mod rate_limit;
pub mod schema;

pub use self::{
    audit::*, content::*, decision::*, delivery::*, diff::*, draft::*, epoch::*, error::*,
    filters::*, grant::*, ids::*, money::*, number::*, principal::*, rate_limit::*,
};

/// A UTC timestamp. Both databases store it to the microsecond.
pub type Time = chrono::DateTime<chrono::Utc>;

/// ISO 8601 text of a fixed length, which sorts in chronological order.
pub fn format_timestamp(time: Time) -> String {
    time.to_rfc3339_opts(chrono::SecondsFormat::Micros, true)
}
