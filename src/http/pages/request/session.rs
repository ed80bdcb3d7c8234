//! The session cookie and CSRF protection.

use actix_web::{
    HttpRequest,
    cookie::{Cookie, SameSite},
    web::Data,
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};

use crate::{
    config::Settings,
    domain::{Code, Result, digest::hash_parts},
};

/// The cookie's value. Before sign-in it is a random value that only keys the CSRF token.
/// Signing in replaces it, which prevents session fixation.
pub struct SessionSecret(pub String);

impl SessionSecret {
    pub fn from_cookie(request: &HttpRequest) -> Option<Self> {
        request.cookie(get_cookie_name(request)).map(|cookie| Self(cookie.value().to_owned()))
    }

    pub fn to_cookie(&self, request: &HttpRequest) -> Cookie<'static> {
        Cookie::build(get_cookie_name(request), self.0.clone())
            .path("/")
            .http_only(true)
            .same_site(SameSite::Lax)
            .secure(is_https(request))
            .finish()
    }

    /// The token cannot be computed from the session hash in the store.
    pub fn derive_csrf_token(&self) -> String {
        URL_SAFE_NO_PAD.encode(hash_parts(["form", &self.0]))
    }
}

/// Returns the cookie's secret if `request` is same-origin and `token` matches that secret.
pub fn verify_csrf_token(request: &HttpRequest, token: &str) -> Result<SessionSecret> {
    // A sibling domain can set a cookie over plain HTTP, but cannot forge this header.
    let site = request.headers().get("sec-fetch-site");
    let is_same_origin = site.is_none_or(|site| site == "same-origin" || site == "none");
    match SessionSecret::from_cookie(request).filter(|_| is_same_origin) {
        // Compare digests, so that timing does not leak the token.
        Some(secret) if hash_parts([secret.derive_csrf_token()]) == hash_parts([token]) => {
            Ok(secret)
        }
        _ => Err(Code::Forbidden.with_detail(
            "This form is out of date or came from another site, so nothing changed. \
             Reload its page, with cookies allowed, and try again.",
        )),
    }
}

/// Browsers accept a `__Host-` cookie only from the same host over HTTPS.
fn get_cookie_name(request: &HttpRequest) -> &'static str {
    if is_https(request) { "__Host-draftfence" } else { "draftfence" }
}

fn is_https(request: &HttpRequest) -> bool {
    request.app_data::<Data<Settings>>().is_some_and(|settings| {
        let public_url = settings.public_url.as_deref().unwrap_or_default();
        settings.tls.is_some() || public_url.starts_with("https:")
    })
}
