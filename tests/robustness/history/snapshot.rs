//! The store's tables at the end of a run, read with SQL.

use std::collections::HashMap;

use super::parse_whole_total;
use crate::support::{SqlConnection, get_string};

#[derive(Default)]
pub struct StoreSnapshot {
    pub drafts: HashMap<String, StoredDraft>,
    /// By request id: the audit event's `kind`, or its `reason` if it is a rejection.
    pub audit_rows: HashMap<i64, String>,
}

#[derive(Debug, Default)]
pub struct StoredDraft {
    pub status: String,
    /// In ascending order.
    pub revisions: Vec<StoredRevision>,
}

#[derive(Debug)]
pub struct StoredRevision {
    pub revision: i64,
    /// The generation and the holder.
    pub owner: Option<(i64, String)>,
    pub total: i64,
}

impl StoreSnapshot {
    pub fn read(sql: &mut SqlConnection) -> Self {
        let mut stored = Self::default();
        for row in sql.query_rows("SELECT id, status FROM drafts") {
            let draft = StoredDraft { status: get_string(&row["status"]), revisions: Vec::new() };
            stored.drafts.insert(get_string(&row["id"]), draft);
        }
        for row in sql.query_rows(
            "SELECT draft_id, revision, generation, holder, CAST(total AS TEXT) AS total
             FROM draft_revisions ORDER BY draft_id, revision",
        ) {
            stored.drafts.entry(get_string(&row["draft_id"])).or_default().revisions.push(
                StoredRevision {
                    revision: row["revision"].as_i64().unwrap(),
                    owner: row["generation"]
                        .as_i64()
                        .map(|generation| (generation, get_string(&row["holder"]))),
                    total: parse_whole_total(&get_string(&row["total"])),
                },
            );
        }
        for row in sql.query_rows(
            "SELECT request_id, CASE kind WHEN 'rejection' THEN reason ELSE kind END AS label
             FROM audit_events WHERE draft_id IS NOT NULL ORDER BY id",
        ) {
            stored
                .audit_rows
                .insert(get_string(&row["request_id"]).parse().unwrap(), get_string(&row["label"]));
        }
        stored
    }
}
