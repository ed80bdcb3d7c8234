//! PostgreSQL connections and their session settings.

mod connect;
mod settings;

pub use self::{
    connect::{check_server, connect},
    settings::allow_table_scans,
};
