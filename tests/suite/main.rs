//! Integration tests of the binary over HTTP: on SQLite, or on PostgreSQL if `TEST_DATABASE_URL` is
//! set. They form one test binary, so that it is linked once.

#![allow(clippy::expect_used, clippy::unwrap_used, reason = "a test fails by panicking")]

mod support;

// One module per topic, in alphabetical order.
mod api_keys;
mod architecture;
mod audit;
mod authorities;
mod command_line;
mod content;
mod database_errors;
mod drafts;
mod durability;
mod epochs;
mod fence;
mod getting_started;
mod idempotency;
mod instances;
mod interface;
mod limits;
mod maintenance;
mod mcp;
mod metrics;
mod model;
mod openapi;
mod ownership;
mod pages;
mod races;
mod review;
mod routes;
mod saves;
mod secrets;
mod settings;
mod spreadsheets;
mod test_selection;
mod tls;
mod upgrade;
mod verify;
mod webhooks;
mod work_queue;
