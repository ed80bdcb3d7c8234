import socket
from collections import Counter
from datetime import date
from decimal import Decimal

import httpx
import pytest
from conftest import build_order, wait_until

from draftfence import (
    Client,
    Content,
    DraftLost,
    DraftNotOpen,
    InvalidRequest,
    LeaseHeld,
    Line,
    ReferenceTaken,
    Unavailable,
)


def test_content_round_trips_with_money_as_decimal(client):
    line = Line("A", Decimal("99999999999.999999"), Decimal("1E+1"), on_hand=-3, lead_time_days=2)
    content = Content("Café", "EUR", [line], order_by=date(2027, 1, 10), metadata={"run": None})

    draft = client.get(client.create(content).id)

    assert draft.content == content
    assert repr(draft.total) == "Decimal('1000000000000.00')"


def test_lease_renews_in_background_and_releases_on_exception(server, client):
    draft = client.create(build_order(1))

    def get_expiry():
        return server.list_items("/v1/drafts")[0]["lease"]["expires_at"]

    with pytest.raises(ZeroDivisionError), client.lease(draft.id, ttl_seconds=1):
        for _ in range(2):
            previous_expiry = get_expiry()
            wait_until(lambda previous_expiry=previous_expiry: get_expiry() != previous_expiry)
        raise ZeroDivisionError

    assert server.get_history(draft.id) == ["created", "granted", "released"]


def test_renewal_detects_takeover_and_methods_raise_draft_lost(client):
    draft = client.create(build_order(1))

    def is_lost():
        try:
            lease.check()
        except DraftLost:
            return True

    with client.lease(draft.id, ttl_seconds=1) as lease:
        client.lease(draft.id, supersedes=lease.generation).save(build_order(48))
        wait_until(is_lost)
        for method in [lambda: lease.save(build_order(480)), lease.submit, lease.delete]:
            with pytest.raises(DraftLost, match="stale_token"):
                method()

    assert client.get(draft.id).content == build_order(48)


@pytest.mark.parametrize(
    ("decision", "expected_code"), [("approve", "draft_not_open"), ("return", "grant_ended")]
)
def test_merchant_decision_raises_draft_lost(server, client, decision, expected_code):
    with client.lease(client.create(build_order(1)).id) as lease:
        server.decide_draft(lease.draft.id, decision)
        with pytest.raises(DraftLost, match=expected_code):
            lease.save(build_order(2))


def test_error_responses_raise_typed_exceptions(client):
    draft = client.create(build_order(1), reference="week-1")
    with pytest.raises(ReferenceTaken) as reference_error:
        client.create(build_order(1), reference="week-1")
    assert reference_error.value.draft_id == draft.id

    with client.lease(draft.id) as lease:
        with pytest.raises(LeaseHeld):
            client.lease(draft.id)
        with pytest.raises(InvalidRequest) as validation_error:
            lease.save(build_order(0.1 + 0.2))
        pointers = [pointer for pointer, _ in validation_error.value.faults]
        assert pointers == ["/lines/0/quantity"]
        lease.submit()
    with pytest.raises(DraftNotOpen):
        client.lease(draft.id)


def test_claim_drains_queue_and_lists_paginate(server, client):
    draft_ids = [client.create(build_order(1)).id for _ in range(3)]

    while lease := client.claim():
        with lease:
            lease.save(build_order(2))
            assert lease.save(build_order(4)).total == Decimal("10.00")
            lease.submit()

    assert [draft.id for draft in client.drafts(status="submitted", limit=2)] == draft_ids
    assert [event["kind"] for event in client.events(draft_ids[0])] == [
        "created",
        "granted",
        "submitted",
    ]


@pytest.fixture
def lossy_proxy_url(proxy):
    """A proxy URL. It forwards every attempt, but drops response 1 and replaces 2 with a 503."""
    attempt_counts = Counter()

    def handle_request(request):
        response = proxy.forward_request(request)
        idempotency_key = request.headers["Idempotency-Key"]
        attempt_counts[idempotency_key] += 1
        match attempt_counts[idempotency_key]:
            case 1:
                return None
            case 2:
                return httpx.Response(503)
        return response

    proxy.handler = handle_request
    return proxy.url


def test_retries_after_dropped_responses_are_idempotent(server, lossy_proxy_url):
    client = Client(lossy_proxy_url, server.create_key("agent"))

    with client.lease(client.create(build_order(1)).id) as lease:
        revisions = [lease.save(build_order(2)).revision, lease.save(build_order(2)).revision]
        lease.submit()

    assert revisions == [2, 3]
    assert [draft["revision"] for draft in server.list_items("/v1/drafts")] == [3]
    assert server.get_history(lease.draft.id) == ["created", "granted", "submitted"]


def test_unavailable_reports_may_have_taken_effect(server, lossy_proxy_url):
    api_key = server.create_key("agent")
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        closed_port_url = f"http://127.0.0.1:{bound_socket.getsockname()[1]}"
        for url, expected_effect in [(closed_port_url, False), (lossy_proxy_url, True)]:
            with pytest.raises(Unavailable) as error:
                Client(url, api_key, retry_seconds=0).create(build_order(1))
            assert error.value.may_have_taken_effect is expected_effect
