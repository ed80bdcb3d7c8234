//! Tests the guarantees under faults. Servers receive `traffic` while `faults` are injected. The
//! `history` records every request and response, and the `checker` validates it against the
//! guarantees and the store.
//!
//! The seed determines the faults, their order and each client's random choices, but not their
//! interleaving.

#![allow(clippy::expect_used, clippy::unwrap_used, reason = "a test fails by panicking")]

mod checker;
mod faults;
mod history;
#[path = "../suite/support/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the suite uses the rest")]
mod support;
mod traffic;

use std::{
    env, fs,
    sync::atomic::{AtomicU64, Ordering::SeqCst},
    thread,
    time::Instant,
};

use rand::{SeedableRng, rngs::StdRng, seq::SliceRandom};

use crate::{
    faults::{Database, System},
    history::{Counters, History, StoreSnapshot},
    support::run_in_parallel,
    traffic::Traffic,
};

#[derive(Clone, Copy)]
struct Workload {
    client_count: u64,
    operations_between_faults: u64,
}

/// Injects each kind of fault once into a new store. Panics on a violation.
fn run_round(database: Database, seed: u64, workload: Workload) -> Counters {
    let mut rng = StdRng::seed_from_u64(seed);
    let mut system = System::start(database);
    let traffic = Traffic::new(&system, workload.client_count);
    let mut kinds = database.list_fault_kinds();
    kinds.shuffle(&mut rng);

    let (faults, requests) = thread::scope(|scope| {
        let running = traffic.start(scope, seed);
        let mut faults = Vec::new();
        for kind in kinds {
            traffic.wait_for_responses(workload.operations_between_faults);
            faults.push(system.inject_fault(kind, &traffic, &mut rng));
        }
        traffic.wait_for_responses(workload.operations_between_faults);
        (faults, running.finish())
    });

    let history =
        History { requests, faults, stored: StoreSnapshot::read(&mut system.store.connect_sql()) };
    let (violations, counters) = checker::check_history(&history);
    if let Some(first) = violations.first() {
        let file = format!("{}/{database:?}-{seed}.txt", env!("CARGO_TARGET_TMPDIR"));
        fs::write(&file, format!("{violations:#?}\n{}", history.describe_draft(&first.draft)))
            .unwrap();
        panic!(
            "{database:?}, seed {seed}: {first:?}\nAll {} violations are in {file}",
            violations.len()
        );
    }
    system.store.run_command(&["verify"]);
    counters
}

fn get_seed() -> u64 {
    env::var("ROBUSTNESS_SEED")
        .map_or(41, |seed| seed.parse().expect("ROBUSTNESS_SEED must be an integer"))
}

fn run_short_test(database: Database) {
    let counters = run_round(
        database,
        get_seed(),
        Workload { client_count: 8, operations_between_faults: 400 },
    );
    println!("{counters}");
    counters.assert_coverage();
}

#[test]
#[ignore = "needs prlimit"]
fn guarantees_hold_under_each_fault_on_sqlite() {
    run_short_test(Database::Sqlite);
}

#[test]
#[ignore = "needs PostgreSQL and prlimit"]
fn guarantees_hold_under_each_fault_on_postgres() {
    run_short_test(Database::Postgres);
}

/// A test only in optimised builds, so that `--include-ignored` alone does not run it.
#[cfg_attr(not(debug_assertions), test, ignore = "takes minutes; needs PostgreSQL and prlimit")]
#[cfg_attr(debug_assertions, expect(dead_code, reason = "compiled so that it is linted"))]
fn long_run() {
    let started = Instant::now();
    let databases = [Database::Sqlite, Database::Postgres];
    let workload = Workload { client_count: 64, operations_between_faults: 3500 };
    let operations = AtomicU64::new(0);
    let faults = AtomicU64::new(0);
    let all_counters = run_in_parallel(2, |index| {
        let database = databases[index];
        let mut total = Counters::default();
        let mut seed = get_seed() * 1000;
        while operations.load(SeqCst) < 1_000_000 || faults.load(SeqCst) < 200 {
            seed += 1;
            let counters = run_round(database, seed, workload);
            operations.fetch_add(counters.get("operations"), SeqCst);
            faults.fetch_add(counters.get("faults"), SeqCst);
            total.extend(counters);
            println!(
                "{database:?} passed seed {seed}: {operations:?} operations, {faults:?} faults"
            );
        }
        total
    });
    for (database, counters) in databases.iter().zip(all_counters) {
        println!("\n{database:?}\n{counters}");
        counters.assert_coverage();
    }
    println!("No violation, in {} s.", started.elapsed().as_secs());
}
