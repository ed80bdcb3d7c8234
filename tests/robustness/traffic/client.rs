//! A simulated client. As an agent it takes over drafts, saves, and reuses old tokens. As a
//! merchant it revokes, returns and approves.

use std::{collections::VecDeque, sync::Arc};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::json;

use super::{
    Traffic,
    network::{Network, Operation, ResponseBody},
};
use crate::history::{Action, Grant, Outcome, Request, Verb};

const OLD_TOKEN_LIMIT: usize = 4;

#[derive(Clone)]
struct Token {
    draft: Arc<str>,
    encoded: String,
    grant: Arc<Grant>,
}

pub struct Client<'a> {
    traffic: &'a Traffic,
    rng: StdRng,
    network: Network<'a>,
    old_tokens: VecDeque<Token>,
}

impl<'a> Client<'a> {
    pub fn run(traffic: &'a Traffic, seed: u64) -> Vec<Request> {
        let mut rng = StdRng::seed_from_u64(seed);
        let network = Network::new(traffic, StdRng::from_rng(&mut rng));
        let mut client = Self { traffic, rng, network, old_tokens: VecDeque::new() };
        while traffic.is_running() {
            client.process_random_draft();
        }
        client.network.finish()
    }

    fn process_random_draft(&mut self) -> Option<()> {
        let slot = &self.traffic.drafts[self.rng.random_range(0..self.traffic.drafts.len())];
        let Some(draft) = slot.lock().unwrap().clone() else {
            *slot.lock().unwrap() = Some(self.create_draft()?);
            return Some(());
        };
        let (read_request, snapshot) =
            self.send_request(&draft, Action::Read, "GET", "", String::new(), build_empty_body)?;
        if read_request.get_accepted_state().is_none() || snapshot.status == "approved" {
            slot.lock().unwrap().take_if(|current| *current == draft);
        } else if self.sample_percent(3) {
            self.decide_draft(&draft, &snapshot, Action::Approve, "approve");
        } else if snapshot.status == "submitted" {
            self.decide_draft(&draft, &snapshot, Action::Return, "return");
        } else if snapshot.authority == "builtin" {
            let token = self.acquire_lease(&draft, &snapshot)?;
            self.use_token(token, true);
        } else {
            let token = self.issue_token(&read_request, &snapshot);
            self.use_token(token, false);
        }
        Some(())
    }

