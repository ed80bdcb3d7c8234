//! The HTTP transports. A handler parses a request, calls the service and renders the result.

mod api;
mod body;
mod connection;
mod download;
mod headers;
mod listener;
mod mcp;
mod middleware;
mod openapi;
mod pages;
mod probes;
mod problem;
mod response_body;
pub mod routes;
mod server;

pub use self::{
    listener::{Listener, bind},
    pages::format_sign_in_link,
    server::serve,
};
