//! Runs random request sequences against the store and a small reference model. The responses, the
//! draft state and the audit events must match.

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed, TestRunner},
};
use serde_json::{Value, json};

use crate::support::{
    App, Draft, Grant, Response, TestStore, assert_fields, build_order, get_string, issuer::Issuer,
};

#[derive(Clone, Debug)]
enum Step {
    /// On a built-in draft: an acquire, which supersedes `high_water_generation - offset` if an
    /// offset is given. On an external draft: a new token for `high_water_generation + 2 - offset`.
    Grant(Option<i64>),
    /// A request with the token at this index, counted from the most recent grant.
    Fenced(Operation, usize, Condition),
    Merchant(&'static str, Condition),
    Revoke,
    NewEpoch,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Operation {
    Save,
    Renew,
    Release,
    Submit,
    Delete,
}

/// The value of `If-Match`.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Condition {
    Absent,
    Current,
    Outdated,
}

fn step_strategy() -> impl Strategy<Value = Step> {
    use {Condition::*, Operation::*};
    let operation = prop_oneof![
        20 => Just(Save),
        6 => Just(Renew),
        6 => Just(Release),
        2 => Just(Submit),
        1 => Just(Delete),
    ];
    let grant_index = prop_oneof![3 => Just(0), 1 => 1..4_usize];
    let optional = prop_oneof![4 => Just(Absent), 1 => Just(Current), 1 => Just(Outdated)];
    let required = prop_oneof![6 => Just(Current), 1 => Just(Absent), 1 => Just(Outdated)];
    let action = prop_oneof![12 => Just("return"), 4 => Just("edit"), 2 => Just("approve"), 1 => Just("decline"), 1 => Just("cancel")];
    prop_oneof![
        20 => proptest::option::of(prop_oneof![Just(0), 0..4_i64]).prop_map(Step::Grant),
        50 => (operation, grant_index, optional).prop_map(|(operation, index, condition)| {
            Step::Fenced(operation, index, condition)
        }),
        12 => (action, required).prop_map(|(action, condition)| Step::Merchant(action, condition)),
        3 => Just(Step::Revoke),
        1 => Just(Step::NewEpoch),
    ]
}

#[derive(Clone, PartialEq)]
struct Token {
    holder: String,
    generation: i64,
    epoch: u32,
}

type ExpectedResult = Result<(), &'static str>;

#[derive(Default)]
struct Model {
    is_external: bool,
    status: &'static str,
    epoch: u32,
    high_water_generation: i64,
    /// A grant from an earlier epoch does not own the draft.
    grant: Option<Token>,
    revision: u64,
    is_merchant_edit: bool,
    event_kinds: Vec<&'static str>,
}

impl Model {
    fn get_owner(&self) -> Option<&Token> {
        self.grant.as_ref().filter(|grant| grant.epoch == self.epoch)
    }

    fn install_grant(&mut self, token: &Token) {
        let superseded = self.grant.replace(token.clone());
        self.event_kinds.push(if superseded.is_some() { "takeover" } else { "granted" });
        self.high_water_generation = token.generation;
    }

    fn end_grant(&mut self, status: &'static str, event: &'static str) {
        self.grant = None;
        self.status = status;
        self.event_kinds.push(event);
    }

    fn reject(&mut self, code: &'static str) -> ExpectedResult {
        self.event_kinds.push("rejection");
        Err(code)
    }

    fn check_acquire(&mut self, supersedes: Option<i64>) -> ExpectedResult {
        match supersedes {
            _ if self.status == "deleted" => Err("draft_deleted"),
            Some(generation) if generation != self.high_water_generation => {
                self.reject("stale_token")
            }
            _ if self.status != "open" => Err("draft_not_open"),
            None if self.get_owner().is_some() => Err("lease_held"),
            _ => Ok(()),
        }
    }

