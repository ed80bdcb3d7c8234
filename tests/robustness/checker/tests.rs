//! The checker accepts a valid history, and detects a violation of each guarantee.

use std::{collections::BTreeSet, sync::Arc};

use super::check_history;
use crate::{
    faults::FaultKind,
    history::{
        Action, DeliveryMode, Fault, Grant, History, ObservedState, Outcome, Request, StoredDraft,
        StoredRevision, Verb,
    },
};

const ACQUIRE_B: usize = 3;
const SAVE_B: usize = 4;
const STALE_SAVE: usize = 5;

fn build_save(holder: &str, generation: i64) -> Action {
    let grant = Arc::new(Grant {
        generation,
        holder: holder.to_owned(),
        is_reuse: false,
        requested_at: 0,
        received_at: 1,
    });
    Action::Fenced { verb: Verb::Save, grant, if_revision: None }
}

fn build_accepted(revision: i64, high_water_generation: i64, total: i64) -> Outcome {
    Outcome::Accepted(ObservedState { revision, high_water_generation, total, is_replay: false })
}

fn build_revision(revision: i64, holder: &str, generation: i64, total: i64) -> StoredRevision {
    StoredRevision { revision, owner: Some((generation, holder.to_owned())), total }
}

/// B takes over from A, whose next save is rejected. Request `n` runs from `10 n` to `10 n + 5`.
fn build_valid_history() -> History {
    let acquire = |holder: &str| Action::Acquire { holder: holder.to_owned() };
    let steps = [
        (Action::Create, build_accepted(1, 0, 0), Some("created")),
        (acquire("a"), build_accepted(1, 41, 0), Some("granted")),
        (build_save("a", 41), build_accepted(2, 41, 2), None),
        (acquire("b"), build_accepted(2, 42, 2), Some("takeover")),
        (build_save("b", 42), build_accepted(3, 42, 4), None),
        (build_save("a", 41), Outcome::Rejected("stale_token".to_owned()), Some("stale_token")),
        (Action::Approve, build_accepted(3, 42, 4), Some("approved")),
    ];
    let mut history = History::default();
    for (number, (action, outcome, row)) in (0_u8..).zip(steps) {
        let operation = number.into();
        let sent_at = u128::from(number) * 10;
        let draft = "d".into();
        let delivery = DeliveryMode::Normal;
        history.requests.push(Request {
            operation,
            request_id: operation,
            draft,
            action,
            delivery,
            sent_at,
            ended_at: sent_at + 5,
            outcome,
        });
        history.stored.audit_rows.extend(row.map(|row| (operation, row.to_owned())));
    }
    let revisions = vec![build_revision(2, "a", 41, 2), build_revision(3, "b", 42, 4)];
    history
        .stored
        .drafts
        .insert("d".to_owned(), StoredDraft { status: "approved".to_owned(), revisions });
    history
}

fn get_revisions_mut(history: &mut History) -> &mut Vec<StoredRevision> {
    &mut history.stored.drafts.get_mut("d").unwrap().revisions
}

fn find_violated_guarantees(change: impl FnOnce(&mut History)) -> Vec<u8> {
    let mut history = build_valid_history();
    change(&mut history);
    let guarantees: BTreeSet<_> =
        check_history(&history).0.iter().map(|violation| violation.guarantee).collect();
    guarantees.into_iter().collect()
}

fn build_restore(copied_at: u128, started_at: u128) -> Fault {
    Fault {
        kind: FaultKind::Restore,
        started_at,
        ended_at: started_at + 1,
        ends_epoch: true,
        copied_at: Some(copied_at),
    }
}

#[test]
fn valid_history_passes() {
    assert!(find_violated_guarantees(|_| {}).is_empty());
}

#[test]
fn detects_stale_write_even_without_response() {
    for (outcome, guarantees) in [(build_accepted(4, 41, 5), &[1, 2][..]), (Outcome::Unknown, &[1])]
    {
        let violated = find_violated_guarantees(|history| {
            history.requests.pop();
            history.requests[STALE_SAVE].outcome = outcome;
            get_revisions_mut(history).push(build_revision(4, "a", 41, 5));
        });
        assert_eq!(violated, guarantees);
    }
}

#[test]
fn detects_rejection_without_successor() {
    let remove_successor = |history: &mut History| {
        history.requests.pop();
        history.requests.drain(ACQUIRE_B..=SAVE_B);
        get_revisions_mut(history).pop();
    };
    assert_eq!(find_violated_guarantees(remove_successor), [3]);
}

#[test]
fn detects_accepted_forged_token() {
    let accept_forged_token = |history: &mut History| {
        history.requests[STALE_SAVE].action = Action::Forged;
        history.requests[STALE_SAVE].outcome = build_accepted(3, 42, 4);
    };
    assert_eq!(find_violated_guarantees(accept_forged_token), [4]);
}

#[test]
fn detects_generation_with_two_owners() {
    let change_holder = |history: &mut History| {
        history.requests[ACQUIRE_B].action = Action::Acquire { holder: "c".into() }
    };
    assert_eq!(find_violated_guarantees(change_holder), [5]);
}

#[test]
fn detects_token_accepted_after_its_epoch() {
    assert_eq!(find_violated_guarantees(|history| history.faults.push(build_restore(36, 37))), [5]);
}

#[test]
fn detects_missing_audit_row() {
    for request_id in [0, 1, 3, 5, 6] {
        assert_eq!(
            find_violated_guarantees(|history| drop(history.stored.audit_rows.remove(&request_id))),
            [6]
        );
    }
}

#[test]
fn lost_write_is_allowed_only_if_backup_precedes_it() {
    let check_loss_with_backup_at = |copied_at| {
        find_violated_guarantees(|history| {
            history.requests.truncate(STALE_SAVE);
            get_revisions_mut(history).pop();
            history.faults.push(build_restore(copied_at, 100));
        })
    };
    assert!(check_loss_with_backup_at(38).is_empty());
    assert_eq!(check_loss_with_backup_at(48), [6]);
}

#[test]
fn detects_duplicate_save() {
    let store_twice = |history: &mut History| {
        history.requests.pop();
        get_revisions_mut(history).push(build_revision(4, "b", 42, 4));
    };
    assert_eq!(find_violated_guarantees(store_twice), [7]);
}

#[test]
fn detects_change_after_approval() {
    let add_late_save = |history: &mut History| {
        let action = build_save("b", 42);
        let outcome = Outcome::Unknown;
        let late = Request { operation: 9, action, outcome, ..history.requests[SAVE_B].clone() };
        history.requests.push(late);
        get_revisions_mut(history).push(build_revision(4, "b", 42, 9));
    };
    assert_eq!(find_violated_guarantees(add_late_save), [8]);
}
