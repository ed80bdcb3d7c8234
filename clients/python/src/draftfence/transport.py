"""Sends HTTP requests, with idempotent retries."""

import ipaddress
import itertools
import random
import socket
import ssl
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import httpx

from . import errors
from .json_codec import decode_json, encode_json
from .process_local import ProcessLocal

T = TypeVar("T")

_RETRYABLE_STATUSES = {407, 408, 502, 503, 504}
# `ProxyError` means that the proxy did not open the tunnel.
_NOT_SENT_ERRORS: tuple[type[Exception], ...] = (
    httpx.ConnectError,
    httpx.ConnectTimeout,
    httpx.ProxyError,
)
with suppress(ImportError):
    from socksio import SOCKSError

    # httpx does not wrap the errors of a SOCKS handshake.
    _NOT_SENT_ERRORS += (SOCKSError,)
# httpx parses the Location header of a redirect, even if it does not follow it.
_TRANSPORT_ERRORS = (httpx.RequestError, httpx.InvalidURL, UnicodeError)
# The exceptions that decoding and parsing raise for a body that is not the expected JSON.
_PARSE_ERRORS = (ArithmeticError, LookupError, RecursionError, TypeError, ValueError)


class Transport:
    def __init__(
        self,
        url: str,
        api_key: str,
        *,
        timeout_seconds: float,
        retry_seconds: float,
        verify: ssl.SSLContext | bool,
    ) -> None:
        create_http_client = partial(
            httpx.Client,
            base_url=url,
            headers={"Authorization": f"Bearer {api_key}"},
            timeout=timeout_seconds,
            # httpcore leaks a pool entry for each failed TLS handshake in a proxy tunnel, which
            # would exhaust a bounded pool permanently. The caller's threads bound it instead.
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=20),
            # Created here, so that SSL_CERT_FILE and SSL_CERT_DIR apply whatever `trust_env` is.
            verify=httpx.create_ssl_context(verify),
            # A proxy would see the API key, and would connect to its own loopback interface.
            trust_env=not _is_loopback(httpx.URL(url).host),
        )
        # Processes that shared a connection would read each other's responses.
        self._http_client = ProcessLocal(create_http_client)
        self.retry_seconds = retry_seconds
        self.is_closed = False

    def close(self) -> None:
        """Closes the connections of the calling process only."""
        self.is_closed = True
        self._http_client.get().close()

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        parse: Callable[[Any], T],
        query: dict[str, Any] | None = None,
        headers: dict[str, str] | None = None,
        retry_seconds: float | None = None,
    ) -> T:
        """Returns the result of `parse` for the decoded response body, which is None for a 204."""
        if self.is_closed:
            raise RuntimeError("Cannot send a request: the Client is closed.")
        headers = {"Content-Type": "application/json", **(headers or {})}
        if method != "GET":
            # All attempts share one idempotency key, so the request takes effect at most once.
            headers["Idempotency-Key"] = str(uuid.uuid4())
        content = None if body is None else encode_json(body)
        params = {name: value for name, value in (query or {}).items() if value is not None}
        request = self._http_client.get().build_request(
            method, path, content=content, params=params, headers=headers
        )
        if retry_seconds is None:
            retry_seconds = self.retry_seconds
        response = self._send_with_retries(request, retry_seconds)
        if not response.is_success:
            problem = _parse_problem(response)
            raise errors.create_error(problem, is_fenced="Fencing-Token" in headers)
        try:
            response_body = None if response.status_code == 204 else _decode_object(response)
            return parse(response_body)
        except _PARSE_ERRORS as error:
            problem = _build_unexpected_response_problem(
                response, f"{type(error).__name__}: {error}"
            )
            raise errors.DraftfenceError(problem) from error

    def _send_with_retries(self, request: httpx.Request, retry_seconds: float) -> httpx.Response:
        deadline: float | None = None
        may_have_taken_effect = False
        for attempt in itertools.count():
            delay_seconds = _compute_backoff_seconds(attempt)
            try:
                response = self._http_client.get().send(request)
                if response.status_code not in _RETRYABLE_STATUSES:
                    return response
                problem = _parse_problem(response)
                failure_detail = problem["detail"]
                if response.status_code != httpx.codes.PROXY_AUTHENTICATION_REQUIRED:
                    may_have_taken_effect |= problem.get("may_have_taken_effect", True)
                delay_seconds += problem.get("retry_after_seconds", 0)
            except _TRANSPORT_ERRORS + _NOT_SENT_ERRORS as error:
                failure_detail = f"No response from {request.url.netloc.decode()}: {error!r}."
                may_have_taken_effect |= not isinstance(error, _NOT_SENT_ERRORS)
            # Counted from the first failure, so that a request that timed out is still retried.
            deadline = deadline or time.monotonic() + retry_seconds
            if time.monotonic() + delay_seconds > deadline:
                break
            time.sleep(delay_seconds)
        may_have_taken_effect &= request.method != "GET"
        raise errors.Unavailable(
            {
                "code": "unavailable",
                "detail": failure_detail,
                "may_have_taken_effect": may_have_taken_effect,
            }
        )


def _compute_backoff_seconds(attempt: int) -> float:
    """Returns 0.1 s doubled `attempt` times and capped at 2 s, with up to 50% less as jitter."""
    exponent = min(attempt, 5)
    backoff_seconds: float = min(0.1 * 2**exponent, 2)
    return backoff_seconds * random.uniform(0.5, 1)


def _is_loopback(host: str) -> bool:
    """Also true for 0.0.0.0 and ::, which connect to loopback. Does not resolve `host`."""
    with suppress(OSError):
        # Expands short forms such as 127.1.
        host = socket.inet_ntoa(socket.inet_aton(host))
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.removesuffix(".") == "localhost"
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified


def _decode_object(response: httpx.Response) -> dict[str, Any]:
    body = decode_json(response.content)
    if not isinstance(body, dict):
        raise TypeError("the body is not a JSON object")
    return body


def _parse_problem(response: httpx.Response) -> dict[str, Any]:
    if response.headers.get("Content-Type") == "application/problem+json":
        with suppress(*_PARSE_ERRORS):
            problem = _decode_object(response)
            if errors.is_valid_problem(problem):
                return problem
    return _build_unexpected_response_problem(response, "no valid problem body")


def _build_unexpected_response_problem(response: httpx.Response, reason: str) -> dict[str, Any]:
    target = f"{response.request.method} {response.url.path}"
    detail = f"Unexpected response to {target}, with status {response.status_code}: {reason}."
    return {"code": "unexpected_answer", "detail": detail}