    fn apply_fenced(
        &mut self,
        operation: Operation,
        token: &Token,
        condition: Condition,
    ) -> ExpectedResult {
        let is_current_generation =
            token.generation == self.high_water_generation && token.epoch == self.epoch;
        let has_ended = is_current_generation && self.get_owner().is_none();
        if operation == Operation::Release && has_ended {
            return Ok(());
        }
        let needs_condition =
            operation == Operation::Save && self.is_external && self.is_merchant_edit;
        let rejections = [
            (self.status == "deleted", "draft_deleted"),
            (token.epoch != self.epoch, "epoch_ended"),
            (token.generation < self.high_water_generation, "stale_token"),
            (self.status != "open", "draft_not_open"),
            (has_ended, "grant_ended"),
            (is_current_generation && self.get_owner() != Some(token), "generation_reused"),
            (needs_condition && condition == Condition::Absent, "revision_required"),
            (condition == Condition::Outdated, "revision_mismatch"),
        ];
        if let Some((_, code)) = rejections.iter().find(|(applies, _)| *applies) {
            return self.reject(code);
        }
        if token.generation > self.high_water_generation {
            self.install_grant(token);
        }
        match operation {
            Operation::Save => {
                self.revision += 1;
                self.is_merchant_edit = false;
            }
            Operation::Renew => {}
            Operation::Release => self.end_grant("open", "released"),
            Operation::Submit => self.end_grant("submitted", "submitted"),
            Operation::Delete => self.end_grant("deleted", "deleted"),
        }
        Ok(())
    }

    fn apply_merchant_action(&mut self, action: &str, condition: Condition) -> ExpectedResult {
        let allowed: &[_] = if action == "cancel" { &["approved"] } else { &["open", "submitted"] };
        match (condition, action) {
            _ if self.status == "deleted" => return Err("draft_deleted"),
            _ if !allowed.contains(&self.status) => return Err("draft_not_open"),
            (Condition::Absent, _) => return Err("revision_required"),
            (Condition::Outdated, _) => return Err("revision_mismatch"),
            (_, "edit") => {
                self.revision += 1;
                self.is_merchant_edit = true;
                self.end_grant("submitted", "edited");
            }
            (_, "return") => self.end_grant("open", "returned"),
            (_, "approve") => self.end_grant("approved", "approved"),
            (_, "decline") => self.end_grant("declined", "declined"),
            _ => self.end_grant("cancelled", "cancelled"),
        }
        Ok(())
    }

    fn apply_revoke(&mut self) -> ExpectedResult {
        if self.get_owner().is_some() {
            self.end_grant("open", "revoked");
        }
        if self.status == "deleted" { Err("draft_deleted") } else { Ok(()) }
    }
}

struct ModelRun<'a> {
    app: &'a App,
    model: Model,
    draft: Draft,
    /// The draft from the most recent read.
    last_read: Value,
    tokens: Vec<(Token, Grant)>,
}

