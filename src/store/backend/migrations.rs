//! Compares a store's schema version with this binary's, and migrates the store.

use std::sync::LazyLock;

use anyhow::{Context, anyhow, ensure};
use diesel::{
    RunQueryDsl,
    migration::MigrationSource,
    sql_types::{BigInt, Text},
    sqlite::Sqlite,
};
use diesel_migrations::{EmbeddedMigrations, MigrationHarness, embed_migrations};

use super::{Access, Connection, DbConnection, Mode, postgres, prepared::prepared};
use crate::store::{StoreError, StoreResult};

const SQLITE: EmbeddedMigrations = embed_migrations!("migrations/sqlite");
const POSTGRES: EmbeddedMigrations = embed_migrations!("migrations/postgres");

/// In ascending order. Both databases have the same versions.
static KNOWN_VERSIONS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let migrations = MigrationSource::<Sqlite>::migrations(&SQLITE).unwrap_or_default();
    let mut versions: Vec<_> =
        migrations.iter().map(|migration| migration.name().version().to_string()).collect();
    versions.sort();
    versions
});

/// The only version that a copy without secrets has.
pub(super) const ANALYST_COPY: &str = "analyst-copy";

/// What opening a store does to its schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SchemaChange {
    Unchanged,
    Create,
    Upgrade,
}

/// Returns the change that the store needs, or an error if `access` does not allow it.
pub(super) fn plan_change(
    db_connection: &mut DbConnection,
    access: Access,
) -> anyhow::Result<SchemaChange> {
    if let DbConnection::Postgres(connection) = db_connection {
        postgres::check_server(connection)?;
    }
    let applied = load_applied_versions(db_connection)?;
    ensure!(
        applied != [ANALYST_COPY],
        "this file was made by `backup --without-secrets`, and is only for reading with SQL"
    );
    let unknown = applied.iter().find(|version| !KNOWN_VERSIONS.contains(version));
    let Some(version) = unknown.or(applied.iter().max()) else {
        ensure!(access.may_create(), "this database holds no draftfence store");
        return Ok(SchemaChange::Create);
    };
    match check_version(version) {
        Ok(()) => Ok(SchemaChange::Unchanged),
        Err(_) if unknown.is_none() && access.may_upgrade() => Ok(SchemaChange::Upgrade),
        Err(mismatch) => Err(mismatch.into()),
    }
}

/// Applies all pending migrations in one transaction.
pub(super) fn migrate(connection: &mut Connection) -> anyhow::Result<()> {
    // The lock makes instances that start together migrate one after the other.
    connection
        .begin(Mode::Exclusive)
        .context("cannot lock the store. Another process may be migrating it; try again")?;
    match &mut connection.inner {
        DbConnection::Sqlite(connection) => connection.run_pending_migrations(SQLITE).map(drop),
        DbConnection::Postgres(connection) => {
            postgres::allow_table_scans(connection)?;
            connection.run_pending_migrations(POSTGRES).map(drop)
        }
    }
    .map_err(|cause| anyhow!("cannot migrate the store: {cause}"))?;
    Ok(connection.commit()?)
}

/// Fails unless `version`, the store's latest, is this binary's. Every transaction checks this.
pub fn check_version(version: &str) -> StoreResult<()> {
    let hint = match KNOWN_VERSIONS.iter().rev().position(|known| known == version) {
        Some(0) => return Ok(()),
        Some(_) => {
            "is older than this binary's. Take a backup, then run `draftfence migrate`. \
                    If this is the backup, migrate a copy of it"
        }
        None => concat!(
            "is from a newer draftfence or another program. This is draftfence ",
            env!("CARGO_PKG_VERSION"),
            "; upgrade it, or name another database"
        ),
    };
    Err(StoreError::SchemaMismatch(format!("the store has schema version {version}, which {hint}")))
}

/// The same check by a query of its own, which works whatever the other tables look like.
pub fn find_version_mismatch(db_connection: &mut DbConnection) -> Option<StoreError> {
    check_version(load_applied_versions(db_connection).ok()?.iter().max()?).err()
}

/// diesel's own lookup creates its table, which a reader must not do.
fn load_applied_versions(db_connection: &mut DbConnection) -> anyhow::Result<Vec<String>> {
    let count_tables = prepared::<BigInt>(match db_connection {
        DbConnection::Sqlite(_) => {
            "SELECT count(*) FROM sqlite_schema WHERE name = '__diesel_schema_migrations'"
        }
        DbConnection::Postgres(_) => "SELECT count(to_regclass('__diesel_schema_migrations'))",
    });
    let versions = prepared::<Text>("SELECT CAST(version AS TEXT) FROM __diesel_schema_migrations");
    with_connection!(
        db_connection,
        |connection| match count_tables.get_result::<i64>(connection)? {
            0 => Ok(Vec::new()),
            _ => Ok(versions.load(connection)?),
        }
    )
}
