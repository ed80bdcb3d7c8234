//! The thread that empties one queue.

use std::panic::{self, AssertUnwindSafe};

use super::{
    ExecutionResult, batch,
    queue::{PendingCommand, Queue},
};
use crate::{
    domain::Error,
    metrics::Metrics,
    store::{Store, StoreError},
};

pub fn run(queue: &Queue, store: &Store, metrics: &Metrics) {
    while let Some((task, commands)) = queue.take() {
        if !commands.is_empty() {
            metrics.batch_size.observe(commands.len() as f64);
        }
        // After a panic, these requests get a 503, and the thread continues with the next.
        drop(panic::catch_unwind(AssertUnwindSafe(|| {
            commit_batch(store, commands);
            if let Some(task) = task {
                task(store);
            }
        })));
    }
}

fn commit_batch(store: &Store, mut commands: Vec<PendingCommand>) {
    // A client that has received `unavailable` may already have sent a newer request.
    commands.retain(|pending| !pending.responder.is_closed());
    if commands.is_empty() {
        return;
    }
    let submissions: Vec<_> = commands.iter().map(|pending| &*pending.submission).collect();
    match store.write(|transaction| batch::run(transaction, &submissions)) {
        Ok(results) => {
            commands.into_iter().zip(results).for_each(|(pending, result)| pending.respond(result));
        }
        // One command may be the cause, so each is retried in its own transaction.
        Err(StoreError::Statement(_) | StoreError::Aborted(_)) if commands.len() > 1 => {
            commands.into_iter().for_each(|pending| commit_batch(store, vec![pending]));
        }
        Err(cause) => {
            let error = Error::from(cause);
            for pending in commands {
                pending.respond(ExecutionResult::Completed(Err(error.clone())));
            }
        }
    }
}
