"""The lease on a draft: fenced requests and background renewal."""

import logging
import os
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, Self, TypeVar

from . import models
from .errors import DraftfenceError, DraftLost
from .models import Content, Draft, Saved
from .process_local import ProcessLocal
from .transport import Transport

T = TypeVar("T")

_logger = logging.getLogger("draftfence")
_RELEASE_RETRY_SECONDS = 3
_MAX_RENEWAL_RETRY_DELAY_SECONDS = 2


class Lease:
    """Write access to one draft. As a context manager, it renews itself and is released on exit.

    Once another agent or a merchant has the draft, every method raises `DraftLost`. A child that
    is forked inside the `with` block can use the lease, but renewal and the release on exit stay
    with the parent.
    """

    def __init__(self, transport: Transport, grant: dict[str, Any], ttl_seconds: int) -> None:
        self.draft: Draft = models.parse_model(Draft, grant["draft"])
        """The draft at the time of acquisition. Plan from this."""
        self.generation: int = grant["generation"]
        self._transport = transport
        self._token: str = grant["token"]
        self._etag = self.draft.etag
        self._ttl_seconds = ttl_seconds
        self._lost_error: DraftLost | None = None
        self._has_ended = False
        self._owner_pid = os.getpid()
        # Serializes renewals with requests that end the lease: a later renewal would be rejected.
        # It is per process, since the renewal thread may hold it at a fork.
        self._condition = ProcessLocal(threading.Condition)

    def __enter__(self) -> Self:
        self._owner_pid = os.getpid()
        threading.Thread(
            target=self._run_renewal_loop, name="draftfence-lease", daemon=True
        ).start()
        return self

    def __exit__(self, *_: object) -> None:
        if os.getpid() == self._owner_pid:
            self.release()

    def save(self, content: Content) -> Saved:
        """Replaces the draft's whole content with a new revision."""
        parse = partial(models.parse_for_draft, Saved, self.draft.id)
        saved = self._request("PUT", "", content, parse=parse, send_if_match=True)
        self._etag = saved.etag
        return saved

    def submit(self) -> Draft:
        """Submits the last saved revision for review, and ends the lease."""
        parse = partial(models.parse_for_draft, Draft, self.draft.id)
        with self._condition.get():
            draft = self._request("POST", "/submit", parse=parse, send_if_match=True)
            self._mark_ended()
        return draft

    def delete(self) -> None:
        """Deletes the draft, and ends the lease."""
        with self._condition.get():
            self._request("DELETE", "", parse=_check_no_content, send_if_match=True)
            self._mark_ended()

    def check(self) -> None:
        """Raises `DraftLost` if a renewal was rejected, so that long work can stop early."""
        if self._lost_error:
            raise self._lost_error

    def release(self) -> None:
        """Releases the lease. A failure is logged, not raised: the lease then expires."""
        with self._condition.get():
            if self._has_ended:
                return
            self._mark_ended()
            try:
                retry_seconds = min(_RELEASE_RETRY_SECONDS, self._transport.retry_seconds)
                self._request(
                    "DELETE", "/lease", parse=_check_no_content, retry_seconds=retry_seconds
                )
            except (DraftfenceError, RuntimeError) as error:  # RuntimeError: the client is closed.
                _logger.warning("could not release %s: %s", self.draft.number, error)

    def _mark_ended(self) -> None:
        condition = self._condition.get()
        with condition:
            self._has_ended = True
            condition.notify_all()

    def _run_renewal_loop(self) -> None:
        def should_stop() -> bool:
            return self._has_ended or self._transport.is_closed

        interval_seconds = self._ttl_seconds / 3
        delay_seconds = interval_seconds
        condition = self._condition.get()
        with condition:
            while not condition.wait_for(should_stop, delay_seconds):
                try:
                    self._request("PUT", "/lease", parse=self._check_renewal, retry_seconds=0)
                    delay_seconds = interval_seconds
                except Exception as error:  # noqa: BLE001 - This thread has no caller to raise to.
                    _logger.warning("could not renew the lease on %s: %s", self.draft.number, error)
                    delay_seconds = min(interval_seconds, _MAX_RENEWAL_RETRY_DELAY_SECONDS)

    def _check_renewal(self, body: dict[str, Any]) -> None:
        models.check_field(body, "generation", self.generation)

    def _request(
        self,
        method: str,
        path_suffix: str,
        body: object = None,
        *,
        parse: Callable[[Any], T],
        send_if_match: bool = False,
        retry_seconds: float | None = None,
    ) -> T:
        # Sent even after `DraftLost`, so that the audit log records the rejection.
        headers = {"Fencing-Token": self._token}
        if send_if_match:
            # Prevents a save that timed out, and arrives late, from overwriting a later one.
            headers["If-Match"] = self._etag
        path = f"/v1/drafts/{self.draft.id}{path_suffix}"
        try:
            return self._transport.request(
                method, path, body, parse=parse, headers=headers, retry_seconds=retry_seconds
            )
        except DraftLost as error:
            self._lost_error = error
            self._mark_ended()
            raise


def _check_no_content(body: object) -> None:
    if body is not None:
        raise ValueError("expected status 204")
