"""Directs most generated requests to an existing draft, so that they pass the fencing check."""

import itertools
import os
import uuid

import httpx
import schemathesis

DRAFT_CONTENT = {"supplier": "Litware", "currency": "USD", "lines": [{"sku": "A", "quantity": 1}]}
agent_client = httpx.Client(
    base_url=os.environ["DRAFTFENCE_URL"],
    headers={"Authorization": f"Bearer {os.environ['DRAFTFENCE_KEY']}"},
    timeout=60,
)
request_counter = itertools.count()


def is_uuid(text):
    try:
        return bool(uuid.UUID(str(text)))
    except ValueError:
        return False


@schemathesis.hook
def before_call(context, case, kwargs):
    parameters = case.path_parameters or {}
    # Prevents a generated request from revoking an API key that the test itself uses.
    if str(parameters.get("name")).startswith("harness-"):
        parameters["name"] = "nonexistent-api-key"
    # schemathesis would restore the Authorization header of a modified case.
    if case.meta and getattr(case.meta.phase.data, "parameter", None) == "Authorization":
        return
    if not is_uuid(parameters.get("id")):
        return
    # Every fourth request keeps its generated id, which matches no draft.
    if next(request_counter) % 4 == 3:
        return
    is_acquire = case.method == "POST" and case.path.endswith("/lease")
    body = {"content": DRAFT_CONTENT, "lease": None if is_acquire else {}}
    draft = agent_client.post("/v1/drafts", json=body).raise_for_status().json()
    parameters["id"] = draft["id"]
    for header, field in [("Fencing-Token", "token"), ("If-Match", "etag")]:
        if header in (case.headers or {}):
            case.headers[header] = draft[field]
