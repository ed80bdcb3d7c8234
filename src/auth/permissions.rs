//! Authorization: the roles that have each permission.

use crate::domain::{Code, Principal, Result, Role};

/// Every role may read the drafts in its scope. Everything else needs one of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    Create,
    /// Acquire a lease, and make fenced requests.
    Lease,
    /// Edit, approve or otherwise decide, revoke a lease, and delete.
    Review,
    /// Read audit events without naming a draft, and sign in to the pages.
    Audit,
    /// Manage API keys and retry deliveries.
    Administer,
}

impl Permission {
    fn roles(self) -> &'static [Role] {
        match self {
            Self::Create => &[Role::Agent, Role::Merchant, Role::Admin],
            Self::Lease => &[Role::Agent],
            Self::Review => &[Role::Merchant, Role::Admin],
            Self::Audit => &[Role::Merchant, Role::Analyst, Role::Admin],
            Self::Administer => &[Role::Admin],
        }
    }
}

impl Principal {
    pub fn has_permission(&self, permission: Permission) -> bool {
        permission.roles().contains(&self.role)
    }

    /// Fails with `forbidden` unless the principal has `permission`.
    pub fn require(&self, permission: Permission) -> Result<()> {
        if self.has_permission(permission) {
            return Ok(());
        }
        let roles: Vec<&str> = permission.roles().iter().map(Into::into).collect();
        Err(Code::Forbidden.with_detail(format!(
            "This API key's role is {}. Use an API key with the role {}.",
            self.role,
            roles.join(" or ")
        )))
    }
}
