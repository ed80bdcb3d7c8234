"""Runs the example agent as a subprocess."""

import os
import signal
import subprocess
import sys

import pytest
from conftest import REPOSITORY_ROOT, wait_until

EXAMPLE_DIRECTORY = REPOSITORY_ROOT / "examples/reorder"
STOCK_CSV = (EXAMPLE_DIRECTORY / "stock.csv").read_text(encoding="utf-8")
EXPECTED_ORDERS = {
    "Harbour Roasters": [("0017", "36"), ("0021", "24")],
    "Fold & Seal, Ltd.": [("CUP-08", "5000")],
    "Café Crème SARL": [("SYR-VAN", "6")],
}


@pytest.fixture
def start_agent(server, tmp_path):
    environment = {
        **os.environ,
        "DRAFTFENCE_URL": server.url,
        "DRAFTFENCE_KEY": server.create_key("bot"),
    }
    processes = []

    def start_process(*options, stock=STOCK_CSV):
        path = tmp_path / f"stock-{len(processes)}.csv"
        path.write_bytes(stock if isinstance(stock, bytes) else stock.encode())
        command = [
            sys.executable,
            EXAMPLE_DIRECTORY / "reorder.py",
            path,
            "--period",
            "test",
            *options,
        ]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        processes.append(subprocess.Popen(command, env=environment, text=True, **pipes))
        return processes[-1]

    yield start_process
    for process in processes:
        process.kill()


def wait_for_exit(process, expected_exit_code=0):
    output, _ = process.communicate(timeout=120)
    assert process.returncode == expected_exit_code, output
    return output


def get_submitted_orders(server):
    drafts = [
        server.admin.get(f"/v1/drafts/{item['id']}").json()
        for item in server.list_items("/v1/drafts")
    ]
    assert {(draft["status"], draft["revision"]) for draft in drafts} == {("submitted", 2)}
    contents = [draft["content"] for draft in drafts]
    assert all(line["reason"] for content in contents for line in content["lines"])
    orders = {
        content["supplier"]: [(line["sku"], line["quantity"]) for line in content["lines"]]
        for content in contents
    }
    assert len(orders) == len(drafts), "a supplier has two drafts"
    return orders


def test_concurrent_and_repeated_runs_create_one_order_per_supplier(server, start_agent):
    for process in [start_agent("--think", "0.2"), start_agent("--think", "0.2")]:
        wait_for_exit(process)

    assert wait_for_exit(start_agent()).count("already filed") == len(EXPECTED_ORDERS)
    assert get_submitted_orders(server) == EXPECTED_ORDERS


def test_paused_agent_cannot_save_after_takeover(server, start_agent):
    def list_leased_drafts():
        return [draft for draft in server.list_items("/v1/drafts") if draft["lease"]]

    outdated_stock = STOCK_CSV.replace("Roasters,14,", "Roasters,-400,")
    paused_agent = start_agent(
        "--holder", "paused", "--ttl", "2", "--think", "5", stock=outdated_stock
    )
    (draft,) = wait_until(list_leased_drafts)
    paused_agent.send_signal(signal.SIGSTOP)

    wait_for_exit(start_agent("--holder", "successor"))
    paused_agent.send_signal(signal.SIGCONT)

    assert "lost the draft (stale_token)" in wait_for_exit(paused_agent)
    assert get_submitted_orders(server) == EXPECTED_ORDERS
    (takeover,) = server.list_items("/v1/audit", kind="takeover")
    assert (takeover["previous_holder"], takeover["holder"]) == ("paused", "successor")
    rejections = server.list_items("/v1/audit", kind="rejection")
    (stale_save,) = [rejection for rejection in rejections if rejection["attempted_total"]]
    assert (stale_save["draft_id"], stale_save["holder"]) == (draft["id"], "paused")
    assert (stale_save["reason"], stale_save["attempted_total"]) == ("stale_token", "5340.90")


def test_returned_draft_is_not_resubmitted(server, start_agent):
    wait_for_exit(start_agent())
    server.decide_draft(server.list_items("/v1/drafts")[0]["id"], "return")

    assert "skipped, since a merchant returned" in wait_for_exit(start_agent())
    assert len(server.list_items("/v1/drafts", status="open")) == 1


def test_semicolon_csv_with_decimal_commas_is_parsed(server, start_agent):
    stock = (
        "\ufeffStock\r\n\r\nSKU;Supplier;On hand;Reorder point;Unit cost\r\nA1;Ö;1;13;4,75\r\n;;;;"
    )

    assert "57.00 EUR" in wait_for_exit(start_agent("--currency", "EUR", stock=stock))
    assert get_submitted_orders(server) == {"Ö": [("A1", "12")]}


@pytest.mark.parametrize(
    ("stock", "expected_message"),
    [
        (STOCK_CSV.replace("1800", '"1,800"'), "line 5: on_hand is '1,800', which is ambiguous"),
        (STOCK_CSV.replace("0018", "0017"), "line 3: duplicate sku 0017"),
        (STOCK_CSV.replace("on_hand", "stock"), "must have the column on_hand"),
        (STOCK_CSV.encode("cp1252"), "not UTF-8"),
    ],
    ids=["ambiguous_number", "duplicate_sku", "missing_column", "invalid_encoding"],
)
def test_invalid_stock_file_creates_no_draft(server, start_agent, stock, expected_message):
    assert expected_message in wait_for_exit(start_agent(stock=stock), expected_exit_code=1)
    assert server.list_items("/v1/drafts") == []
