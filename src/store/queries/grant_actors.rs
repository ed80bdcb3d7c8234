//! Finds which API key acquired a grant. Elsewhere a grant has only its holder, which the agent chose.

use std::collections::HashMap;

use diesel::{
    prelude::*,
    sql_types::{BigInt, Nullable, Text},
};

use super::audit_search::IndexScan;
use crate::{
    domain::{EventOrder, GrantReference, Scope},
    store::{ReadTransaction, StoreResult},
};

#[derive(QueryableByName)]
struct ActorRow {
    #[diesel(sql_type = BigInt)]
    reference_index: i64,
    #[diesel(sql_type = Nullable<Text>)]
    actor: Option<String>,
    #[diesel(sql_type = Nullable<Text>)]
    merchant: Option<String>,
}

impl ReadTransaction<'_> {
    /// The actor of each grant's `granted` or `takeover` event, if `scope` covers its draft.
    /// `grants` must not be empty.
    pub fn find_grant_actors(
        &mut self,
        scope: &Scope,
        grants: &[GrantReference],
    ) -> StoreResult<HashMap<GrantReference, String>> {
        self.prefer_indexes()?;
        let sql = self.build_grant_actor_query(grants);
        let rows: Vec<ActorRow> = with_connection!(self.connection, |connection| {
            let mut query = diesel::sql_query(&sql).into_boxed();
            for grant in grants {
                query = query.bind::<Text, _>(grant.draft_id.as_str());
            }
            query.load(connection)
        })?;
        let to_entry = |row: ActorRow| {
            let grant = grants.get(usize::try_from(row.reference_index).ok()?)?;
            scope.covers(&row.merchant?).then_some((grant.clone(), row.actor?))
        };
        Ok(rows.into_iter().filter_map(to_entry).collect())
    }

    fn build_grant_actor_query(&self, grants: &[GrantReference]) -> String {
        let rows = grants.iter().enumerate().map(|(index, grant)| {
            format!("({index}, ${}, {}, {})", index + 1, grant.generation, grant.before_event_id)
        });
        let [last_granted, last_takeover] = ["'granted'", "'takeover'"].map(|kind| {
            let equalities =
                vec![("draft_id", "grants.column2".to_owned()), ("kind", kind.to_owned())];
            let scan = IndexScan {
                index_column: "draft_id",
                equalities,
                filter: "id < grants.column4".to_owned(),
            };
            self.format_first_id(&scan, EventOrder::NewestFirst)
        });
        format!(
            "SELECT CAST(grants.column1 AS bigint) AS reference_index, event.actor, event.merchant
             FROM (VALUES {}) AS grants CROSS JOIN audit_events AS event
             WHERE event.id IN (({last_granted}), ({last_takeover}))
               AND event.generation = grants.column3",
            rows.collect::<Vec<_>>().join(", ")
        )
    }
}
