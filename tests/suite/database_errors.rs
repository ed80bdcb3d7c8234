//! Transient database errors return 503, permanent ones 500, and unusual configurations neither.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    thread,
};

use serde_json::json;

use crate::support::{App, TestStore, build_order, cluster::Cluster};

#[test]
fn constraint_violation_or_sql_error_is_a_logged_500() {
    let app = App::start();
    let draft = app.create_draft();
    let mut sql = app.store.connect_sql();
    let grant = app.agent_a.acquire_lease(&draft);

    sql.execute("CREATE UNIQUE INDEX one_revision ON draft_revisions (draft_id)").unwrap();
    let response = app.agent_a.save_draft(&grant, build_order(2));
    response.expect_error(500, "internal");
    assert_eq!(response.header("retry-after"), None);
    assert!(app.server.read_log().to_lowercase().contains("unique constraint"));
    app.agent_a.post("/v1/drafts", json!({"content": build_order(1)})).expect_status(201);

    sql.execute("ALTER TABLE delivery_attempts RENAME TO renamed_attempts").unwrap();
    app.admin.get(&draft.build_path("deliveries")).expect_error(500, "internal");
    assert!(app.server.read_log().contains("delivery_attempts"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn publication_of_all_tables_does_not_block_writes() {
    let cluster = Cluster::start();
    let mut sql = cluster.connect_sql();
    sql.execute("SET client_min_messages = error; CREATE PUBLICATION everything FOR ALL TABLES")
        .unwrap();

    let app = App::start_with(cluster.create_store());

    app.admin.get("/readyz").expect_status(200);
    app.merchant.decide_draft(&app.create_draft(), "approve").expect_status(200);
    app.store.run_command(&["epoch", "new"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn failed_pooler_probe_is_a_connection_error() {
    let cluster = Cluster::start();
    let proxy_port = start_probe_dropping_proxy(cluster.port);
    let url = format!("postgres://postgres@127.0.0.1:{proxy_port}/postgres?sslmode=disable");

    let error = TestStore::from_database(&url).run_failing_command(&["migrate"]);

    assert!(error.contains("the probe for a connection pooler failed"), "{error}");
}

/// Forwards connections to `server_port`, but closes each one that sends the probe's query.
fn start_probe_dropping_proxy(server_port: u16) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy_port = listener.local_addr().unwrap().port();
    let forward = move |mut client: TcpStream| -> io::Result<()> {
        let mut server = TcpStream::connect(("127.0.0.1", server_port))?;
        let mut from_server = server.try_clone()?;
        let mut to_client = client.try_clone()?;
        thread::spawn(move || io::copy(&mut from_server, &mut to_client));
        let mut buffer = [0; 8192];
        loop {
            let length = client.read(&mut buffer)?;
            if length == 0 || String::from_utf8_lossy(&buffer[..length]).contains("pg_backend_pid")
            {
                return client.shutdown(Shutdown::Both).and(server.shutdown(Shutdown::Both));
            }
            server.write_all(&buffer[..length])?;
        }
    };
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            thread::spawn(move || forward(client));
        }
    });
    proxy_port
}
