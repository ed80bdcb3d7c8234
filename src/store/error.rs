//! Why a transaction did not commit, and whether that is transient (503) or permanent (500).

use diesel::result::{DatabaseErrorKind, Error as DieselError};

use crate::domain::{EpochCause, Error};

pub type StoreResult<T> = Result<T, StoreError>;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    /// The transaction's closure returned an error; the transaction was rolled back.
    #[error(transparent)]
    Aborted(#[from] Error),
    #[error("{0}")]
    Unreachable(String),
    /// A statement failed; the transaction was rolled back.
    #[error(transparent)]
    Statement(#[from] DieselError),
    /// COMMIT failed, which does not prove that nothing was committed.
    #[error("commit failed: {0}")]
    CommitUnknown(DieselError),
    #[error("a new epoch is due: {}", .0.describe())]
    EpochDue(EpochCause),
    /// The store's schema version is not this binary's. The text says what to do.
    #[error("{0}")]
    SchemaMismatch(String),
    #[error("PostgreSQL has default_transaction_read_only set, so its connection was closed")]
    ReadOnly,
}

/// Connection exception, invalid transaction state, transaction rollback, insufficient resources,
/// lock not available, operator intervention, system error and internal error. PostgreSQL reports
/// the last for a file error that has no code of its own, such as EFBIG or EDQUOT.
const TRANSIENT_SQLSTATE_PREFIXES: [&str; 8] =
    ["08", "25", "40", "53", "55P03", "57", "58", "XX000"];

/// diesel drops SQLite's result code. These are the fixed texts of `sqlite3_errstr`.
const TRANSIENT_SQLITE_MESSAGES: [&str; 9] = [
    "database is locked",
    "database table is locked",
    "locking protocol",
    "interrupted",
    "out of memory",
    "disk I/O error",
    "database or disk is full",
    "attempt to write a readonly database",
    "unable to open database file",
];

/// Whether the same statement can succeed later with no change to the code or the schema.
pub(super) fn is_transient(error: &DieselError) -> bool {
    use DatabaseErrorKind::{ClosedConnection, UnableToSendCommand};
    match error {
        DieselError::DatabaseError(ClosedConnection | UnableToSendCommand, _)
        | DieselError::BrokenTransactionManager
        | DieselError::RollbackErrorOnCommit { .. } => true,
        DieselError::DatabaseError(_, details) => match details.sqlstate() {
            Some(code) => {
                TRANSIENT_SQLSTATE_PREFIXES.iter().any(|prefix| code.as_str().starts_with(prefix))
            }
            None => {
                TRANSIENT_SQLITE_MESSAGES.iter().any(|text| details.message().starts_with(text))
            }
        },
        _ => false,
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        let response = match &error {
            StoreError::Aborted(error) => return error.clone(),
            StoreError::Statement(cause) if !is_transient(cause) => return Self::internal(error),
            StoreError::CommitUnknown(_) => {
                Self::outcome_unknown("The database failed while committing")
            }
            StoreError::SchemaMismatch(cause) => {
                Self::unavailable(&format!("This instance has stopped using the store: {cause}"))
            }
            _ => Self::unavailable("The database is not available"),
        };
        log::error!("database: {error}");
        response
    }
}
