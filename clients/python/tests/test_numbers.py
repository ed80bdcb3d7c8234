"""Numbers in `metadata` keep their value when a draft is read and saved back."""

import json
import pickle
from decimal import Decimal, FloatOperation, InvalidOperation, localcontext

import httpx
import pytest

import draftfence
from draftfence import Content

EXACT_LITERALS = ["0", "-7", "9" * 400, "0.1", "1.50", "1E2", "5e-324", "1.7976931348623157e308"]
INEXACT_LITERALS = [
    *["0.1234567890123456789012", "9007199254740993.0", "1e-399", "-1E-400", "4.9e-324"],
    # Normalizing either of these would exceed the server's limit on the exponent or the length.
    *["0.001e-400", "1" * 396 + "e-99"],
]
# The server rejects these, but a store written by version 0.1.0 may contain them.
LEGACY_LITERALS = ["9" * 5000, "1e999", "-1e999", "1e-999", "1e" + "9" * 30, "1e-" + "9" * 30]


def create_draft(server, metadata_json):
    content = f'{{"supplier": "L", "currency": "USD", "lines": [], "metadata": {metadata_json}}}'
    response = server.admin.post(
        "/v1/drafts",
        content=f'{{"content": {content}}}',
        headers={
            "Authorization": f"Bearer {server.create_key('writer')}",
            "Content-Type": "application/json",
        },
    )
    return response.raise_for_status().json()["id"]


def test_metadata_numbers_round_trip(server, client):
    literals = EXACT_LITERALS + INEXACT_LITERALS
    draft_id = create_draft(server, f'{{"numbers": [{",".join(literals)}]}}')

    with client.lease(draft_id) as lease:
        lease.save(pickle.loads(pickle.dumps(lease.draft.content)))

    stored_draft = server.admin.get(f"/v1/drafts/{draft_id}").json(parse_float=Decimal)
    assert stored_draft["revision"] == 2
    assert stored_draft["content"]["metadata"]["numbers"] == [
        Decimal(literal) for literal in literals
    ]


def test_only_inexact_literals_decode_as_json_number(server, client):
    draft_id = create_draft(server, f"[{','.join(EXACT_LITERALS + INEXACT_LITERALS)}]")

    with localcontext(prec=3, traps=[FloatOperation, InvalidOperation]):
        numbers = client.get(draft_id).content.metadata

    expected = [json.loads(literal) for literal in EXACT_LITERALS]
    expected += [draftfence.JsonNumber(literal) for literal in INEXACT_LITERALS]
    assert [type(number) for number in numbers] == [type(number) for number in expected]
    assert numbers == expected


@pytest.mark.parametrize("literal", LEGACY_LITERALS, ids=lambda literal: literal[:12])
def test_legacy_literal_round_trips(server, proxy, proxied_client, literal):
    """The proxy substitutes the number in both directions, so the server never receives it."""
    placeholder = '"placeholder"'
    draft_id = create_draft(server, f"[{placeholder}]")

    def substitute_number(request):
        content = request.content.decode().replace(f"[{literal}]", f"[{placeholder}]")
        request.headers.pop("Content-Length", None)
        response = proxy.forward_request(
            httpx.Request(request.method, request.url, headers=request.headers, content=content)
        )
        text = response.text.replace(placeholder, literal)
        return httpx.Response(response.status_code, text=text)

    proxy.handler = substitute_number
    lease = proxied_client.lease(draft_id)
    lease.save(lease.draft.content)

    assert f'"metadata": [{literal}]' in proxy.requests[-1].content.decode()


def test_plain_decimal_serializes_as_string(client):
    draft = client.create(Content("Litware", "USD", metadata=[Decimal("1.50"), "1e-399"]))

    assert draft.content.metadata == ["1.50", "1e-399"]


@pytest.mark.parametrize("value", ["NaN", "Infinity", "1_000", ".5", "01", "1\n", '1, "a": 2'])
def test_json_number_rejects_invalid_literal(value):
    with pytest.raises(ValueError, match="must be a JSON number"):
        draftfence.JsonNumber(value)