    fn create_draft(&mut self) -> Option<Arc<str>> {
        let authority = if self.sample_percent(25) { "scheduler" } else { "builtin" };
        let body = |number| {
            format!(r#"{{"authority":"{authority}","content":{}}}"#, build_content(number))
        };
        let (request, _) =
            self.send_request(&"".into(), Action::Create, "POST", "", String::new(), body)?;
        request.get_accepted_state().map(|_| request.draft)
    }

    fn decide_draft(
        &mut self,
        draft: &Arc<str>,
        snapshot: &ResponseBody,
        action: Action,
        decision: &str,
    ) {
        let body = |_| json!({"decision": decision}).to_string();
        self.send_request(
            draft,
            action,
            "POST",
            "/decision",
            format!("If-Match: {}\r\n", snapshot.etag),
            body,
        );
    }

    fn acquire_lease(&mut self, draft: &Arc<str>, snapshot: &ResponseBody) -> Option<Token> {
        let holder = format!("holder-{}", self.traffic.next_number());
        let supersedes = self.sample_percent(60).then_some(snapshot.high_water_generation);
        let body = json!({"holder": holder, "ttl_seconds": 1, "supersedes": supersedes});
        let action = Action::Acquire { holder: holder.clone() };
        let requested_at = crate::history::now();
        let (request, granted) =
            self.send_request(draft, action, "POST", "/lease", String::new(), |_| {
                body.to_string()
            })?;
        let grant = Grant {
            generation: request.get_accepted_state()?.high_water_generation,
            holder,
            is_reuse: false,
            requested_at,
            received_at: request.ended_at,
        };
        Some(Token { draft: draft.clone(), encoded: granted.token, grant: grant.into() })
    }

    /// Issues a token as an external authority, which sometimes reissues the high-water generation
    /// to a second holder.
    fn issue_token(&mut self, read_request: &Request, snapshot: &ResponseBody) -> Token {
        let number = self.traffic.next_number();
        let high_water_generation = snapshot.high_water_generation;
        let is_reuse = high_water_generation > 0 && self.sample_percent(10);
        let generation = if is_reuse { high_water_generation } else { number };
        let holder = format!("holder-{number}");
        let encoded = self.traffic.issuer.sign(&json!({
            "iss": "scheduler", "sub": holder, "draft": snapshot.id, "epoch": snapshot.epoch,
            "gen": generation, "jti": holder,
        }));
        let grant = Grant {
            generation,
            holder,
            is_reuse,
            requested_at: read_request.sent_at,
            received_at: read_request.ended_at,
        };
        Token { draft: read_request.draft.clone(), encoded, grant: grant.into() }
    }

    fn use_token(&mut self, token: Token, is_builtin: bool) {
        let mut last_saved = None;
        for _ in 0..self.rng.random_range(1..20) {
            let old = self.old_tokens.get(self.rng.random_range(0..OLD_TOKEN_LIMIT)).cloned();
            match (self.rng.random_range(0..100), old) {
                (..10, Some(old)) => {
                    let verbs = [Verb::Save, Verb::Save, Verb::Renew, Verb::Release, Verb::Submit];
                    let verb = verbs[self.rng.random_range(0..verbs.len())];
                    self.send_fenced(verb, &old, None);
                }
                (10..12, old) => self.send_forged_save(&token, old),
                (12..20, _) => drop(self.send_fenced(Verb::Renew, &token, None)),
                (sample, _) => {
                    match self.send_fenced(
                        Verb::Save,
                        &token,
                        last_saved.take().filter(|_| sample > 70),
                    ) {
                        Some((Request { outcome: Outcome::Rejected(_), .. }, _)) => break,
                        response => last_saved = response.map(|(_, saved)| saved),
                    }
                }
            }
        }
        match self.rng.random_range(0..100) {
            ..40 => drop(self.send_fenced(Verb::Release, &token, None)),
            40..50 => drop(self.send_fenced(Verb::Submit, &token, None)),
            50..60 if is_builtin => {
                let generation = token.grant.generation;
                let action = Action::Revoke { generation };
                let path = format!("/lease?generation={generation}");
                self.send_request(
                    &token.draft,
                    action,
                    "DELETE",
                    &path,
                    String::new(),
                    build_empty_body,
                );
            }
            _ => {}
        }
        self.old_tokens.push_front(token);
        self.old_tokens.truncate(OLD_TOKEN_LIMIT);
    }

    fn send_forged_save(&mut self, token: &Token, other: Option<Token>) {
        let other = other.filter(|other| other.draft != token.draft && self.sample_percent(50));
        let forged = other.map_or((token.grant.generation + 1).to_string(), |other| other.encoded);
        self.send_request(
            &token.draft,
            Action::Forged,
            "PUT",
            "",
            format!("Fencing-Token: {forged}\r\n"),
            build_content,
        );
    }

    fn send_fenced(
        &mut self,
        verb: Verb,
        token: &Token,
        snapshot: Option<ResponseBody>,
    ) -> Option<(Request, ResponseBody)> {
        let (method, path, body): (_, _, fn(i64) -> String) = match verb {
            Verb::Save => ("PUT", "", build_content),
            Verb::Renew => ("PUT", "/lease", build_empty_body),
            Verb::Release => ("DELETE", "/lease", build_empty_body),
            Verb::Submit => ("POST", "/submit", build_empty_body),
        };
        let if_match = snapshot.as_ref().map_or("*", |snapshot| &snapshot.etag);
        let headers = format!("Fencing-Token: {}\r\nIf-Match: {if_match}\r\n", token.encoded);
        let grant = token.grant.clone();
        let if_revision = snapshot.map(|snapshot| snapshot.revision);
        self.send_request(
            &token.draft,
            Action::Fenced { verb, grant, if_revision },
            method,
            path,
            headers,
            body,
        )
    }

    fn send_request(
        &mut self,
        draft: &Arc<str>,
        action: Action,
        method: &str,
        path: &str,
        headers: String,
        body: impl FnOnce(i64) -> String,
    ) -> Option<(Request, ResponseBody)> {
        let api_key = match action {
            Action::Revoke { .. } | Action::Return | Action::Approve => &self.traffic.merchant_key,
            _ => &self.traffic.agent_key,
        };
        let number = self.traffic.next_number();
        let separator = if draft.is_empty() { "" } else { "/" };
        self.network.send_operation(&Operation {
            number,
            draft: draft.clone(),
            action,
            target: format!("{method} /v1/drafts{separator}{draft}{path}"),
            headers: format!("Authorization: Bearer {api_key}\r\n{headers}"),
            body: body(number),
        })
    }

    fn sample_percent(&mut self, percent: u32) -> bool {
        self.rng.random_ratio(percent, 100)
    }
}

/// Builds content whose total is the operation `number`, so that each stored revision identifies
/// its request.
fn build_content(number: i64) -> String {
    let line = format!(r#"{{"sku":"AR-5381","quantity":{number},"unit_cost":1}}"#);
    format!(r#"{{"supplier":"Litware, Inc.","currency":"USD","lines":[{line}]}}"#)
}

fn build_empty_body(_: i64) -> String {
    String::new()
}
