//! Runs every write. A committer thread takes the queued commands, with no timer, runs them as one
//! transaction (group commit), and responds once that is durable.
//!
//! - `queue` holds the pending commands, and is fair between principals.
//! - `committer` is the thread, and handles a batch that fails.
//! - `batch` locks the drafts, plans each command and puts it through the fence.
//! - `idempotency` replays retried requests, for commands and for all other writes.
//! - `effects` and `rejections` write what accepted and rejected plans require.

mod batch;
mod committer;
mod effects;
pub mod idempotency;
mod queue;
mod rejections;

use std::{
    sync::Arc,
    thread::{self, JoinHandle},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::oneshot,
    time::{Instant, sleep, timeout_at},
};

pub use self::{batch::CLOSED_LINES_MAX, effects::enqueue_messages};
use self::{
    idempotency::IdempotencyKey,
    queue::{PendingCommand, Queue},
};
use crate::{
    domain::{Error, Result},
    metrics::Metrics,
    rules::{Command, Outcome},
    store::{self, DATABASE_TIMEOUT, Store, StoreResult, TIMEOUT_CAUSE, WriteTask},
};

/// Larger content goes to the last partition, so that it delays no ordinary command.
const LARGE_CONTENT_BYTES: usize = 128 << 10;
const RETRY_DELAY_MAX: Duration = Duration::from_millis(16);

pub struct Submission {
    pub command: Command,
    pub idempotency_key: Option<IdempotencyKey>,
}

pub struct CommandResult {
    pub outcome: Outcome,
    pub is_replay: bool,
    /// The content of an [`Outcome::Draft`], unless it is too large to load within the batch.
    pub content_json: Option<String>,
}

enum ExecutionResult {
    Completed(Result<CommandResult>),
    /// Nothing was done: another transaction holds the draft or the idempotency key, or the batch
    /// is full.
    Retry,
}

pub struct Executor {
    /// One queue for each of the store's writers. The last also runs tasks.
    partitions: Vec<Arc<Queue>>,
    committers: Mutex<Vec<JoinHandle<()>>>,
}

impl Executor {
    pub fn start(store: &Arc<Store>, metrics: &Arc<Metrics>) -> std::io::Result<Self> {
        let (mut partitions, mut committers) = (Vec::new(), Vec::new());
        for _ in 0..store.writer_count() {
            let queue =
                partitions.push_mut(Arc::new(Queue::new(metrics.queue_depth.clone()))).clone();
            let (store, metrics) = (store.clone(), metrics.clone());
            let thread = thread::Builder::new().name("committer".to_owned());
            committers.push(thread.spawn(move || committer::run(&queue, &store, &metrics))?);
        }
        Ok(Self { partitions, committers: Mutex::new(committers) })
    }

    /// The only way to run a command. Returns once the change, or its rejection, is durable.
    pub async fn execute(&self, submission: Submission) -> Result<CommandResult> {
        let content_bytes =
            submission.command.action.content().map_or(0, |content| content.json.len());
        let submission = Arc::new(submission);
        let deadline = Instant::now() + DATABASE_TIMEOUT;
        let mut retry_delay = Duration::from_millis(1);
        loop {
            let (responder, response) = oneshot::channel();
            let pending =
                PendingCommand { submission: submission.clone(), content_bytes, responder };
            self.select_partition(&pending).push_command(pending);
            if let ExecutionResult::Completed(result) = receive_before(deadline, response).await? {
                return result;
            }
            if Instant::now() + retry_delay * 4 >= deadline {
                return Err(Error::unavailable(
                    "Other transactions kept the draft or the store locked",
                ));
            }
            sleep(retry_delay).await;
            retry_delay = RETRY_DELAY_MAX.min(retry_delay * 2);
        }
    }

    /// Runs `task` in a transaction of its own. It is for writes that change no draft.
    pub async fn write<T: Send + 'static>(&self, task: impl WriteTask<T>) -> Result<T> {
        self.run_task(async { Ok(()) }, |store| store.write(task)).await
    }

    /// Runs `task` on a committer thread, and holds `permit` while it is queued or running. The
    /// wait for `permit` counts toward `DATABASE_TIMEOUT`.
    pub async fn run_task<T: Send + 'static>(
        &self,
        permit: impl Future<Output = Result<impl Send + 'static>>,
        task: impl FnOnce(&Store) -> StoreResult<T> + Send + 'static,
    ) -> Result<T> {
        let deadline = Instant::now() + DATABASE_TIMEOUT;
        let permit = store::with_timeout(permit).await?;
        let (responder, response) = oneshot::channel();
        let is_queued = self.last_partition().push_task(Box::new(move |store| {
            let _permit = permit;
            if !responder.is_closed() {
                drop(responder.send(task(store)));
            }
        }));
        if !is_queued {
            return Err(Error::unavailable("The write queue is full"));
        }
        Ok(receive_before(deadline, response).await??)
    }

    /// Returns when everything that was queued has been committed.
    pub fn stop(&self) {
        self.partitions.iter().for_each(|queue| queue.close());
        for committer in self.committers.lock().drain(..) {
            drop(committer.join());
        }
    }

    /// A draft's commands go to one partition, so that committers seldom find a row locked.
    fn select_partition(&self, pending: &PendingCommand) -> &Queue {
        if pending.content_bytes > LARGE_CONTENT_BYTES {
            return self.last_partition();
        }
        let draft_id = pending.submission.command.draft_id.as_ref().map_or("", |id| id.as_str());
        let hash: usize = draft_id.bytes().map(usize::from).sum();
        let ordinary_count = (self.partitions.len() - 1).max(1);
        &self.partitions[hash % ordinary_count]
    }

    fn last_partition(&self) -> &Queue {
        &self.partitions[self.partitions.len() - 1]
    }
}

async fn receive_before<T>(deadline: Instant, response: oneshot::Receiver<T>) -> Result<T> {
    match timeout_at(deadline, response).await {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(_)) | Err(_) => Err(Error::outcome_unknown(TIMEOUT_CAUSE)),
    }
}
