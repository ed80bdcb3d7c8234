//! Runs many commands in one transaction. Each succeeds or fails independently.

use std::collections::{HashMap, HashSet};

use super::{
    CommandResult, ExecutionResult, Submission,
    effects::PendingWrites,
    idempotency::{self, IdempotencyKey},
    rejections::RejectionLog,
};
use crate::{
    domain::{Code, Draft, DraftId, Error, Result, Scope, generate_id},
    rules::{self, Action, Change, NewDraft, Outcome, Plan, PlanContext},
    store::{StoreResult, WriteTransaction},
};

/// A create is retried if its random number is taken, which is rare even once.
const CREATE_ATTEMPTS_MAX: usize = 4;

/// Closing a draft rewrites a row for each of its SKUs. Past this many, further closes wait for the
/// next batch, so that a bulk decision on large orders lets other commands run.
pub const CLOSED_LINES_MAX: i64 = 10_000;

/// A command's index in `submissions` identifies it throughout.
struct Batch<'c, 't, 'connection> {
    transaction: &'t mut WriteTransaction<'connection>,
    submissions: &'c [&'c Submission],
    /// `Retry` until a command completes.
    results: Vec<ExecutionResult>,
    /// The locked rows, updated as commands change them.
    drafts: HashMap<DraftId, Draft>,
    writes: PendingWrites<'c>,
    rejection_log: RejectionLog<'c>,
    new_responses: Vec<(IdempotencyKey, Outcome)>,
}

pub fn run(
    transaction: &mut WriteTransaction<'_>,
    submissions: &[&Submission],
) -> StoreResult<Vec<ExecutionResult>> {
    let mut batch = Batch {
        transaction,
        submissions,
        results: submissions.iter().map(|_| ExecutionResult::Retry).collect(),
        drafts: HashMap::new(),
        writes: PendingWrites::default(),
        rejection_log: RejectionLog::default(),
        new_responses: Vec::new(),
    };
    let locked_indexes = batch.acquire_locks()?;
    let new_indexes = batch.replay_retries(locked_indexes)?;
    batch.run_commands(new_indexes)?;
    batch.finish()
}

impl<'c> Batch<'c, '_, '_> {
    /// Locks each command's draft or, if it has none, its idempotency key. It never waits, so one
    /// locked draft delays no other. Returns the commands that can run.
    fn acquire_locks(&mut self) -> StoreResult<Vec<usize>> {
        let get_lock_key = |submission: &Submission| match submission.command.draft_id {
            Some(_) => None,
            None => submission.idempotency_key.map(IdempotencyKey::to_lock_key),
        };
        let submissions = self.submissions.iter().copied();
        let lock_keys: Vec<_> = submissions.clone().filter_map(get_lock_key).collect();
        let busy_lock_keys = self.transaction.try_lock(&lock_keys)?;
        let draft_ids =
            submissions.clone().filter_map(|submission| submission.command.draft_id.as_ref());
        let (drafts, busy_draft_ids) = self.transaction.try_lock_drafts(&draft_ids.collect())?;
        self.drafts.extend(drafts.into_iter().map(|draft| (draft.id.clone(), draft)));

        let (mut indexes, mut record_ids, mut closed_line_count) = (Vec::new(), HashSet::new(), 0);
        for (index, submission @ Submission { command, idempotency_key }) in submissions.enumerate()
        {
            // A duplicate idempotency key waits for the next batch, which replays the stored result.
            let is_duplicate = idempotency_key.is_some_and(|key| !record_ids.insert(key.id));
            let is_busy = match &command.draft_id {
                Some(id) => busy_draft_ids.contains(id),
                None => get_lock_key(submission).is_some_and(|key| busy_lock_keys.contains(&key)),
            };
            if is_duplicate || is_busy {
                continue;
            }
            if let Some(id) = &command.draft_id {
                let draft = self
                    .drafts
                    .get(id)
                    .filter(|draft| command.principal.scope.covers(&draft.merchant));
                let Some(draft) = draft else {
                    self.fail(index, Error::draft_not_found());
                    continue;
                };
                if command.action.may_close_draft() {
                    if closed_line_count >= CLOSED_LINES_MAX {
                        continue;
                    }
                    closed_line_count += draft.summary.line_count;
                }
            }
            indexes.push(index);
        }
        Ok(indexes)
    }

