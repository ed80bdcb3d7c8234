//! The demo's inbox and sign-in link.

use std::{
    collections::BTreeSet,
    io::{BufRead, BufReader},
    process::Stdio,
    sync::{Arc, RwLock},
};

use draftfence::domain::flags::FlagCode;
use strum::VariantArray;

use super::{PageSession, assert_contains_all, chromium::ChildGuard, get_cookie, get_input_value};
use crate::support::{Client, TestStore, get_string};

#[test]
fn demo_links_to_an_inbox_with_every_flag() {
    let store = TestStore::sqlite();
    let mut command = store.build_bare_command(&["demo"]);
    command.env("TMPDIR", store.path("")).stdout(Stdio::piped());
    let mut demo = ChildGuard(command.spawn().unwrap());
    let mut key = String::new();
    let lines = BufReader::new(demo.0.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
    let mut lines = lines.inspect(|line| {
        if let ["merchant", secret] = line.split_whitespace().collect::<Vec<_>>()[..] {
            secret.clone_into(&mut key);
        }
    });
    let link = lines.find(|line| line.contains("/sign-in/")).expect("a link");
    let (url, secret) = link.trim().split_once("/sign-in/").unwrap();
    let create_client = |key: &str| Client::new(Arc::new(RwLock::new(url.to_owned())), key);

    let drafts = create_client(&key).get("/v1/drafts").items();
    let flags = drafts.iter().flat_map(|draft| draft["flags"].as_array().unwrap());
    let every_flag: BTreeSet<_> = FlagCode::VARIANTS.iter().map(ToString::to_string).collect();
    assert_eq!(flags.map(get_string).collect::<BTreeSet<_>>(), every_flag);

    let page = create_client("").get(&format!("/sign-in/{secret}"));
    let cookie = get_cookie(&page);
    let token = get_input_value(&page, "token");
    let session = PageSession { client: create_client(""), cookie, token };
    let response = session.post("/sign-in", &[("link", secret)]);
    assert_contains_all(
        &session.with_session_cookie(&response).read_page("/"),
        &["Pennine Bearings", "Needs a look"],
    );
}
