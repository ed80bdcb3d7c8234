"""Fixtures: a server process with a new database for each test, a proxy and clients."""

import os
import subprocess
import time
import uuid
from contextlib import ExitStack
from decimal import Decimal
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest
from proxy import Proxy

from draftfence import Client, Content, Line

REPOSITORY_ROOT = Path(__file__).parents[3]
SERVER_BINARY = os.environ.get("TEST_BINARY", REPOSITORY_ROOT / "target/debug/draftfence")


class Server:
    def __init__(self, process):
        for line in process.stdout:
            if line.startswith("df_"):
                self.admin_api_key = line.strip()
            elif line.startswith("Listening on "):
                self.url = line.split()[-1]
                break
        headers = {"Authorization": f"Bearer {self.admin_api_key}"}
        self.admin = httpx.Client(base_url=self.url, headers=headers, timeout=60)

    def create_key(self, name, role="agent"):
        body = {"name": name, "role": role, "merchant": "acme"}
        return self.admin.post("/v1/keys", json=body).raise_for_status().json()["key"]

    def list_items(self, path, **query):
        response = self.admin.get(path, params={"limit": 1000, **query})
        return response.raise_for_status().json()["items"]

    def get_history(self, draft_id):
        """Returns the audit events of `draft_id`, each as "kind" or "kind/reason"."""
        events = self.list_items("/v1/audit", draft_id=draft_id)
        return [format_event(event) for event in events]

    def decide_draft(self, draft_id, decision):
        path = f"/v1/drafts/{draft_id}"
        headers = {"If-Match": self.admin.get(path).json()["etag"]}
        body = {"decision": decision}
        self.admin.post(f"{path}/decision", json=body, headers=headers).raise_for_status()


def format_event(event):
    return f"{event['kind']}/{event['reason']}" if event["reason"] else event["kind"]


@pytest.fixture
def database(tmp_path):
    """A SQLite file or, if `TEST_DATABASE_URL` is set, a new database on that server."""
    server_url = os.environ.get("TEST_DATABASE_URL")
    if not server_url:
        yield tmp_path / "store.db"
        return
    database_name = f"draftfence_test_{uuid.uuid4().hex}"
    psql_command = ["psql", "--no-psqlrc", "--quiet", server_url, "--command"]
    subprocess.run(
        [*psql_command, f"CREATE DATABASE {database_name} TEMPLATE template0"], check=True
    )
    yield urlsplit(server_url)._replace(path=f"/{database_name}").geturl()
    subprocess.run([*psql_command, f"DROP DATABASE {database_name} WITH (FORCE)"], check=True)


@pytest.fixture(autouse=True)
def clear_proxy_variables(monkeypatch):
    """Isolates the tests from the proxy settings of their environment, NO_PROXY included."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture
def start_server(database, tmp_path, monkeypatch):
    """Starts a server. If `scheme` is "https", creates a certificate and sets SSL_CERT_FILE."""

    def start_process(scheme="http", host="127.0.0.1"):
        environment = {"DRAFTFENCE_LOG": "warn"}
        if scheme == "https":
            certificate_path, private_key_path = create_certificate(tmp_path)
            environment["DRAFTFENCE_TLS_CERTIFICATE_FILE"] = certificate_path
            environment["DRAFTFENCE_TLS_KEY_FILE"] = private_key_path
            monkeypatch.setenv("SSL_CERT_FILE", str(certificate_path))
        command = [SERVER_BINARY, "serve", "--listen", f"{host}:0", "--database", database]
        process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment)
        exit_stack.enter_context(process)
        exit_stack.callback(process.kill)
        return Server(process)

    with ExitStack() as exit_stack:
        yield start_process


def create_certificate(directory):
    certificate_path, private_key_path = directory / "certificate.pem", directory / "key.pem"
    command = [
        *["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"],
        *["-addext", "subjectAltName=IP:127.0.0.1,DNS:draftfence.test"],
        *["-out", certificate_path, "-keyout", private_key_path],
    ]
    subprocess.run(command, check=True, capture_output=True)
    return certificate_path, private_key_path


@pytest.fixture
def server(start_server):
    return start_server()


@pytest.fixture
def proxy(server):
    with Proxy(server) as proxy:
        yield proxy


@pytest.fixture
def proxied_client(server, proxy):
    """A client that uses `proxy` as a reverse proxy."""
    with Client(proxy.url, server.create_key("agent-b"), retry_seconds=1) as client:
        yield client


@pytest.fixture
def client(server):
    with Client(server.url, server.create_key("agent-a")) as client:
        yield client


def build_order(quantity):
    return Content("Litware", "USD", [Line("0017", quantity, Decimal("2.50"))])


def wait_until(predicate):
    """Polls `predicate` and returns its first truthy result. The timeout only prevents a hang."""
    deadline = time.monotonic() + 60
    while not (value := predicate()):
        assert time.monotonic() < deadline, "`predicate` was still false after 60 s"
        time.sleep(0.05)
    return value