impl ModelRun<'_> {
    fn apply_step(&mut self, step: &Step) {
        let app = self.app;
        let content = build_order(self.model.revision + 1);
        match *step {
            Step::Grant(offset) => self.issue_grant(offset),
            Step::Fenced(operation, grant_index, condition) => {
                let Some((token, grant)) = self.tokens.iter().rev().nth(grant_index) else {
                    return;
                };
                let request = match operation {
                    Operation::Save => {
                        app.agent_a.build_fenced_request("PUT", "", grant).json(content)
                    }
                    Operation::Renew => app.agent_a.build_fenced_request("PUT", "/lease", grant),
                    Operation::Release => {
                        app.agent_a.build_fenced_request("DELETE", "/lease", grant)
                    }
                    Operation::Submit => app.agent_a.build_fenced_request("POST", "/submit", grant),
                    Operation::Delete => app.agent_a.build_fenced_request("DELETE", "", grant),
                };
                let response = request.header("If-Match", &self.get_etag(condition)).send();
                assert_response_matches(
                    &response,
                    self.model.apply_fenced(operation, token, condition),
                );
            }
            Step::Merchant(action, condition) => {
                let (path, body) = match action {
                    "edit" => ("edits", content),
                    _ => ("decision", json!({"decision": action})),
                };
                let request = app.merchant.request("POST", &self.draft.build_path(path)).json(body);
                let response = request.header("If-Match", &self.get_etag(condition)).send();
                assert_response_matches(
                    &response,
                    self.model.apply_merchant_action(action, condition),
                );
            }
            Step::Revoke => {
                let response =
                    app.merchant.request("DELETE", &self.draft.build_path("lease")).send();
                assert_response_matches(&response, self.model.apply_revoke());
            }
            Step::NewEpoch => {
                app.store.run_command(&["epoch", "new"]);
                self.model.epoch += 1;
            }
        }
        self.assert_draft_matches_model();
    }

    fn issue_grant(&mut self, offset: Option<i64>) {
        let model = &mut self.model;
        let holder = format!("holder-{}", self.tokens.len());
        let grant = if model.is_external {
            let generation = (model.high_water_generation + 2 - offset.unwrap_or(0)).max(1);
            let token = Issuer::scheduler().sign(&json!({
                "iss": "scheduler", "sub": holder, "draft": self.draft.id,
                "epoch": self.last_read["epoch"], "gen": generation, "jti": holder,
            }));
            Grant { token, generation, draft: self.draft.clone() }
        } else {
            let supersedes = offset.map(|offset| (model.high_water_generation - offset).max(0));
            let body = json!({"holder": holder, "supersedes": supersedes});
            let response = self.app.agent_a.post(&self.draft.build_path("lease"), body);
            assert_response_matches(&response, model.check_acquire(supersedes));
            if response.status != 201 {
                return;
            }
            Grant::from(&response.json)
        };
        let token = Token { holder, generation: grant.generation, epoch: model.epoch };
        if !model.is_external {
            assert!(token.generation > model.high_water_generation);
            model.install_grant(&token);
        }
        self.tokens.push((token, grant));
    }

    fn get_etag(&self, condition: Condition) -> String {
        match condition {
            Condition::Absent => "*".to_owned(),
            Condition::Current => get_string(&self.last_read["etag"]),
            Condition::Outdated => format!("{}-0000000000000000", self.model.revision),
        }
    }

    fn assert_draft_matches_model(&mut self) {
        let response = self.app.merchant.get(&self.draft.path);
        let model = &self.model;
        if model.status == "deleted" {
            return assert_response_matches(&response, Err("draft_deleted"));
        }
        self.last_read = response.expect_status(200);
        let expected = json!({"status": model.status, "revision": model.revision, "high_water_generation": model.high_water_generation});
        assert_fields(&self.last_read, expected);
        assert_eq!(
            self.last_read["lease"]["holder"].as_str(),
            model.get_owner().map(|owner| &*owner.holder)
        );
        assert_eq!(self.last_read["content"]["lines"][0]["quantity"], model.revision.to_string());
    }
}

#[track_caller]
fn assert_response_matches(response: &Response, expected: ExpectedResult) {
    let actual =
        if response.status < 300 { Ok(()) } else { Err(response["code"].as_str().unwrap()) };
    assert_eq!(actual, expected, "{}", response.text());
}

#[test]
fn store_matches_reference_model() {
    let app = App::start_with(Issuer::configure_store(TestStore::new()));
    let config = Config {
        cases: 48,
        rng_seed: RngSeed::Fixed(41),
        max_shrink_iters: 200,
        failure_persistence: None,
        ..Config::default()
    };
    let sequences = (any::<bool>(), proptest::collection::vec(step_strategy(), 10..60));

    let result = TestRunner::new(config).run(&sequences, |(is_external, steps)| {
        let authority = if is_external { "scheduler" } else { "builtin" };
        let new_draft = json!({"content": build_order(1), "authority": authority});
        let last_read = app.agent_a.post("/v1/drafts", new_draft).expect_status(201);
        let model = Model {
            is_external,
            status: "open",
            revision: 1,
            event_kinds: vec!["created"],
            ..Model::default()
        };
        let mut run = ModelRun {
            app: &app,
            model,
            draft: Draft::from(&last_read),
            last_read,
            tokens: Vec::new(),
        };
        steps.iter().for_each(|step| run.apply_step(step));
        let kinds: Vec<_> =
            app.list_events(&run.draft).iter().map(|event| get_string(&event["kind"])).collect();
        assert_eq!(kinds, run.model.event_kinds);
        Ok(())
    });

    result.unwrap();
    app.store.run_command(&["verify"]);
}
