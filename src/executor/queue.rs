//! The commands and tasks that wait for one committer. `admission` bounds the commands.

use std::{
    collections::{HashMap, VecDeque},
    mem,
    sync::Arc,
};

use parking_lot::{Condvar, Mutex};
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::oneshot;

use super::{ExecutionResult, Submission};
use crate::{domain::PrincipalId, store::Store};

const BATCH_COMMANDS_MAX: usize = 512;
/// A batch ends with the command whose content takes it past this.
const BATCH_BYTES_MAX: usize = 1 << 20;
/// `admission` gives each principal a small share of these.
const TASKS_MAX: usize = 1024;

pub type Task = Box<dyn FnOnce(&Store) + Send>;

pub struct PendingCommand {
    pub submission: Arc<Submission>,
    pub content_bytes: usize,
    pub responder: oneshot::Sender<ExecutionResult>,
}

impl PendingCommand {
    pub fn respond(self, result: ExecutionResult) {
        // The request's thread then holds the last reference, so it frees the command.
        drop(self.submission);
        drop(self.responder.send(result));
    }
}

#[derive(Default)]
struct State {
    commands: VecDeque<PendingCommand>,
    tasks: VecDeque<Task>,
    is_closed: bool,
}

pub struct Queue {
    state: Mutex<State>,
    has_work: Condvar,
    depth: Gauge,
}

impl Queue {
    pub fn new(depth: Gauge) -> Self {
        Self { state: Mutex::default(), has_work: Condvar::new(), depth }
    }

    /// A closed queue drops `pending`, which its request sees as a timeout.
    pub fn push_command(&self, pending: PendingCommand) {
        let mut state = self.state.lock();
        if state.is_closed {
            return;
        }
        // A request that timed out no longer counts against its quota, so while a commit hangs its
        // command must not stay here either.
        while state.commands.pop_front_if(|oldest| oldest.responder.is_closed()).is_some() {
            self.depth.dec();
        }
        state.commands.push_back(pending);
        self.depth.inc();
        drop(state);
        self.has_work.notify_one();
    }

    /// Returns false, and drops `task`, if the queue is full or closed.
    pub fn push_task(&self, task: Task) -> bool {
        let mut state = self.state.lock();
        if state.is_closed || state.tasks.len() >= TASKS_MAX {
            return false;
        }
        state.tasks.push_back(task);
        self.has_work.notify_one();
        true
    }

    pub fn close(&self) {
        self.state.lock().is_closed = true;
        self.has_work.notify_all();
    }

    /// Waits for work, and returns up to one task and one batch, so that neither kind starves the
    /// other. Returns `None` once the queue is closed and empty.
    pub fn take(&self) -> Option<(Option<Task>, Vec<PendingCommand>)> {
        let mut state = self.state.lock();
        while state.commands.is_empty() && state.tasks.is_empty() {
            if state.is_closed {
                return None;
            }
            self.has_work.wait(&mut state);
        }
        let selection = select_batch(&state.commands);
        let mut batch = Vec::with_capacity(selection.len().min(BATCH_COMMANDS_MAX));
        for (pending, is_selected) in mem::take(&mut state.commands).into_iter().zip(selection) {
            if is_selected {
                batch.push(pending);
                self.depth.dec();
            } else {
                state.commands.push_back(pending);
            }
        }
        Some((state.tasks.pop_front(), batch))
    }
}

/// Returns whether each of `commands` is in the next batch. Principals are served round-robin, each
/// in order of arrival, so that one principal's backlog does not delay the others.
fn select_batch(commands: &VecDeque<PendingCommand>) -> Vec<bool> {
    let mut counts_by_principal = HashMap::<&PrincipalId, usize>::new();
    let mut ranked_indexes = Vec::with_capacity(commands.len());
    for (index, pending) in commands.iter().enumerate() {
        let rank = counts_by_principal.entry(&pending.submission.command.principal.id).or_default();
        ranked_indexes.push((*rank, index));
        *rank += 1;
    }
    ranked_indexes.sort_unstable();

    let (mut selection, mut batch_bytes) = (vec![false; commands.len()], 0);
    for (_, index) in ranked_indexes.into_iter().take(BATCH_COMMANDS_MAX) {
        selection[index] = batch_bytes < BATCH_BYTES_MAX;
        batch_bytes += commands[index].content_bytes;
    }
    selection
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        domain::{Principal, Role, Scope},
        rules::{Action, Command},
    };

    /// `request_id` is the principal's name, a dash and a number.
    fn push_command(
        queue: &Queue,
        request_id: &str,
        content_bytes: usize,
    ) -> oneshot::Receiver<ExecutionResult> {
        let name = request_id.split_once('-').unwrap().0.to_owned();
        let principal =
            Principal { id: name.clone().into(), name, role: Role::Merchant, scope: Scope::All };
        let command = Command {
            principal: principal.into(),
            request_id: request_id.to_owned(),
            draft_id: None,
            action: Action::Revoke { generation: None },
        };
        let submission = Arc::new(Submission { command, idempotency_key: None });
        let (responder, response) = oneshot::channel();
        queue.push_command(PendingCommand { submission, content_bytes, responder });
        response
    }

    #[test]
    fn commands_of_timed_out_requests_do_not_accumulate() {
        let queue = Queue::new(Gauge::default());
        (0..10).for_each(|_| drop(push_command(&queue, "a-1", 0)));

        let _responses = [push_command(&queue, "a-2", 0), push_command(&queue, "a-3", 0)];

        assert_eq!(queue.depth.get(), 2);
    }

    #[test]
    fn task_queue_is_bounded() {
        let queue = Queue::new(Gauge::default());
        let push_task = || queue.push_task(Box::new(|_| {}));

        assert!((0..TASKS_MAX).all(|_| push_task()));
        assert!(!push_task());
        queue.take();
        assert!(push_task());
    }

    #[test]
    fn principals_are_served_round_robin_in_arrival_order() {
        let queue = Queue::new(Gauge::default());
        let request_ids = ["busy-1", "busy-2", "busy-3", "busy-4", "busy-5", "idle-1", "other-1"];
        let _responses = request_ids.map(|id| push_command(&queue, id, BATCH_BYTES_MAX / 4));
        let take_batch = || {
            let batch = queue.take().unwrap().1.into_iter();
            batch.map(|pending| pending.submission.command.request_id.clone()).collect::<Vec<_>>()
        };

        assert_eq!(take_batch(), ["busy-1", "busy-2", "idle-1", "other-1"]);
        assert_eq!(take_batch(), ["busy-3", "busy-4", "busy-5"]);
        assert_eq!(queue.depth.get(), 0);
    }
}
