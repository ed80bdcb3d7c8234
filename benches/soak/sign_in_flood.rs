//! Many connections that repeatedly sign in with one analyst's API key.

use std::{cell::RefCell, collections::BTreeMap, time::Duration};

use draftfence_bench::{http::Connection, server::Server, sign_in::SignInForm};
use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::time::{Instant, sleep, timeout_at};

const CONNECTION_COUNT: usize = 800;
/// Allows up to 1,600 sign-ins per second, which leaves CPU time for the other load.
const REQUEST_INTERVAL: Duration = Duration::from_millis(500);

pub struct SignInFlood {
    port: u16,
    form: SignInForm,
}

impl SignInFlood {
    pub async fn prepare(server: &Server) -> anyhow::Result<Self> {
        let api_key = server.create_named_api_key("flood", "analyst")?;
        let mut connection = Connection::open(server.port, "").await?;
        Ok(Self { port: server.port, form: SignInForm::fetch(&mut connection, &api_key).await? })
    }

    /// Counts the responses by status, with 0 for a connection that was closed.
    pub async fn run(&self, deadline: Instant) -> anyhow::Result<BTreeMap<u16, u64>> {
        let status_counts = RefCell::new(BTreeMap::new());
        let count_status = |status| *status_counts.borrow_mut().entry(status).or_default() += 1;
        let sign_in_until_closed = async || -> anyhow::Result<()> {
            let mut connection = Connection::open(self.port, "").await?;
            while !connection.is_closing {
                count_status(self.form.submit(&mut connection).await?);
                sleep(REQUEST_INTERVAL).await;
            }
            Ok(())
        };
        let run_client = async |_| {
            while let Ok(result) = timeout_at(deadline, sign_in_until_closed()).await {
                if result.is_err() {
                    count_status(0);
                }
                sleep(REQUEST_INTERVAL).await;
            }
        };
        let clients: FuturesUnordered<_> = (0..CONNECTION_COUNT).map(run_client).collect();
        clients.collect::<()>().await;
        Ok(status_counts.into_inner())
    }
}
