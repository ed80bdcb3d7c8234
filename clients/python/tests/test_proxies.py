"""Proxy settings, proxy errors and responses that do not come from draftfence."""

import socket
import socketserver
import threading

import httpx
import pytest
from conftest import build_order, wait_until
from proxy import Proxy

from draftfence import Client, DraftfenceError, Unavailable

# A reserved domain name. Requests for it go to the test's proxy, which does not resolve it.
REMOTE_HOST = "draftfence.test"


def build_problem_response(status, body):
    return httpx.Response(status, text=body, headers={"Content-Type": "application/problem+json"})


UNEXPECTED_RESPONSES = {
    "html": httpx.Response(200, html="<h1>Sign in</h1>"),
    "empty": httpx.Response(200),
    "null": httpx.Response(200, text="null"),
    "other_json": httpx.Response(200, json={"status": "ok"}),
    "invalid_utf8": httpx.Response(200, content=b'{"id": "\xff"}'),
    "deeply_nested": httpx.Response(200, text="[" * 200_000),
    "problem_truncated": build_problem_response(409, '{"code": "stale_'),
    "problem_array": build_problem_response(409, "[1]"),
    "problem_deeply_nested": build_problem_response(409, "[" * 200_000),
    "problem_without_code": build_problem_response(403, '{"title": "Forbidden"}'),
    "problem_array_code": build_problem_response(409, '{"code": [], "detail": ""}'),
}
RETRYABLE_RESPONSES = {
    "disconnect": None,
    "invalid_gzip": httpx.Response(200, text="not gzip"),
    "invalid_redirect": httpx.Response(302, headers={"Location": "https:path"}),
    "problem_truncated": build_problem_response(503, "{"),
    "problem_string_delay": build_problem_response(
        503, '{"code": "unavailable", "detail": "", "retry_after_seconds": "1"}'
    ),
    "problem_negative_delay": build_problem_response(
        503, '{"code": "unavailable", "detail": "", "retry_after_seconds": -1}'
    ),
    "problem_null_effect": build_problem_response(
        503, '{"code": "unavailable", "detail": "", "may_have_taken_effect": null}'
    ),
}
# Set after construction, which would otherwise decompress the body.
RETRYABLE_RESPONSES["invalid_gzip"].headers["Content-Encoding"] = "gzip"


@pytest.mark.parametrize(
    ("variable", "scheme", "listen_host", "url_host"),
    [
        ("HTTP_PROXY", "http", "127.0.0.1", "127.0.0.1"),
        ("HTTPS_PROXY", "https", "127.0.0.1", "127.0.0.1"),
        ("ALL_PROXY", "http", "127.0.0.1", "LocalHost"),
        ("http_proxy", "http", "127.0.0.1", "127.1"),
        ("HTTP_PROXY", "http", "127.0.0.1", "0.0.0.0"),
        ("HTTP_PROXY", "http", "127.8.9.10", "127.8.9.10"),
        ("HTTP_PROXY", "http", "[::1]", "[::1]"),
    ],
)
def test_loopback_host_bypasses_proxy(
    start_server, monkeypatch, variable, scheme, listen_host, url_host
):
    try:
        family = socket.AF_INET6 if ":" in listen_host else socket.AF_INET
        socket.create_server((listen_host.strip("[]"), 0), family=family).close()
    except OSError:
        pytest.skip(f"cannot bind {listen_host}")
    server = start_server(scheme, listen_host)

    with Proxy(server) as proxy:
        monkeypatch.setenv(variable, proxy.url)
        with Client(server.url.replace(listen_host, url_host), server.create_key("a")) as client:
            client.create(build_order(1))

    assert proxy.requests == []


@pytest.mark.parametrize(("scheme", "expected_method"), [("http", "POST"), ("https", "CONNECT")])
def test_remote_host_uses_proxy(start_server, monkeypatch, scheme, expected_method):
    server = start_server(scheme)

    with Proxy(server) as proxy:
        monkeypatch.setenv(f"{scheme.upper()}_PROXY", proxy.url)
        with Client(f"{scheme}://{REMOTE_HOST}", server.create_key("agent")) as client:
            client.create(build_order(1))

    assert [request.method for request in proxy.requests] == [expected_method]


