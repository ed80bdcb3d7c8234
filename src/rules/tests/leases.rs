use super::*;

#[test]
fn create_plans() {
    for (skus, is_from_reviewer, has_lease, authority, expected) in [
        (&["A"][..], false, false, "builtin", "open g0 r1 created +index"),
        (&["A"], false, true, "builtin", "open g1 r1 created granted +index"),
        (&["A"], true, false, "builtin", "submitted g0 r1 created +index"),
        (&[], true, false, "builtin", "open g0 r1 created +index"),
        (&["A"], false, false, "etcd", "open g0 r1 created +index"),
        (&["A"], false, true, "etcd", "error: outside_authority"),
    ] {
        let new_draft = NewDraft {
            is_from_reviewer,
            lease: has_lease.then(|| build_terms("agent-a")),
            authority: authority.to_owned(),
            ..build_new_draft(skus)
        };
        assert_eq!(
            State::before_create(&new_draft).describe_plan(Action::Create(new_draft)),
            expected
        );
    }
}

#[test]
fn acquire_plans() {
    let mut exhausted = State::open();
    exhausted.draft.high_water_generation = Generation::MAX;
    for (state, supersedes, expected) in [
        (State::open(), None, "open g1 r1 granted"),
        (State::open(), Some(0), "open g1 r1 granted"),
        (State::leased(), None, "error: lease_held"),
        (State::leased(), Some(1), "open g2 r1 takeover(forced)"),
        (State::leased(), Some(0), "rejected: stale_token"),
        (State::leased().expire_lease(), None, "open g2 r1 takeover(expired)"),
        (State::leased().start_epoch(100), None, "open g101 r1 takeover(new_epoch)"),
        (State::with_status(Status::Submitted), None, "error: draft_not_open"),
        (State::with_status(Status::Deleted), None, "error: draft_deleted"),
        (exhausted, None, "error: draft_not_open"),
    ] {
        let action = Action::Acquire {
            terms: build_terms("agent-b"),
            supersedes: supersedes.map(Generation::from),
        };
        assert_eq!(state.describe_plan(action), expected);
    }
}

#[test]
fn draft_leaves_the_work_queue_with_its_fifth_consecutive_expiry() {
    let mut state = State::open();
    for (is_claimable, is_stuck) in
        [(true, false), (true, false), (true, false), (true, false), (false, true)]
    {
        state = state.acquire("agent-a").expire_lease();
        assert_eq!(
            (state.draft.claimable_at.is_some(), state.draft.is_stuck(state.now)),
            (is_claimable, is_stuck)
        );
    }
}

#[test]
fn acquire_is_replayed_only_while_its_grant_is_current() {
    let stored = Outcome::Draft(Box::new(State::leased().draft));
    let command =
        build_command(Action::Acquire { terms: build_terms("agent-a"), supersedes: None });
    for (current, is_replayed) in [
        (State::leased(), true),
        (State::leased().expire_lease(), true),
        (State::leased().acquire("agent-b"), false),
        (State::leased().apply(Action::Revoke { generation: None }), false),
        (State::leased().start_epoch(100), false),
    ] {
        assert_eq!(check_replay(&command, &stored, Some(&current.draft)).is_ok(), is_replayed);
    }
}
