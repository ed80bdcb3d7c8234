"""The client: unfenced requests and lease acquisition."""

import os
import ssl
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Self, TypeVar
from urllib.parse import quote

from . import models
from .errors import LeaseHeld
from .lease import Lease
from .models import Content, Draft, ListedDraft
from .transport import Transport

T = TypeVar("T")

_POLL_INTERVAL_SECONDS = 0.5


class Client:
    """Sends requests to a draftfence server with an agent's API key. Thread-safe and fork-safe.

    `url` and `key` default to the environment variables DRAFTFENCE_URL and DRAFTFENCE_KEY. After
    a 503 or a transport error, a request is retried for `retry_seconds`. It takes effect at most
    once. Proxy environment variables apply unless the host of `url` is loopback.
    """

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        timeout_seconds: float = 15,
        retry_seconds: float = 20,
        verify: ssl.SSLContext | bool = True,
    ) -> None:
        url = url or os.environ.get("DRAFTFENCE_URL") or "http://127.0.0.1:8080"
        api_key = (key or os.environ.get("DRAFTFENCE_KEY", "")).strip()
        if not url.startswith(("http://", "https://")):
            raise ValueError("`url` or DRAFTFENCE_URL must start with http:// or https://.")
        if not (api_key and api_key.isascii() and api_key.isprintable()):
            raise ValueError(
                "Set DRAFTFENCE_KEY, or pass `key`, to an API key from `draftfence key create`."
            )
        self._transport = Transport(
            url,
            api_key,
            timeout_seconds=timeout_seconds,
            retry_seconds=retry_seconds,
            verify=verify,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    def create(
        self, content: Content, *, reference: str | None = None, merchant: str | None = None
    ) -> Draft:
        """Creates an open draft. Raises `ReferenceTaken` if another draft has `reference`."""
        body = {"content": content, "reference": reference, "merchant": merchant}
        parse = partial(models.parse_model, Draft)
        return self._transport.request("POST", "/v1/drafts", body, parse=parse)

    def get(self, draft_id: str) -> Draft:
        parse = partial(models.parse_for_draft, Draft, draft_id)
        return self._transport.request("GET", _build_draft_path(draft_id), parse=parse)

    def drafts(self, **filters: str | bool | int) -> Iterator[ListedDraft]:
        """Yields every draft that matches `filters`, the query parameters of `GET /v1/drafts`."""
        return self._iterate_items("/v1/drafts", filters, partial(models.parse_model, ListedDraft))

    def events(self, draft_id: str, *, kind: str | None = None) -> Iterator[dict[str, Any]]:
        """Yields a draft's audit events, oldest first."""
        return self._iterate_items("/v1/audit", {"draft_id": draft_id, "kind": kind}, dict)

    def lease(
        self,
        draft_id: str,
        *,
        holder: str | None = None,
        ttl_seconds: int = 60,
        wait_seconds: float = 0,
        supersedes: int | None = None,
    ) -> Lease:
        """Acquires a draft. Use the result as a context manager.

        Raises `LeaseHeld` if another agent still holds it after `wait_seconds`, and `DraftNotOpen`
        if it is submitted, decided or deleted. `supersedes` takes over that generation immediately.
        """

        def parse_grant(grant: dict[str, Any]) -> Lease:
            models.check_field(grant["draft"], "id", draft_id)
            return Lease(self._transport, grant, ttl_seconds)

        path = f"{_build_draft_path(draft_id)}/lease"
        body = {"holder": holder, "ttl_seconds": ttl_seconds, "supersedes": supersedes}
        deadline = time.monotonic() + wait_seconds
        while True:
            try:
                return self._transport.request("POST", path, body, parse=parse_grant)
            except LeaseHeld as error:
                if error.code == "rate_limited" or time.monotonic() >= deadline:
                    raise
                time.sleep(_POLL_INTERVAL_SECONDS)

    def claim(
        self, *, holder: str | None = None, ttl_seconds: int = 60, merchant: str | None = None
    ) -> Lease | None:
        """Acquires the next draft in the work queue, or returns None if the queue is empty."""

        def parse_grant(grant: dict[str, Any] | None) -> Lease | None:
            return None if grant is None else Lease(self._transport, grant, ttl_seconds)

        body = {"holder": holder, "ttl_seconds": ttl_seconds, "merchant": merchant}
        return self._transport.request("POST", "/v1/leases", body, parse=parse_grant)

    def _iterate_items(
        self, path: str, filters: dict[str, Any], parse_item: Callable[[Any], T]
    ) -> Iterator[T]:
        def parse_page(page: dict[str, Any]) -> tuple[list[T], str | None]:
            return [parse_item(item) for item in page["items"]], page["next_cursor"]

        cursor = None
        while True:
            query = {**filters, "cursor": cursor}
            items, cursor = self._transport.request("GET", path, query=query, parse=parse_page)
            yield from items
            # The audit feed always has a next cursor; it ends with an empty page.
            is_end_of_audit_feed = path == "/v1/audit" and not items
            if cursor is None or is_end_of_audit_feed:
                return


def _build_draft_path(draft_id: str) -> str:
    return f"/v1/drafts/{quote(draft_id, safe='')}"
