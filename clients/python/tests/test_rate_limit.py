"""`rate_limited` replaces a rejection, and raises the exception class of that rejection."""

import httpx
import pytest
from conftest import build_order

from draftfence import DraftfenceError, DraftLost, LeaseHeld


def reject_requests(proxy, rejected_as):
    """Retry-After is 0, so a client that retried a 429 would do so within `retry_seconds`."""
    problem = {
        "code": "rate_limited",
        "detail": "Too many rejections.",
        "rejected_as": rejected_as,
        "retry_after_seconds": 0,
    }
    headers = {"Content-Type": "application/problem+json", "Retry-After": "0"}
    proxy.handler = lambda _: httpx.Response(429, json=problem, headers=headers)
    proxy.requests.clear()


def test_101st_stale_save_is_rate_limited_and_raises_draft_lost(client):
    stale_lease = client.lease(client.create(build_order(1)).id)
    client.lease(stale_lease.draft.id, supersedes=stale_lease.generation)

    codes = []
    for _ in range(101):
        with pytest.raises(DraftLost) as error:
            stale_lease.save(build_order(2))
        codes.append(error.value.code)

    assert codes == ["stale_token"] * 100 + ["rate_limited"]
    assert error.value.problem["rejected_as"] == "stale_token"
    assert 0 < error.value.problem["retry_after_seconds"] <= 3600


@pytest.mark.parametrize(
    ("rejected_as", "expected_class"),
    [
        ("stale_token", DraftLost),
        ("draft_not_open", DraftLost),
        ("revision_mismatch", DraftfenceError),
    ],
)
def test_rate_limited_save_is_not_retried(proxy, proxied_client, rejected_as, expected_class):
    lease = proxied_client.lease(proxied_client.create(build_order(1)).id)
    reject_requests(proxy, rejected_as)

    with pytest.raises(DraftfenceError) as error:
        lease.save(build_order(2))

    assert (type(error.value), error.value.code) == (expected_class, "rate_limited")
    assert len(proxy.requests) == 1


def test_rate_limited_acquisition_is_not_polled(proxy, proxied_client):
    draft = proxied_client.create(build_order(1))
    reject_requests(proxy, "lease_held")

    with pytest.raises(LeaseHeld, match="rate_limited"):
        proxied_client.lease(draft.id, wait_seconds=2)

    assert len(proxy.requests) == 1
