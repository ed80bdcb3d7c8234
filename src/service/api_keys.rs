//! Creating, listing and revoking API keys. `auth` authenticates them.

use serde::Serialize;

use super::{
    RequestContext, Service,
    pagination::{Page, PageQuery},
};
use crate::{
    auth::{self, Permission},
    domain::{ApiKey, Code, Error, Result, Role, Scope, generate_id, schema},
    input::{Fields, Input, value},
    store::{ReadTransaction, StoreResult, WriteTransaction},
};

const FIRST_KEY_NAME: &str = "admin";

#[derive(utoipa::ToSchema)]
#[schema(example = json!({"name": "reorder-bot", "role": "agent", "merchant": "acme"}))]
pub struct NewKey {
    /// Printable text. It must never have been the name of an API key that you manage, or of one that
    /// covers all merchants.
    #[schema(value_type = schema::Name)]
    pub name: String,
    pub role: Role,
    /// Required for the role `merchant`. Defaults to what your own API key covers.
    #[schema(value_type = Option<schema::Name>)]
    pub merchant: Option<String>,
}

impl Input for NewKey {
    fn read(fields: &mut Fields<'_, '_>) -> Option<Self> {
        let name = fields.read_required("name", value::parse_name);
        let role = fields.read_required("role", value::parse_choice);
        let merchant = fields.read_optional("merchant", value::parse_name);
        // A name is printed in lists, and is a segment of the URL that revokes it.
        let is_invalid =
            |name: &String| name.contains(char::is_control) || name == "." || name == "..";
        if name.as_ref().is_some_and(is_invalid) {
            fields.add_error("name", "must be printable text, and more than dots");
        }
        Some(Self { name: name?, role: role?, merchant })
    }
}

#[derive(Default, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct KeyQuery {
    /// Selects the API key if several merchants have one with this name.
    #[param(value_type = Option<schema::Name>)]
    pub merchant: Option<String>,
}

impl Input for KeyQuery {
    fn read(fields: &mut Fields<'_, '_>) -> Option<Self> {
        Some(Self { merchant: fields.read_optional("merchant", value::parse_name) })
    }
}

/// The only time that an API key's secret is shown.
#[derive(Serialize, utoipa::ToSchema)]
pub struct CreatedKey {
    pub key: String,
    #[serde(flatten)]
    pub details: ApiKey,
}

impl Service {
    pub async fn create_key(
        &self,
        context: &RequestContext,
        request: NewKey,
    ) -> Result<CreatedKey> {
        context.principal.require(Permission::Administer)?;
        let NewKey { name, role, merchant } = request;
        let merchant = context.principal.scope.narrow_to(merchant)?.merchant().map(str::to_owned);
        if role == Role::Merchant && merchant.is_none() {
            return Err(Error::invalid(
                "/merchant",
                "is required for an API key with the role merchant",
            ));
        }
        let (secret, scope) = (auth::generate_api_key(), context.clone_scope());
        self.write(context, move |transaction| {
            require_unused_name(transaction, &scope, &name)?;
            let created_at = transaction.now();
            let details =
                ApiKey { id: generate_id(), name, role, merchant, created_at, revoked_at: None };
            transaction.insert_api_key(&details, &auth::hash_secret(&secret))?;
            Ok(CreatedKey { key: secret, details })
        })
        .await
    }

    /// Creates an admin's API key if the store has never had one. Of several instances, one does.
    pub async fn create_first_key(&self) -> Result<Option<CreatedKey>> {
        let existing =
            self.store.read(|store| store.list_api_keys(&Scope::All, ("", ""), 1)).await?;
        if !existing.is_empty() {
            return Ok(None);
        }
        let request = NewKey { name: FIRST_KEY_NAME.to_owned(), role: Role::Admin, merchant: None };
        match self.create_key(&self.create_operator_context(), request).await {
            Err(error) if error.code == Code::NameTaken => Ok(None),
            created => created.map(Some),
        }
    }

    pub async fn list_keys(
        &self,
        context: &RequestContext,
        query: PageQuery<(String, String)>,
    ) -> Result<Page<ApiKey>> {
        context.principal.require(Permission::Administer)?;
        let scope = context.clone_scope();
        self.read(context, move |transaction| {
            let (after_name, after_id) = query.cursor.unwrap_or_default();
            let after = (&*after_name.replace('\0', ""), &*after_id.replace('\0', ""));
            let api_keys = transaction.list_api_keys(&scope, after, query.limit + 1)?;
            Ok(Page::new(api_keys, query.limit, |api_key| {
                (api_key.name.clone(), api_key.id.clone())
            }))
        })
        .await
    }

    pub async fn revoke_key(
        &self,
        context: &RequestContext,
        name: &str,
        query: KeyQuery,
    ) -> Result<()> {
        context.principal.require(Permission::Administer)?;
        let (scope, name) = (context.principal.scope.narrow_to(query.merchant)?, name.to_owned());
        let revoked_id = self.write(context, move |transaction| {
            let api_key = get_api_key(transaction, &scope, &name)?;
            transaction.revoke_api_key(&api_key.id)?;
            Ok(api_key.id)
        });
        self.authenticator.invalidate(&revoked_id.await?);
        Ok(())
    }
}

fn is_managed_in(scope: &Scope, api_key: &ApiKey) -> bool {
    scope.includes(&Scope::from_merchant(api_key.merchant.clone()))
}

/// An API key outside `scope` does not count, since the error would reveal its name. One that
/// covers all merchants does, since it can appear in any merchant's audit events.
fn require_unused_name(
    transaction: &mut WriteTransaction<'_>,
    scope: &Scope,
    name: &str,
) -> StoreResult<()> {
    transaction.lock_api_key_names()?;
    let api_keys = transaction.find_api_keys_by_name(name)?;
    if api_keys.iter().any(|api_key| api_key.merchant.is_none() || is_managed_in(scope, api_key)) {
        let detail = "An API key has, or once had, this name. Choose another: \
                      audit events name their actor, so a name is never used twice.";
        return Err(Code::NameTaken.with_detail(detail).into());
    }
    Ok(())
}

/// The one API key called `name` that an admin of `scope` manages.
pub(super) fn get_api_key(
    transaction: &mut ReadTransaction<'_>,
    scope: &Scope,
    name: &str,
) -> StoreResult<ApiKey> {
    let mut api_keys =
        if name.contains('\0') { Vec::new() } else { transaction.find_api_keys_by_name(name)? };
    api_keys.retain(|api_key| is_managed_in(scope, api_key));
    if api_keys.len() > 1 {
        let merchants: Vec<_> =
            api_keys.iter().filter_map(|api_key| api_key.merchant.as_deref()).collect();
        let detail = format!(
            "is required, since several merchants have or had an API key with this name: {}",
            merchants.join(", ")
        );
        return Err(Error::invalid("/merchant", detail).into());
    }
    let not_found = "There is no API key with that name. List the API keys to see their names.";
    Ok(api_keys.pop().ok_or_else(|| Code::NotFound.with_detail(not_found))?)
}
