//! Sends the outbox's messages. Each webhook has its own worker, so that none waits for another.
//!
//! A message is sent at least once. The receiver is outside the fence, and must drop duplicates.

use std::{collections::HashSet, sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use futures_util::future::join_all;
use serde::Serialize;
use tokio::{task::JoinSet, time::sleep};

use super::webhook::Webhook;
use crate::{
    config::WebhookSettings,
    domain::{Error, MessageType, Result, Subscription, Time},
    service::{
        Service,
        outbox::{Claim, FinishedAttempt},
        views::DraftView,
    },
};

const POLL_INTERVAL: Duration = Duration::from_millis(250);
const ERROR_DELAY: Duration = Duration::from_secs(1);
const GAUGE_INTERVAL: Duration = Duration::from_secs(1);
/// Concurrent requests to one webhook, from one instance.
const IN_FLIGHT_MAX: usize = 16;

#[derive(Serialize)]
struct Message {
    r#type: MessageType,
    /// When the merchant decided.
    timestamp: Time,
    data: DraftView,
}

#[derive(Default)]
pub struct Webhooks(Vec<Arc<Webhook>>);

impl Webhooks {
    pub fn load(all_settings: &[WebhookSettings]) -> anyhow::Result<Self> {
        let (mut names, mut webhooks) = (HashSet::new(), Vec::new());
        for settings @ WebhookSettings { name, .. } in all_settings {
            ensure!(names.insert(name), "two webhooks are named {name:?}");
            let webhook = Webhook::load(settings).with_context(|| format!("webhook {name:?}"))?;
            webhooks.push(Arc::new(webhook));
        }
        Ok(Self(webhooks))
    }

    /// After this, every instance queues messages for these webhooks. Call it before serving.
    pub async fn subscribe(&self, service: &Service) -> Result<()> {
        let configured = self.0.iter().map(|webhook| &webhook.subscription);
        for subscription in configured.clone() {
            service.add_subscription(subscription.clone()).await?;
        }
        for Subscription { name, scope } in service.list_subscriptions().await? {
            match configured.clone().find(|subscription| subscription.name == name) {
                None => log::warn!(
                    "orders are queued for the webhook {name:?}, which is not in this server's \
                     settings. If it is retired, run `draftfence webhook remove`"
                ),
                Some(own) if !own.scope.includes(&scope) => log::warn!(
                    "orders of {} are queued for the webhook {name:?}, but this server's settings \
                     cover only {:?}. If no instance should send the others, run \
                     `draftfence webhook restrict`",
                    scope.merchant().map_or("all merchants".into(), |name| format!("{name:?}")),
                    own.scope.merchant().unwrap_or_default(),
                ),
                Some(_) => {}
            }
        }
        Ok(())
    }

    pub(super) async fn run_delivery(&self, service: &Service) {
        join_all(self.0.iter().map(|webhook| run_worker(service, webhook))).await;
    }
}

async fn run_worker(service: &Service, webhook: &Arc<Webhook>) {
    let (mut in_flight, mut finished) = (JoinSet::new(), Vec::new());
    loop {
        while let Some(result) = in_flight.try_join_next() {
            finished.extend(result.ok().and_then(Result::ok));
        }
        let (subscription, capacity) =
            (webhook.subscription.clone(), IN_FLIGHT_MAX - in_flight.len());
        match service.finish_and_claim_deliveries(subscription, finished.clone(), capacity).await {
            Ok(claims) => {
                finished.clear();
                for claim in claims {
                    in_flight.spawn(send_message(webhook.clone(), claim));
                }
            }
            Err(_) => sleep(ERROR_DELAY).await,
        }
        tokio::select! {
            Some(result) = in_flight.join_next() => finished.extend(result.ok().and_then(Result::ok)),
            () = sleep(POLL_INTERVAL) => {}
        }
    }
}

async fn send_message(webhook: Arc<Webhook>, claim: Claim) -> Result<FinishedAttempt> {
    let Claim { delivery_id, attempt, draft, content_json } = claim;
    let message = Message {
        r#type: attempt.message_type,
        timestamp: draft.updated_at,
        data: DraftView::new(draft, content_json)?,
    };
    let body = serde_json::to_vec(&message).map_err(Error::internal)?;
    drop(message);
    let (attempt, retry_after) = webhook.send(attempt, body).await;
    Ok(FinishedAttempt { delivery_id, attempt, retry_after })
}

pub(super) async fn run_backlog_gauge(service: &Service) {
    loop {
        if let Ok(age) = service.measure_oldest_undelivered_age().await {
            service.metrics.oldest_undelivered_seconds.set(age.num_seconds());
        }
        sleep(GAUGE_INTERVAL).await;
    }
}
