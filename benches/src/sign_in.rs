//! Sign-in to the web pages.

use anyhow::Context;

use crate::http::Connection;

/// The sign-in form, completed with an API key. It can be submitted any number of times.
pub struct SignInForm {
    body: String,
    cookie: String,
}

impl SignInForm {
    pub async fn fetch(connection: &mut Connection, api_key: &str) -> anyhow::Result<Self> {
        let page = str::from_utf8(connection.send("GET", "/sign-in", &[], 200).await?)?;
        let (csrf_token, _) = page
            .split_once(r#"name="token" value=""#)
            .and_then(|(_, suffix)| suffix.split_once('"'))
            .context("GET /sign-in returned no CSRF token")?;
        let body = format!("token={csrf_token}&key={api_key}");
        let cookie = connection.cookie.take().context("GET /sign-in set no cookie")?;
        Ok(Self { body, cookie })
    }

    /// Returns the response status. After a 303, `connection.cookie` is the session cookie.
    pub async fn submit(&self, connection: &mut Connection) -> anyhow::Result<u16> {
        connection.request_body.extend(self.body.bytes());
        let headers =
            [("Cookie", &*self.cookie), ("Content-Type", "application/x-www-form-urlencoded")];
        connection.send_unchecked("POST", "/sign-in", &headers).await
    }
}
