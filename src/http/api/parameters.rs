//! Parameters that several handlers share. These types exist only to be named in `params(...)`.

#![expect(dead_code, reason = "the fields are read only by the derive")]

use utoipa::IntoParams;

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
pub struct FencingHeaders {
    /// The token of the grant, unchanged.
    #[param(rename = "Fencing-Token")]
    token: String,
    /// Act only if this is still the draft's `etag`. It orders the writes of one grant.
    #[param(rename = "If-Match")]
    if_match: Option<String>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
pub struct OptionalFencingHeaders {
    /// An agent sends the token of its grant. A merchant sends none.
    #[param(rename = "Fencing-Token")]
    token: Option<String>,
    /// The draft's `etag`: quoted, bare or weak.
    #[param(rename = "If-Match")]
    if_match: Option<String>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
pub struct IfMatchHeader {
    /// The `etag` of the revision that the merchant saw: quoted, bare or weak.
    #[param(rename = "If-Match", example = "3-9f2c41d07be85a16")]
    if_match: String,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Pagination {
    /// The maximum number of items per page.
    #[param(minimum = 1, maximum = 1000, default = 100)]
    limit: Option<i64>,
    /// The `next_cursor` of the previous page, unchanged.
    #[param(pattern = "^[A-Za-z0-9_-]+$", max_length = 4096)]
    cursor: Option<String>,
}
