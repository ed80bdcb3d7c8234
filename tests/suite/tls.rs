//! TLS for the listener, and to PostgreSQL.

use std::{fs, process::Command, time::Duration};

use reqwest::{Certificate, blocking};

use crate::support::{
    RawHttpConnection, Server, TestStore,
    cluster::{Cluster, capture_stdout},
    wait_until,
};

const TLS_SETTINGS: &str = "tls_certificate_file = 'server.pem'\ntls_key_file = 'server.key'";

/// Writes `{name}.key`, and `{name}.pem` for 127.0.0.1, signed by a new CA in `{name}-ca.pem`.
fn create_certificate(store: &TestStore, name: &str) {
    let issue_certificate = |name: &str, options: String| {
        let arguments = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \
             -subj /CN={name} -keyout {name}.key -out {name}.pem {options}"
        );
        let mut openssl = Command::new("openssl");
        capture_stdout(openssl.args(arguments.split_whitespace()).current_dir(store.path("")));
    };
    issue_certificate(&format!("{name}-ca"), String::new());
    let extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    issue_certificate(name, format!("-CA {name}-ca.pem -CAkey {name}-ca.key {extensions}"));
}

fn create_https_client(store: &TestStore, ca_file: &str) -> blocking::Client {
    let ca_file = Certificate::from_pem(&fs::read(store.path(ca_file)).unwrap()).unwrap();
    let client = blocking::Client::builder().no_proxy().tls_certs_only([ca_file]);
    client.redirect(reqwest::redirect::Policy::none()).build().unwrap()
}

#[test]
#[ignore = "needs openssl"]
fn tls_listener_serves_only_https() {
    let store = TestStore::new().with_settings(TLS_SETTINGS);
    create_certificate(&store, "server");
    create_certificate(&store, "other");
    let server = store.start_server();
    let list_drafts = |client: blocking::Client, url: String| {
        client
            .get(url + "/v1/drafts")
            .bearer_auth(server.initial_admin_key.as_ref().unwrap())
            .send()
    };

    assert!(server.url().starts_with("https://"));
    assert_eq!(
        list_drafts(create_https_client(&store, "server-ca.pem"), server.url()).unwrap().status(),
        200
    );
    assert!(list_drafts(create_https_client(&store, "other-ca.pem"), server.url()).is_err());
    assert!(
        list_drafts(
            create_https_client(&store, "server-ca.pem"),
            format!("http://{}", server.address())
        )
        .is_err()
    );
    let page =
        create_https_client(&store, "server-ca.pem").get(server.url() + "/sign-in").send().unwrap();
    assert!(page.headers()["set-cookie"].to_str().unwrap().contains("; Secure"));
    assert!(store.run_command(&["key", "link", "admin"]).starts_with("https://"));
    assert_eq!(store.run_command(&["health", "--listen", &server.address()]), "Ready.\n");
}

#[test]
#[ignore = "needs openssl"]
fn concurrent_handshakes_are_limited() {
    rlimit::increase_nofile_limit(4096).unwrap();
    let store = TestStore::new().with_settings(TLS_SETTINGS);
    create_certificate(&store, "server");
    let server = store.start_server();
    let probe = |seconds| {
        let request = create_https_client(&store, "server-ca.pem").get(server.url() + "/healthz");
        request.timeout(Duration::from_secs(seconds)).send()
    };
    let begin_handshake = |_| RawHttpConnection::open(&server).send([0x16]);

    let mut stalled: Vec<_> = (0..511).map(begin_handshake).collect();
    assert_eq!(probe(9).unwrap().status(), 200);
    stalled.push(begin_handshake(511));
    wait_until("the next handshake is queued", || {
        probe(1).err().filter(reqwest::Error::is_timeout)
    });
    // Stalled handshakes release their permits after 2 s, well before their 10 s timeout.
    assert_eq!(probe(6).unwrap().status(), 200);
}

