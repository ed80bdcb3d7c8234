//! Signing in to the pages, with an API key or a one-time link, and signing out.

use super::{
    RequestContext, Service,
    api_keys::{KeyQuery, get_api_key},
};
use crate::{
    auth::{Permission, hash_secret, sessions},
    domain::{Code, Principal, Result},
    store::SignInKind,
};

/// What the sign-in form sends.
pub enum Credential<'a> {
    ApiKey(&'a str),
    Link(&'a str),
}

impl Service {
    /// Ends the browser's `previous_session`, and returns the secret of a new one. A link is used up.
    pub async fn sign_in(
        &self,
        credential: Credential<'_>,
        previous_session: &str,
    ) -> Result<String> {
        let (principal, link_hash) = match credential {
            Credential::ApiKey(secret) => match self.authenticator.authenticate(secret).await {
                Err(error) if error.code == Code::Unauthenticated => {
                    return Err(error.code.with_detail("That key is not known, or was revoked."));
                }
                principal => (principal?, None),
            },
            Credential::Link(secret) => {
                (self.find_link_owner(secret).await?.into(), Some(hash_secret(secret)))
            }
        };
        sessions::require_sign_in_role(&principal)?;
        let context = self.create_context(principal.clone(), String::new());
        context.quota.count_sign_in()?;
        let previous_hash = hash_secret(previous_session);
        self.write(&context, move |transaction| {
            if let Some(link_hash) = link_hash
                && !transaction.delete_sign_in(&link_hash)?
            {
                return Err(sessions::build_expired_error(SignInKind::Link).into());
            }
            transaction.delete_sign_in(&previous_hash)?;
            sessions::issue(transaction, SignInKind::Session, &principal)
        })
        .await
    }

    /// Returns the secret of a link that signs in once as the API key `name`.
    pub async fn create_link(
        &self,
        context: &RequestContext,
        name: &str,
        query: KeyQuery,
    ) -> Result<String> {
        context.principal.require(Permission::Administer)?;
        let (scope, name) = (context.principal.scope.narrow_to(query.merchant)?, name.to_owned());
        self.write(context, move |transaction| {
            let api_key = get_api_key(transaction, &scope, &name)?;
            if api_key.revoked_at.is_some() {
                return Err(Code::Forbidden.with_detail("That API key was revoked.").into());
            }
            let principal = Principal::from(api_key);
            sessions::require_sign_in_role(&principal)?;
            sessions::issue(transaction, SignInKind::Link, &principal)
        })
        .await
    }

    /// The principal that the link would sign in. This does not use the link up.
    pub async fn find_link_owner(&self, secret: &str) -> Result<Principal> {
        sessions::authenticate(&self.store, &self.admission, SignInKind::Link, secret).await
    }

    pub async fn authenticate_session(
        &self,
        secret: &str,
        request_id: String,
    ) -> Result<RequestContext> {
        let principal =
            sessions::authenticate(&self.store, &self.admission, SignInKind::Session, secret);
        Ok(self.create_context(principal.await?.into(), request_id))
    }

    pub async fn sign_out(&self, context: &RequestContext, secret: &str) -> Result<()> {
        let secret_hash = hash_secret(secret);
        self.write(context, move |store| store.delete_sign_in(&secret_hash)).await.map(drop)
    }
}
