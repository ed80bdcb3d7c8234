//! Table tests. Each row is a draft's state, a command, and a one-line description of the plan.

mod fenced;
mod leases;
mod outbox;
mod review;

use chrono::TimeDelta;

use super::*;
use crate::{
    domain::{
        Draft, Epoch, Generation, IfMatch, Principal, Role, Scope, Status, Time, ValidatedContent,
    },
    input,
};

const LEASE_SECONDS: i64 = 60;

fn get_time(seconds: i64) -> Time {
    Time::UNIX_EPOCH + TimeDelta::seconds(seconds)
}

fn build_content(skus: &[&str]) -> ValidatedContent {
    let lines: Vec<_> =
        skus.iter().map(|sku| serde_json::json!({"sku": sku, "quantity": 1})).collect();
    let content = serde_json::json!({"supplier": "Litware", "currency": "USD", "lines": lines});
    input::from_json(content.to_string().as_bytes()).unwrap()
}

fn build_terms(holder: &str) -> LeaseTerms {
    LeaseTerms { holder: holder.to_owned(), seconds: LEASE_SECONDS }
}

fn build_command(action: Action) -> Command {
    let principal = Principal {
        id: Default::default(),
        name: "actor".to_owned(),
        role: Role::Admin,
        scope: Scope::All,
    };
    Command { principal: principal.into(), request_id: String::new(), draft_id: None, action }
}

fn build_new_draft(skus: &[&str]) -> NewDraft {
    NewDraft {
        merchant: "acme".to_owned(),
        reference: None,
        authority: "builtin".to_owned(),
        content: build_content(skus),
        lease: None,
        is_from_reviewer: false,
    }
}

/// A draft, with the epoch and the time at which the next command is planned.
#[derive(Clone)]
struct State {
    draft: Draft,
    epoch: Epoch,
    now: Time,
}

impl State {
    fn before_create(new_draft: &NewDraft) -> Self {
        let epoch = Epoch { id: "first".to_owned().into(), floor: Generation::ZERO };
        let draft = new_draft.to_draft(
            "id".to_owned().into(),
            "PO-1".to_owned(),
            epoch.id.clone(),
            get_time(0),
        );
        Self { draft, epoch, now: get_time(0) }
    }

    fn with_skus(skus: &[&str]) -> Self {
        let new_draft = build_new_draft(skus);
        Self::before_create(&new_draft).apply(Action::Create(new_draft))
    }

    fn open() -> Self {
        Self::with_skus(&["A"])
    }

    /// Held by agent-a, at generation 1.
    fn leased() -> Self {
        Self::open().acquire("agent-a")
    }

    fn with_status(status: Status) -> Self {
        let mut state = Self::open();
        state.draft.status = status;
        state
    }

    fn context(&self) -> PlanContext<'_> {
        PlanContext { draft: &self.draft, epoch: &self.epoch, now: self.now }
    }

    fn current_etag(&self) -> IfMatch {
        IfMatch(vec![self.draft.etag.clone()])
    }

    fn apply(mut self, action: Action) -> Self {
        let command = build_command(action);
        let Ok(Plan::Change(change)) = plan(&command, &self.context()) else { panic!("no change") };
        self.draft = change.draft;
        self
    }

    /// Takes over a live lease too.
    fn acquire(self, holder: &str) -> Self {
        let supersedes = Some(self.draft.high_water_generation);
        self.apply(Action::Acquire { terms: build_terms(holder), supersedes })
    }

    fn expire_lease(mut self) -> Self {
        self.now += TimeDelta::seconds(LEASE_SECONDS);
        self
    }

    fn start_epoch(mut self, floor: i64) -> Self {
        self.epoch = Epoch { id: "second".to_owned().into(), floor: floor.into() };
        self.draft.epoch = self.epoch.id.clone();
        self
    }

    /// For a change: the status, the high-water generation, the revision, and then its events and
    /// effects.
    fn describe_plan(&self, action: Action) -> String {
        let command = build_command(action);
        let Change { draft, events, effects, .. } = match plan(&command, &self.context()) {
            Ok(Plan::Change(change)) => change,
            Ok(Plan::NoChange) => return "no change".to_owned(),
            Ok(Plan::Rejected(rejection)) => {
                return format!("rejected: {}", rejection.error.code.as_str());
            }
            Err(error) => return format!("error: {}", error.code.as_str()),
        };
        let mut words =
            vec![format!("{} g{} r{}", draft.status, draft.high_water_generation, draft.revision)];
        words.extend(events.iter().map(|event| match &event.reason {
            Some(reason) => format!("{}({reason})", event.kind),
            None => event.kind.to_string(),
        }));
        words.extend(effects.iter().map(|effect| match effect {
            Effect::IndexSkus(_) => "+index".to_owned(),
            Effect::CloseSkus => "+close".to_owned(),
            Effect::EnqueueMessage(message_type) => format!("+{message_type}"),
        }));
        words.join(" ")
    }
}
