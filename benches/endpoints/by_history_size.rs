//! The requests whose latency could depend on the number of one draft's events.

use draftfence_bench::{
    http::{Connection, get_string},
    load::{CONNECTION_COUNT, LINE_COUNT, StopCondition, run_load},
    server::{Database, LeasedDraft, Server},
};

use crate::table::Table;

const EVENT_COUNTS: [usize; 3] = [25_000, 50_000, 100_000];
const SAMPLE_COUNT: usize = 5;
/// A takeover, and as many rejections of the stale token as stay below the rate limit.
const EVENTS_PER_TAKEOVER: usize = 100;

/// `server` must have an empty store.
pub async fn measure(server: &Server, database: Database, table: &mut Table) -> anyhow::Result<()> {
    let mut draft = server.create_leased_drafts(0..1, LINE_COUNT).await?.remove(0);
    let analyst_api_key = server.create_api_key("analyst")?;
    let mut stored_count = 0;
    for event_count in EVENT_COUNTS {
        let mut agents = server.open_connections(&server.agent_api_key, CONNECTION_COUNT).await?;
        for _ in (stored_count..event_count).step_by(EVENTS_PER_TAKEOVER) {
            take_over_and_reject(&mut agents, &mut draft).await?;
        }
        stored_count = event_count;
        if let Some(cluster) = &server.cluster {
            cluster.run_sql("ANALYZE")?;
        }

        let mut analyst = Connection::open(server.port, &analyst_api_key).await?;
        table.add_column(format!("{database} {event_count}"));
        for query in ["audit", "audit?kind=takeover", "audit?kind=approved"] {
            let path = format!("/v1/{query}");
            let row_label = format!("`GET {path}`");
            for _ in 0..SAMPLE_COUNT {
                table.record_latency(&row_label, analyst.send("GET", &path, &[], 200)).await?;
            }
        }
        table
            .record_latency("`draftfence verify`", async { server.run_subcommand(&["verify"]) })
            .await?;
    }
    Ok(())
}

async fn take_over_and_reject(
    agents: &mut [Connection],
    draft: &mut LeasedDraft,
) -> anyhow::Result<()> {
    let lease_path = format!("{}/lease", draft.path);
    let takeover = format!(r#"{{"supersedes":{}}}"#, draft.generation);
    let grant = agents[0].send_json("POST", &lease_path, &[], &takeover, 201).await?;
    let stale_token = std::mem::replace(&mut draft.token, get_string(&grant["token"])?);
    draft.generation += 1;
    run_load(agents, StopCondition::Count(EVENTS_PER_TAKEOVER - 1), async |agent, _| {
        agent.send("PUT", &lease_path, &[("Fencing-Token", &stale_token)], 409).await.map(drop)
    })
    .await
    .map(drop)
}
