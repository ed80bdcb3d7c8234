//! Signing in and out.

use actix_web::{HttpRequest, HttpResponse, web::Payload};
use askama::Template;

use super::{
    request::{
        PageRequest,
        form::{Form, to_form_error},
        session::{SessionSecret, verify_csrf_token},
    },
    response::{describe_error, redirect_to, render_error, render_page},
};
use crate::{
    domain::{Error, Principal, Result, digest::generate_secret},
    http::body,
    service::{Service, sessions::Credential},
};

#[derive(Default, Template)]
#[template(path = "sign_in.html")]
struct SignInPage<'a> {
    csrf_token: String,
    next: &'a str,
    /// A valid sign-in link's secret and owner.
    link: Option<(&'a str, Principal)>,
    error: Option<Error>,
}

/// A GET of a sign-in link only renders a button, so that a link scanner does not consume it.
pub async fn show_form(service: &Service, http: &HttpRequest, _: Payload) -> Result<HttpResponse> {
    let query = Form::from_urlencoded(http.query_string().as_bytes())?;
    let mut page = SignInPage { next: query.get("next"), ..SignInPage::default() };
    if let Some(secret) = http.match_info().get("secret") {
        match service.find_link_owner(secret).await {
            Ok(owner) => page.link = Some((secret, owner)),
            Err(error) => page.error = Some(error),
        }
    }
    render_form(http, page)
}

pub async fn sign_in(service: &Service, http: &HttpRequest, body: Payload) -> Result<HttpResponse> {
    let bytes = body::read_unauthenticated(http, body).await.map_err(to_form_error)?;
    let form = Form::from_urlencoded(&bytes)?;
    let previous_secret = verify_csrf_token(http, form.get("token"))?;
    let credential = match form.get("link") {
        "" => Credential::ApiKey(form.get("key").trim()),
        link => Credential::Link(link),
    };
    let next = form.get("next");
    match service.sign_in(credential, &previous_secret.0).await {
        Ok(secret) => set_cookie(redirect_to(sanitize_redirect(next)), SessionSecret(secret), http),
        Err(error) => {
            render_form(http, SignInPage { next, error: Some(error), ..Default::default() })
        }
    }
}

pub async fn sign_out(request: &PageRequest<'_>) -> Result<HttpResponse> {
    request.service.sign_out(&request.context, &request.secret.0).await?;
    let mut response = redirect_to("/sign-in");
    let cookie = request.secret.to_cookie(request.http);
    response.add_removal_cookie(&cookie).map_err(Error::internal)?;
    Ok(response)
}

fn render_form(http: &HttpRequest, mut page: SignInPage<'_>) -> Result<HttpResponse> {
    let existing_secret = SessionSecret::from_cookie(http);
    let has_cookie = existing_secret.is_some();
    let secret = existing_secret.unwrap_or_else(|| SessionSecret(generate_secret()));
    page.csrf_token = secret.derive_csrf_token();
    let response = match &page.error {
        Some(error) => render_error(&page, error)?,
        None => render_page(&page, None)?,
    };
    // An existing cookie is untrusted input, so it is not echoed.
    if has_cookie { Ok(response) } else { set_cookie(response, secret, http) }
}

fn set_cookie(
    mut response: HttpResponse,
    secret: SessionSecret,
    http: &HttpRequest,
) -> Result<HttpResponse> {
    response.add_cookie(&secret.to_cookie(http)).map_err(Error::internal)?;
    Ok(response)
}

/// Prevents an open redirect. Browsers resolve `//host` and `/\host` to another origin.
fn sanitize_redirect(next: &str) -> &str {
    let has_safe_bytes = next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if has_safe_bytes && next.starts_with('/') && !next.starts_with("//") { next } else { "/" }
}