    /// Completes the commands that have an idempotency record, and returns the others.
    fn replay_retries(&mut self, indexes: Vec<usize>) -> StoreResult<Vec<usize>> {
        let keys: Vec<_> =
            indexes.iter().filter_map(|&index| self.submissions[index].idempotency_key).collect();
        let mut responses = idempotency::find_responses::<Outcome>(self.transaction, &keys)?;
        let mut new_indexes = Vec::with_capacity(indexes.len());
        for index in indexes {
            let Submission { command, idempotency_key } = self.submissions[index];
            match idempotency_key.and_then(|key| responses.remove(&key.id)) {
                None => new_indexes.push(index),
                Some(Err(error)) => self.fail(index, error),
                Some(Ok(outcome)) => {
                    let current = match &outcome {
                        Outcome::Draft(draft) => {
                            self.transaction.find_draft(&Scope::All, &draft.id)?
                        }
                        _ => None,
                    };
                    let validity = rules::check_replay(command, &outcome, current.as_ref());
                    let replay = CommandResult { outcome, is_replay: true, content_json: None };
                    self.complete(index, validity.map(|()| replay));
                }
            }
        }
        Ok(new_indexes)
    }

    fn run_commands(&mut self, indexes: Vec<usize>) -> StoreResult<()> {
        // A round has at most one command per draft, so a draft's commands run in order of arrival.
        let mut rounds = Vec::<Vec<_>>::new();
        let mut command_counts = HashMap::<&DraftId, usize>::new();
        let mut creates = Vec::new();
        let mut claims = HashMap::<&Scope, Vec<_>>::new();
        for index in indexes {
            let command = &self.submissions[index].command;
            match (&command.action, &command.draft_id) {
                (Action::Create(new_draft), _) => creates.push((index, new_draft)),
                (Action::Claim { scope, .. }, _) => claims.entry(scope).or_default().push(index),
                (_, Some(id)) => {
                    let earlier_count = command_counts.entry(id).or_default();
                    rounds.resize_with(rounds.len().max(*earlier_count + 1), Vec::new);
                    rounds[*earlier_count].push((index, id.clone()));
                    *earlier_count += 1;
                }
                (_, None) => self.fail(index, Error::internal("a command has no draft id")),
            }
        }
        rounds.into_iter().try_for_each(|round| self.run_round(round))?;
        self.create_drafts(creates)?;
        claims.into_iter().try_for_each(|(scope, indexes)| self.claim_drafts(scope, indexes))
    }

    /// Plans each command on its locked draft, and puts the changes through the fence together.
    fn run_round(&mut self, round: Vec<(usize, DraftId)>) -> StoreResult<()> {
        let mut changes = Vec::with_capacity(round.len());
        for (index, id) in round {
            let plan = rules::plan(
                &self.submissions[index].command,
                &self.build_context(&self.drafts[&id]),
            );
            changes.extend(self.extract_change(index, plan));
        }
        let with_rows = changes.iter().map(|(_, change)| (&self.drafts[&change.draft.id], change));
        let changed_ids = self.transaction.update_through_fence(with_rows)?;

        for (index, change) in changes {
            if changed_ids.contains(&change.draft.id) {
                self.accept(index, change);
                continue;
            }
            match rules::explain_rejection(
                change.command,
                &self.build_context(&self.drafts[&change.draft.id]),
            ) {
                Some(rejection) => self.rejection_log.add(index, rejection),
                None => self.fail(
                    index,
                    Error::internal("the fence rejected a change that the rules allow"),
                ),
            }
        }
        for (index, error) in self.rejection_log.append_events(self.transaction)? {
            self.fail(index, error);
        }
        Ok(())
    }

