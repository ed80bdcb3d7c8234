"""A `Client` or `Lease` inherited by a forked child, and responses with another draft's id."""

import gc
import multiprocessing
import threading

import httpx
import pytest
from conftest import build_order

from draftfence import Client, DraftfenceError

FORK_CONTEXT = multiprocessing.get_context("fork")
# Pool arguments are pickled, so workers get the client through this inherited global.
inherited_state = {}

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def save_in_worker(draft_id, quantity):
    """Returns the local address of the worker's connection."""
    inherited_state["barrier"].wait(30)
    with inherited_state["client"].lease(draft_id) as lease:
        lease.save(build_order(quantity))
    return inherited_state["stream"].get_extra_info("client_addr")


def run_in_child(function):
    child = FORK_CONTEXT.Process(target=function)
    child.start()
    child.join(30)
    exit_code = child.exitcode
    child.kill()
    assert exit_code == 0


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_children_do_not_use_or_close_parent_connection(start_server, monkeypatch, scheme):
    server = start_server(scheme)
    client = Client(server.url, server.create_key("agent"))
    send_request = httpx.Client.send

    def send_and_record_stream(*args, **kwargs):
        response = send_request(*args, **kwargs)
        inherited_state["stream"] = response.extensions["network_stream"]
        return response

    def close_client():
        inherited_state.clear()
        client.close()
        gc.collect()

    monkeypatch.setattr(httpx.Client, "send", send_and_record_stream)
    inherited_state.update(client=client, barrier=FORK_CONTEXT.Barrier(4))
    jobs = [(client.create(build_order(1)).id, quantity) for quantity in [10, 20, 30, 40]]
    parent_stream = inherited_state["stream"]

    with FORK_CONTEXT.Pool(4) as pool:
        worker_addresses = pool.starmap_async(save_in_worker, jobs, chunksize=1).get(60)
    run_in_child(close_client)

    parent_address = parent_stream.get_extra_info("client_addr")
    assert len({*worker_addresses, parent_address}) == 5
    parent_stream.write(b"HEAD /v1/drafts HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n")
    assert parent_stream.read(65536, timeout=30).startswith(b"HTTP/1.1 ")
    for draft_id, quantity in jobs:
        assert client.get(draft_id).content == build_order(quantity)


def test_child_forked_during_renewal_can_submit(proxy, proxied_client):
    renewal_started = threading.Event()
    child_exited = threading.Event()

    def block_renewal(request):
        if request.method == "PUT":
            renewal_started.set()
            child_exited.wait(60)
        return proxy.forward_request(request)

    proxy.handler = block_renewal
    with proxied_client.lease(proxied_client.create(build_order(1)).id, ttl_seconds=1) as lease:
        assert renewal_started.wait(30)
        try:
            run_in_child(lease.submit)
        finally:
            child_exited.set()

    assert proxied_client.get(lease.draft.id).status == "submitted"


def test_context_exit_in_child_does_not_release_lease(server, client):
    with client.lease(client.create(build_order(1)).id) as lease:
        run_in_child(lambda: lease.__exit__(None, None, None))
        lease.save(build_order(2))

    assert server.get_history(lease.draft.id) == ["created", "granted", "released"]


@pytest.mark.parametrize("operation", ["get", "lease", "save", "submit"])
def test_mismatched_draft_id_in_response_raises_error(proxy, proxied_client, operation):
    draft_id, other_draft_id = (proxied_client.create(build_order(1)).id for _ in range(2))
    lease = proxied_client.lease(draft_id)
    operations = {
        "get": lambda: proxied_client.get(draft_id),
        "lease": lambda: proxied_client.lease(draft_id, supersedes=lease.generation),
        "save": lambda: lease.save(build_order(2)),
        "submit": lease.submit,
    }

    def replace_draft_id(request):
        response = proxy.forward_request(request)
        return httpx.Response(
            response.status_code, text=response.text.replace(draft_id, other_draft_id)
        )

    proxy.handler = replace_draft_id
    with pytest.raises(DraftfenceError, match=f"unexpected_answer.*{other_draft_id}.*{draft_id}"):
        operations[operation]()
