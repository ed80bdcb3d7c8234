"""A takeover, through the official MCP SDK's client."""

import asyncio
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


@asynccontextmanager
async def connect_client(server, name, mode):
    url = f"{server.url}/mcp"
    headers = {"Authorization": f"Bearer {server.create_key(name)}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=60) as http_client,
        Client(streamable_http_client(url, http_client=http_client), mode=mode) as client,
    ):
        yield client


def build_order(quantity):
    return {"supplier": "Litware", "currency": "USD", "lines": [{"sku": "A", "quantity": quantity}]}


async def run_takeover(server, mode):
    async with (
        connect_client(server, "a", mode) as agent_a,
        connect_client(server, "b", mode) as agent_b,
    ):
        assert len((await agent_a.list_tools()).tools) == 9
        create_result = await agent_a.call_tool(
            "create_draft", {"content": build_order(1), "lease": {"ttl_seconds": 1}}
        )
        draft_arguments = {"draft_id": create_result.structured_content["id"]}
        await asyncio.sleep(1.1)
        claim_result = await agent_b.call_tool("claim_next_draft")

        def save_revision(client, grant, quantity):
            token = grant.structured_content["token"]
            arguments = {**draft_arguments, "token": token, "content": build_order(quantity)}
            return client.call_tool("save_revision", arguments)

        assert not (await save_revision(agent_b, claim_result, 48)).is_error
        save_result = await save_revision(agent_a, create_result, 480)
        get_result = await agent_a.call_tool("get_draft", draft_arguments)
        return save_result, get_result


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_save_with_stale_token_returns_tool_error(server, mode):
    save_result, get_result = asyncio.run(run_takeover(server, mode))

    assert save_result.is_error
    assert save_result.structured_content["code"] == "stale_token"
    assert "Stop." in save_result.content[0].text
    draft = get_result.structured_content
    assert draft["content"]["lines"][0]["quantity"] == "48"
    assert server.get_history(draft["id"])[2:] == ["takeover/expired", "rejection/stale_token"]