    fn create_drafts(&mut self, mut creates: Vec<(usize, &NewDraft)>) -> StoreResult<()> {
        for _ in 0..CREATE_ATTEMPTS_MAX {
            let mut changes = Vec::with_capacity(creates.len());
            for &(index, new_draft) in &creates {
                let (epoch_id, now) = (self.transaction.epoch().id.clone(), self.transaction.now());
                let draft =
                    new_draft.to_draft(generate_id(), Draft::generate_number(), epoch_id, now);
                let context = PlanContext { now, ..self.build_context(&draft) };
                let plan = rules::plan(&self.submissions[index].command, &context);
                changes.extend(self.extract_change(index, plan));
            }
            let drafts = changes.iter().map(|(_, change)| &change.draft).collect();
            let inserted_ids = self.transaction.insert_drafts(drafts)?;
            for (index, change) in changes {
                if inserted_ids.contains(&change.draft.id) {
                    self.accept(index, change);
                } else if let Some(other_id) =
                    self.transaction.find_id_by_reference(&change.draft)?
                {
                    let error = Code::ReferenceTaken.with_detail(
                        "Another draft has this reference. Work on that one; `id` names it.",
                    );
                    self.fail(index, error.with_details(|details| details.id = Some(other_id)));
                }
            }
            creates.retain(|(index, _)| matches!(self.results[*index], ExecutionResult::Retry));
        }
        Ok(())
    }

    fn claim_drafts(&mut self, scope: &Scope, indexes: Vec<usize>) -> StoreResult<()> {
        let drafts = self.transaction.lock_claimable_drafts(scope, indexes.len())?;
        // An empty result is not stored, so a retry can still get a draft.
        for &index in indexes.iter().skip(drafts.len()) {
            let empty =
                CommandResult { outcome: Outcome::Done, is_replay: false, content_json: None };
            self.complete(index, Ok(empty));
        }
        let round = indexes.into_iter().zip(drafts.iter().map(|draft| draft.id.clone())).collect();
        self.drafts.extend(drafts.into_iter().map(|draft| (draft.id.clone(), draft)));
        self.run_round(round)
    }

    fn build_context<'a>(&'a self, draft: &'a Draft) -> PlanContext<'a> {
        PlanContext { draft, epoch: self.transaction.epoch(), now: self.transaction.now() }
    }

    /// Returns the change of `plan`, or else completes its command.
    fn extract_change(
        &mut self,
        index: usize,
        plan: Result<Plan<'c>>,
    ) -> Option<(usize, Change<'c>)> {
        match plan {
            Ok(Plan::Change(change)) => return Some((index, change)),
            // This is stored too, or a retried revoke would end a grant that was made since.
            Ok(Plan::NoChange) => self.succeed(index, Outcome::Done, None),
            Ok(Plan::Rejected(rejection)) => self.rejection_log.add(index, rejection),
            Err(error) => self.fail(index, error),
        }
        None
    }

    fn accept(&mut self, index: usize, change: Change<'c>) {
        let Change { command, draft, revision, events, effects, outcome, .. } = change;
        events.into_iter().for_each(|event| self.transaction.append_event(event));
        self.writes.add(&draft, revision, effects);
        self.drafts.insert(draft.id.clone(), draft);
        let content = command.action.content().filter(|_| matches!(outcome, Outcome::Draft(_)));
        self.succeed(index, outcome, content.map(|content| content.json.clone()));
    }

    fn succeed(&mut self, index: usize, outcome: Outcome, content_json: Option<String>) {
        if let Some(key) = self.submissions[index].idempotency_key {
            self.new_responses.push((key, outcome.clone()));
        }
        self.complete(index, Ok(CommandResult { outcome, is_replay: false, content_json }));
    }

    fn fail(&mut self, index: usize, error: Error) {
        self.complete(index, Err(error));
    }

    fn complete(&mut self, index: usize, result: Result<CommandResult>) {
        self.results[index] = ExecutionResult::Completed(result);
    }

    fn finish(mut self) -> StoreResult<Vec<ExecutionResult>> {
        self.writes.flush(self.transaction)?;
        self.rejection_log.flush(self.transaction)?;
        idempotency::store_responses(self.transaction, self.new_responses)?;

        // One query here saves each acquire, submit and decision a read transaction of its own.
        let (mut keys, mut slots) = (Vec::new(), Vec::new());
        for result in &mut self.results {
            if let ExecutionResult::Completed(Ok(result)) = result
                && let (Outcome::Draft(draft), None) = (&result.outcome, &result.content_json)
            {
                keys.push((&draft.id, draft.revision));
                slots.push(&mut result.content_json);
            }
        }
        for (slot, content_json) in
            slots.into_iter().zip(self.transaction.load_small_contents(&keys)?)
        {
            *slot = content_json;
        }
        Ok(self.results)
    }
}
