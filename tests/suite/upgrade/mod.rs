//! Stores written by a released binary upgrade without data loss, and schema versions are enforced.

mod fixture;
mod released_stores;
mod schema_versions;
