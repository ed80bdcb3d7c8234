use super::*;
use crate::{
    domain::{Code, WindowCounter},
    tokens::{Authorities, TokenError},
};

/// A request with the token of the grant in [`State::leased`].
fn build_request(action: FencedAction, if_match: IfMatch) -> Action {
    let (authorities, State { draft, epoch, .. }) = (Authorities::new(Vec::new()), State::leased());
    authorities.add_signing_key(epoch.id, "a secret that is long enough for HS256").unwrap();
    let grant = authorities.verify(Some(&authorities.sign(&draft).unwrap()));
    Action::Fenced(FencedRequest { grant, if_match, action })
}

fn revoke(state: State) -> State {
    state.apply(Action::Revoke { generation: None })
}

#[test]
fn fenced_plans() {
    use FencedAction::*;
    let mut other_draft = State::leased();
    other_draft.draft.id = "other".to_owned().into();
    let mut other_authority = State::leased();
    other_authority.draft.authority = "etcd".to_owned();
    for (state, action, expected) in [
        (State::leased(), Save(build_content(&["A"])), "open g1 r2"),
        (State::leased(), Save(build_content(&["A", "B"])), "open g1 r2 +index"),
        (State::leased().expire_lease(), Save(build_content(&["A"])), "open g1 r2"),
        (State::leased(), Renew { seconds: None }, "open g1 r1"),
        (State::leased(), Release, "open g1 r1 released"),
        (revoke(State::leased()), Release, "no change"),
        (State::leased(), Submit, "submitted g1 r1 submitted"),
        (State::with_skus(&[]).acquire("agent-a"), Submit, "error: invalid_request"),
        (State::leased(), Delete, "deleted g1 r1 deleted +close"),
        (other_draft, Submit, "rejected: invalid_token"),
        (other_authority, Submit, "rejected: invalid_token"),
    ] {
        assert_eq!(state.describe_plan(build_request(action, IfMatch::default())), expected);
    }
}

#[test]
fn request_without_a_verified_token_is_rejected() {
    for (error, expected) in [
        (TokenError::Missing, "rejected: token_required"),
        (TokenError::BadSignature, "rejected: invalid_token"),
    ] {
        let request = FencedRequest {
            grant: Err(error),
            if_match: IfMatch::default(),
            action: FencedAction::Submit,
        };
        assert_eq!(State::leased().describe_plan(Action::Fenced(request)), expected);
    }
}

#[test]
fn rejection_has_the_first_code_that_applies() {
    let set_status = |mut state: State, status| {
        state.draft.status = status;
        state
    };
    let superseded = || State::leased().acquire("agent-b");
    for (state, if_match, expected) in [
        (State::leased(), "*", None),
        (State::leased(), "1-0", Some(Code::RevisionMismatch)),
        (State::open().acquire("agent-b"), "1-0", Some(Code::GenerationReused)),
        (revoke(State::leased()), "1-0", Some(Code::GrantEnded)),
        (set_status(revoke(State::leased()), Status::Approved), "*", Some(Code::DraftNotOpen)),
        (set_status(superseded(), Status::Approved), "*", Some(Code::StaleToken)),
        (superseded().start_epoch(100), "*", Some(Code::EpochEnded)),
        (set_status(superseded().start_epoch(100), Status::Deleted), "*", Some(Code::DraftDeleted)),
    ] {
        let command = build_command(build_request(FencedAction::Submit, IfMatch::parse(if_match)));
        let rejection = explain_rejection(&command, &state.context());
        assert_eq!(rejection.map(|rejection| rejection.error.code), expected);
    }
}

#[test]
fn rejections_are_rate_limited_after_100_in_an_hour() {
    let mut counter = WindowCounter::default();
    let mut count = |seconds| count_rejection(&mut counter, Code::StaleToken, get_time(seconds));
    assert!((0..100).all(|_| count(1).is_ok()));

    let error = count(3600).unwrap_err();

    assert_eq!(
        (error.code, error.details.rejected_as),
        (Code::RateLimited, Some(Code::StaleToken))
    );
    assert_eq!(error.details.retry_after_seconds, Some(1));
    assert!(count(3601).is_ok());
}
