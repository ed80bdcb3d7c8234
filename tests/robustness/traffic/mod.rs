//! Clients that contend for a few drafts over an unreliable network.

mod client;
mod http;
mod network;

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::SeqCst},
    },
    thread::{Scope, ScopedJoinHandle},
};

use self::client::Client;
use crate::{
    faults::System,
    history::{Outcome, Request},
    support::{Server, issuer::Issuer, wait_until},
};

/// State shared by all clients.
pub struct Traffic {
    addresses: Vec<String>,
    agent_key: String,
    merchant_key: String,
    issuer: Issuer,
    /// The active draft ids. A client that finds an empty slot creates a draft for it.
    drafts: Vec<Mutex<Option<Arc<str>>>>,
    last_number: AtomicI64,
    completed_count: AtomicU64,
    is_running: AtomicBool,
}

/// Stops the clients on drop, so that a failed run terminates.
pub struct RunningClients<'scope> {
    traffic: &'scope Traffic,
    clients: Vec<ScopedJoinHandle<'scope, Vec<Request>>>,
}

impl Traffic {
    pub fn new(system: &System, client_count: u64) -> Self {
        let first = &system.instances[0];
        let admin = first.create_client(first.initial_admin_key.as_ref().unwrap());
        Self {
            addresses: system.instances.iter().map(Server::address).collect(),
            agent_key: admin.create_api_key("agent", "agent", Some("acme")).key,
            merchant_key: admin.create_api_key("merchant", "merchant", Some("acme")).key,
            issuer: Issuer::scheduler(),
            drafts: (0..client_count * 2).map(|_| Mutex::default()).collect(),
            last_number: 0.into(),
            completed_count: 0.into(),
            is_running: true.into(),
        }
    }

    /// Starts one client per two draft slots.
    pub fn start<'scope>(
        &'scope self,
        scope: &'scope Scope<'scope, '_>,
        seed: u64,
    ) -> RunningClients<'scope> {
        let seeds = (seed << 16..).take(self.drafts.len() / 2);
        let clients = seeds.map(|seed| scope.spawn(move || Client::run(self, seed))).collect();
        RunningClients { traffic: self, clients }
    }

    /// Waits until `response_count` more requests have been accepted or rejected.
    pub fn wait_for_responses(&self, response_count: u64) {
        let target_count = self.completed_count.load(SeqCst) + response_count;
        wait_until("enough responses arrive", || {
            (self.completed_count.load(SeqCst) >= target_count).then_some(())
        });
    }

    fn record_response(&self, request: &Request) {
        if matches!(request.outcome, Outcome::Accepted(_) | Outcome::Rejected(_)) {
            self.completed_count.fetch_add(1, SeqCst);
        }
    }

    /// Returns the next value of a counter used for operation ids, request ids and external
    /// generations.
    fn next_number(&self) -> i64 {
        self.last_number.fetch_add(1, SeqCst) + 1
    }

    fn is_running(&self) -> bool {
        self.is_running.load(SeqCst)
    }
}

impl RunningClients<'_> {
    pub fn finish(mut self) -> Vec<Request> {
        let clients = std::mem::take(&mut self.clients);
        drop(self);
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    }
}

impl Drop for RunningClients<'_> {
    fn drop(&mut self) {
        self.traffic.is_running.store(false, SeqCst);
    }
}