@pytest.mark.parametrize(
    ("scheme", "status", "expected_effect"),
    [("https", 403, False), ("https", 502, False), ("http", 407, False), ("http", 502, True)],
)
def test_proxy_error_is_retried_then_raises_unavailable(
    server, proxy, monkeypatch, scheme, status, expected_effect
):
    monkeypatch.setenv("ALL_PROXY", proxy.url)
    client = Client(f"{scheme}://{REMOTE_HOST}", server.create_key("agent"), retry_seconds=0.5)
    proxy.handler = lambda _: httpx.Response(status)

    with pytest.raises(Unavailable, match=str(status)) as write_error:
        client.create(build_order(1))
    assert len(proxy.requests) > 1
    with pytest.raises(Unavailable) as read_error:
        list(client.drafts())

    assert write_error.value.may_have_taken_effect is expected_effect
    assert not read_error.value.may_have_taken_effect


def test_socks_proxy_disconnect_raises_unavailable(monkeypatch):
    class DisconnectingHandler(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(1024)

    with socketserver.TCPServer(("127.0.0.1", 0), DisconnectingHandler) as proxy:
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{proxy.server_address[1]}")
        with pytest.raises(Unavailable) as error:
            Client(f"http://{REMOTE_HOST}", "key", retry_seconds=0).create(build_order(1))

    assert not error.value.may_have_taken_effect


def test_failed_tunnel_handshakes_do_not_exhaust_pool(start_server, monkeypatch):
    server = start_server("https")

    with Proxy(server) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        client = Client(f"https://{REMOTE_HOST}", server.create_key("agent"), retry_seconds=0)
        with monkeypatch.context() as patch:
            patch.setattr(proxy.RequestHandlerClass, "run_tunnel", lambda *_: None)
            # httpx's default pool has 100 connections.
            for _ in range(100):
                with pytest.raises(Unavailable):
                    client.create(build_order(1))

        assert client.create(build_order(1)).revision == 1


def test_renewal_continues_after_proxy_error(start_server, monkeypatch):
    server = start_server("https")

    def get_expiry():
        return server.list_items("/v1/drafts")[0]["lease"]["expires_at"]

    with Proxy(server) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        client = Client(f"https://{REMOTE_HOST}", server.create_key("agent"))
        lease = client.lease(client.create(build_order(1)).id, ttl_seconds=1)
        initial_expiry = get_expiry()
        proxy.handler = lambda _: httpx.Response(502)
        proxy.close_tunnels()
        with lease:
            wait_until(lambda: len(proxy.requests) > 2)
            proxy.handler = proxy.forward_request
            wait_until(lambda: get_expiry() != initial_expiry)


@pytest.mark.parametrize("response_name", UNEXPECTED_RESPONSES)
def test_unexpected_response_raises_draftfence_error(proxy, proxied_client, response_name):
    client = proxied_client
    lease = client.lease(client.create(build_order(1)).id)
    proxy.handler = lambda _: UNEXPECTED_RESPONSES[response_name]

    for operation in [
        lambda: client.create(build_order(1)),
        lambda: client.get(lease.draft.id),
        lambda: list(client.drafts()),
        lambda: list(client.events(lease.draft.id)),
        lambda: client.lease(lease.draft.id),
        client.claim,
        lambda: lease.save(build_order(2)),
        lease.submit,
        lease.delete,
    ]:
        with pytest.raises(DraftfenceError, match="unexpected_answer"):
            operation()
    lease.release()


@pytest.mark.parametrize("response_name", RETRYABLE_RESPONSES)
def test_corrupt_response_is_retried_then_raises_unavailable(proxy, proxied_client, response_name):
    proxy.handler = lambda _: RETRYABLE_RESPONSES[response_name]

    with pytest.raises(Unavailable) as error:
        proxied_client.create(build_order(1))

    assert len(proxy.requests) > 1
    assert error.value.may_have_taken_effect


def test_renewal_continues_after_invalid_responses(proxy, proxied_client):
    responses = [*UNEXPECTED_RESPONSES.values(), *RETRYABLE_RESPONSES.values()]
    lease = proxied_client.lease(proxied_client.create(build_order(1)).id, ttl_seconds=1)
    proxy.handler = lambda request: responses.pop() if responses else proxy.forward_request(request)

    with lease:
        wait_until(lambda: not responses)
        lease.check()


def test_close_stops_renewal_without_exception(client, monkeypatch):
    thread_errors = []
    monkeypatch.setattr(threading, "excepthook", thread_errors.append)
    initial_threads = set(threading.enumerate())

    with client.lease(client.create(build_order(1)).id, ttl_seconds=1):
        client.close()
        wait_until(lambda: set(threading.enumerate()) <= initial_threads)

    assert thread_errors == []
