//! The style sheet, script and icon, embedded in the binary.

use std::sync::LazyLock;

use actix_web::{HttpResponse, http::header};

use crate::{domain::digest, http::routes::Endpoint};

pub const STYLE: &str = concat!(
    include_str!("assets/base.css"),
    include_str!("assets/tables.css"),
    include_str!("assets/pages.css")
);
pub const SCRIPT: &str = include_str!("assets/pages.js");
pub const ICON: &str = include_str!("assets/icon.svg");

/// The cache-busting parameter of each asset's URL.
pub static VERSION: LazyLock<u64> =
    LazyLock::new(|| digest::truncate_to_u64(&digest::hash_parts([STYLE, SCRIPT, ICON])));

pub fn route_asset(path: &'static str, media_type: &'static str, body: &'static str) -> Endpoint {
    Endpoint::new(super::GET, path, move || async move {
        HttpResponse::Ok()
            .content_type(media_type)
            .insert_header((header::CACHE_CONTROL, "public, max-age=86400"))
            .body(body)
    })
}
