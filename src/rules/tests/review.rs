use super::*;
use crate::domain::Decision::{self, *};

const NOT_OPEN: &str = "error: draft_not_open";
const DELETED: &str = "error: draft_deleted";

fn build_decision(decision: Decision, if_match: IfMatch) -> Action {
    Action::Decide { decision, comment: Some("comment".to_owned()), if_match }
}

#[test]
fn decision_plans() {
    let undecided = [
        "approved g0 r1 approved +close +draft.approved",
        "declined g0 r1 declined +close",
        "open g0 r1 returned",
        NOT_OPEN,
    ];
    for (status, expected) in [
        (Status::Open, undecided),
        (Status::Submitted, undecided),
        (
            Status::Approved,
            [NOT_OPEN, NOT_OPEN, NOT_OPEN, "cancelled g0 r1 cancelled +close +draft.cancelled"],
        ),
        (Status::Declined, [NOT_OPEN; 4]),
        (Status::Cancelled, [NOT_OPEN; 4]),
        (Status::Deleted, [DELETED; 4]),
    ] {
        let state = State::with_status(status);
        let describe =
            |decision| state.describe_plan(build_decision(decision, state.current_etag()));
        assert_eq!([Approve, Decline, Return, Cancel].map(describe), expected, "{status}");
    }
}

#[test]
fn approval_needs_a_line_and_the_current_etag() {
    let empty = State::with_skus(&[]);
    for (state, if_match, expected) in [
        (&State::open(), IfMatch::default(), "error: revision_required"),
        (&State::open(), empty.current_etag(), "error: revision_mismatch"),
        (&empty, empty.current_etag(), "error: invalid_request"),
    ] {
        assert_eq!(state.describe_plan(build_decision(Approve, if_match)), expected);
    }
}

#[test]
fn decision_ends_the_grant_and_only_a_return_leaves_feedback() {
    for (decision, feedback) in [(Approve, None), (Decline, None), (Return, Some("comment"))] {
        let state = State::leased();
        let draft = state.clone().apply(build_decision(decision, state.current_etag())).draft;
        assert_eq!((draft.grant, draft.feedback.as_deref()), (None, feedback));
        assert_eq!(draft.high_water_generation, Generation::FIRST);
    }
}

#[test]
fn edit_and_delete_plans() {
    for (status, skus, expected_edit, expected_delete) in [
        (Status::Open, &["A"][..], "submitted g0 r2 edited", "deleted g0 r1 deleted +close"),
        (
            Status::Submitted,
            &["B"],
            "submitted g0 r2 edited +index",
            "deleted g0 r1 deleted +close",
        ),
        (Status::Submitted, &[], "error: invalid_request", "deleted g0 r1 deleted +close"),
        (Status::Declined, &["A"], NOT_OPEN, "deleted g0 r1 deleted +close"),
        (Status::Approved, &["A"], NOT_OPEN, NOT_OPEN),
        (Status::Cancelled, &["A"], NOT_OPEN, NOT_OPEN),
        (Status::Deleted, &["A"], DELETED, DELETED),
    ] {
        let state = State::with_status(status);
        let edit = Action::Edit { content: build_content(skus), if_match: state.current_etag() };
        assert_eq!(state.describe_plan(edit), expected_edit);
        assert_eq!(
            state.describe_plan(Action::Delete { if_match: state.current_etag() }),
            expected_delete
        );
    }
}

#[test]
fn revoke_plans() {
    for (state, generation, expected) in [
        (State::leased(), None, "open g1 r1 revoked"),
        (State::leased(), Some(1), "open g1 r1 revoked"),
        (State::leased().acquire("agent-b"), Some(1), "no change"),
        (State::leased().start_epoch(100), None, "no change"),
        (State::open(), None, "no change"),
        (State::with_status(Status::Deleted), None, DELETED),
    ] {
        assert_eq!(
            state.describe_plan(Action::Revoke { generation: generation.map(Generation::from) }),
            expected
        );
    }
}
