//! A store for agent-written purchase orders that rejects and audits stale writers.
//!
//! `docs/architecture.md` describes the modules, and the one direction in which imports point.
//! The product's interfaces are the command line, the HTTP API and the audit table;
//! this library is not one of them.

#![deny(clippy::print_stdout, clippy::print_stderr, reason = "these panic on a closed pipe")]

mod admission;
pub mod app;
mod auth;
mod cli;
pub mod config;
pub mod domain;
mod executor;
pub mod http;
pub mod input;
mod metrics;
mod rules;
pub mod service;
pub mod spreadsheets;
mod store;
pub mod tokens;
mod verify;
pub mod workers;
