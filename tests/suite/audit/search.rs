//! Searches that use indexes and block summaries return the same events as a full scan.

use std::collections::BTreeMap;

use draftfence::domain::{EventFilter, EventKind};

use super::{format_minute, get_ids, insert_synthetic_events, read_feed};
use crate::support::{App, SqlConnection, get_string, wait_until};

fn start_with_summarised_events() -> (App, SqlConnection) {
    let app = App::start();
    insert_synthetic_events(&app, 5000, "");
    let mut sql = app.store.connect_sql();
    wait_until("four blocks are summarised", || {
        (sql.count_rows("audit_blocks") == 4).then_some(())
    });
    (app, sql)
}

#[test]
fn every_filter_combination_matches_a_full_scan() {
    let (app, mut sql) = start_with_summarised_events();
    let filters = [
        ("draft_id", "d4"),
        ("merchant", "acme"),
        ("kind", "rejection"),
        ("reason", "stale_token"),
        ("holder", "h2"),
    ];
    // Across a block boundary, around each outlier timestamp, and into the unsummarised events.
    let time_ranges = [(1015, 1040), (8000, 9500), (-3000, 20), (4080, 4400), (2000, 2300)];
    for combination in 0..1_usize << filters.len() {
        let selected_filters =
            || filters.iter().zip(0..).filter(|(_, bit)| combination >> bit & 1 == 1);
        let query: String =
            selected_filters().map(|((name, value), _)| format!("&{name}={value}")).collect();
        let predicates: String = selected_filters()
            .map(|((name, value), _)| format!(" AND {name} = '{value}'"))
            .collect();
        let mut assert_matches_scan = |query: String, predicates: String| {
            let scan = sql.query_rows(&format!(
                "SELECT id FROM audit_events WHERE true{predicates} ORDER BY id"
            ));
            let found = read_feed(&app.analyst, &format!("limit=250{query}"), &mut None);
            assert_eq!(get_ids(&found), get_ids(&scan), "{query}");
        };
        for (since, until) in
            time_ranges.map(|(since, until)| (format_minute(since), format_minute(until)))
        {
            assert_matches_scan(
                format!("{query}&since={since}&until={until}"),
                format!("{predicates} AND occurred_at >= '{since}' AND occurred_at < '{until}'"),
            );
        }
        assert_matches_scan(query, predicates);
    }
}

#[test]
fn daily_counts_and_latest_events_match_a_full_scan() {
    let (app, mut sql) = start_with_summarised_events();
    let conflicts = app.analyst.get("/v1/audit?format=ndjson").text();
    let conflicts: Vec<serde_json::Value> =
        conflicts.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let service = app.store.open_for_reading();
    let context = service.create_operator_context();
    let runtime = actix_web::rt::System::new();
    let no_filter = EventFilter::default;
    let to_filter_value = |name: &str| Some(name.to_owned());
    let parse_minute = |number| format_minute(number).parse().ok();
    let days_2_and_3 = format!(
        "occurred_at >= '{}' AND occurred_at < '{}'",
        format_minute(1440),
        format_minute(4320)
    );

    for (filter, predicate) in [
        (no_filter(), "true"),
        (EventFilter { merchant: to_filter_value("acme"), ..no_filter() }, "merchant = 'acme'"),
        (EventFilter { holder: to_filter_value("h2"), ..no_filter() }, "holder = 'h2'"),
        (
            EventFilter { reason: to_filter_value("grant_ended"), ..no_filter() },
            "reason = 'grant_ended'",
        ),
        (EventFilter { kind: Some(EventKind::Granted), ..no_filter() }, "false"),
        (
            EventFilter { since: parse_minute(1440), until: parse_minute(4320), ..no_filter() },
            &days_2_and_3,
        ),
    ] {
        let scan = get_ids(&sql.query_rows(&format!(
            "SELECT id FROM audit_events WHERE kind IN ('takeover', 'rejection') AND {predicate} ORDER BY id DESC"
        )));
        let mut expected = BTreeMap::<String, [i64; 2]>::new();
        for event in scan.iter().map(|id| &conflicts[usize::try_from(id - 1).unwrap()]) {
            let day =
                expected.entry(get_string(&event["occurred_at"])[..10].to_owned()).or_default();
            day[usize::from(event["kind"] == "rejection")] += 1;
        }
        let days =
            runtime.block_on(service.count_conflicts_per_day(&context, filter.clone())).unwrap();
        let days = days.iter().map(|day| (day.day.to_string(), [day.takeovers, day.rejections]));
        assert_eq!(days.collect::<Vec<_>>(), Vec::from_iter(expected), "{predicate}");

        let filter = EventFilter { only_conflicts: true, ..filter };
        let latest = runtime
            .block_on(service.list_latest_events(&context, filter, Some(4200.into()), 300))
            .unwrap();
        let expected: Vec<_> = scan.into_iter().filter(|id| *id < 4200).take(300).collect();
        assert_eq!(
            latest.iter().map(|event| event.id.get()).collect::<Vec<_>>(),
            expected,
            "{predicate}"
        );
    }
}