#[test]
#[ignore = "needs openssl"]
fn invalid_certificate_fails_before_creating_a_store() {
    let mut store = TestStore::sqlite();
    create_certificate(&store, "server");
    create_certificate(&store, "other");
    for (settings, cause) in [
        ("tls_key_file = 'server.key'".to_owned(), "needs both"),
        (
            TLS_SETTINGS.replace("server.pem", "gone.pem"),
            "cannot read the TLS certificate gone.pem",
        ),
        (TLS_SETTINGS.replace("server.pem", "server.key"), "server.key holds no certificate"),
        (
            TLS_SETTINGS.replace("server.key", "server.pem"),
            "server.pem holds no unencrypted private key",
        ),
        (
            TLS_SETTINGS.replace("server.key", "other.key"),
            "cannot use the private key other.key with server.pem",
        ),
    ] {
        store = store.with_settings(&settings);
        let error = store.run_failing_command(&["serve", "--listen", "127.0.0.1:0"]);
        assert!(error.contains(cause), "{error}");
    }
    assert!(!store.path("store.db").exists());
}

#[test]
#[ignore = "needs openssl and PostgreSQL"]
fn verify_full_checks_the_server_certificate() {
    let cluster = Cluster::start();
    let mut store = TestStore::from_database("");
    create_certificate(&store, "server");
    create_certificate(&store, "other");
    let format_url = |password: &str, host: &str, ca_file: &str| {
        let address = format!("{host}:{}/postgres?hostaddr=127.0.0.1", cluster.port);
        format!(
            "postgres://postgres:{password}@{address}&sslmode=verify-full&sslrootcert={ca_file}"
        )
    };
    let valid_url = format_url("hunter2", "127.0.0.1", "server-ca.pem");
    store.database.clone_from(&valid_url);
    assert!(store.run_failing_command(&["migrate"]).contains("server does not support SSL"));

    cluster.connect_sql().execute("ALTER ROLE postgres PASSWORD 'hunter2'").unwrap();
    cluster.stop();
    cluster.write_file("server.crt", fs::read(store.path("server.pem")).unwrap());
    cluster.write_file("server.key", fs::read(store.path("server.key")).unwrap());
    cluster.write_file("pg_hba.conf", "hostssl all all 127.0.0.1/32 scram-sha-256");
    cluster.append_settings("ssl = on");
    cluster.restart();
    for (url, cause) in [
        (format_url("hunter2", "127.0.0.1", "other-ca.pem"), "certificate verify failed"),
        (format_url("hunter2", "localhost", "server-ca.pem"), "does not match host name"),
        (format_url("hunter22", "127.0.0.1", "server-ca.pem"), "password authentication failed"),
    ] {
        store.database = url;
        let error = store.run_failing_command(&["migrate"]);
        assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
    }

    store.database = valid_url;
    let mut serve = store.build_command(&["serve", "--listen", "127.0.0.1:0"]);
    serve.env("DRAFTFENCE_LOG", "trace");
    let server = Server::start(serve);
    let admin = server.create_client(server.initial_admin_key.as_ref().unwrap());
    admin.create_api_key("agent", "agent", None);
    cluster.crash();
    let outage = admin.get("/readyz");
    outage.expect_error(503, "unavailable");
    let output = [outage.text(), admin.get("/metrics").text(), server.read_log()].concat();
    assert!(output.contains("PostgreSQL at 127.0.0.1") && !output.contains("hunter2"), "{output}");
}

#[test]
#[ignore = "needs openssl, strace and PostgreSQL"]
fn sslrootcert_system_loads_system_roots() {
    let cluster = Cluster::initialize();
    let store = TestStore::from_database("");
    create_certificate(&store, "server");
    cluster.write_file("server.crt", fs::read(store.path("server.pem")).unwrap());
    cluster.write_file("server.key", fs::read(store.path("server.key")).unwrap());
    cluster.append_settings("ssl = on");
    cluster.restart();
    let url = format!("{}?sslrootcert=system", cluster.url());
    let mut migrate = store.build_bare_command(&["migrate", "--database", &url]);

    // A test cannot add a root certificate to the system, so it checks which files are read.
    let mut traced = Command::new("strace");
    traced.args(["--follow-forks", "--trace=openat", "--successful-only"]);
    traced.arg(migrate.get_program()).args(migrate.get_args());
    let output = traced.env_remove("SSL_CERT_FILE").env_remove("SSL_CERT_DIR").output().unwrap();

    let trace = String::from_utf8_lossy(&output.stderr);
    assert!(trace.contains("certificate verify failed"), "{trace}");
    assert!(trace.contains("/etc/ssl/") || trace.contains("/etc/pki/"), "{trace}");
    capture_stdout(migrate.env("SSL_CERT_FILE", store.path("server-ca.pem")));
}
