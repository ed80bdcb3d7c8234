"""Submits one draft purchase order per supplier, computed from a stock CSV file.

Repeated or concurrent runs for the same period create no duplicate order. The environment
variables DRAFTFENCE_URL and DRAFTFENCE_KEY set the server URL and the API key.
"""

import argparse
import csv
import io
import os
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import stock

from draftfence import (
    Client,
    Content,
    DraftfenceError,
    DraftLost,
    DraftNotOpen,
    LeaseHeld,
    ReferenceTaken,
)


def build_orders(items: list[stock.StockItem], currency: str) -> list[Content]:
    order_by_supplier: dict[str, Content] = {}
    for item in items:
        if line := item.build_order_line():
            rationale = "These items will be below their reorder points by the time they arrive."
            empty_order = Content(item.supplier, currency, rationale=rationale)
            order = order_by_supplier.setdefault(item.supplier, empty_order)
            order.lines.append(line)
    return list(order_by_supplier.values())


def submit_order(
    client: Client, order: Content, options: argparse.Namespace, wait_seconds: int
) -> str:
    """Creates or finds the draft for `order`, submits it, and returns a status message.

    Raises `LeaseHeld` if another process still holds the lease after `wait_seconds`.
    """
    try:
        # References are unique, so all runs for this period and supplier use the same draft.
        reference = f"reorder/{options.period}/{order.supplier}"
        draft_id = client.create(Content(order.supplier, order.currency), reference=reference).id
    except ReferenceTaken as error:
        draft_id = error.draft_id
    try:
        with client.lease(
            draft_id, holder=options.holder, ttl_seconds=options.ttl, wait_seconds=wait_seconds
        ) as lease:
            if any(client.events(draft_id, kind="returned")):
                return (
                    "skipped, since a merchant returned the draft and this agent cannot revise it"
                )
            time.sleep(options.think)
            lease.save(order)
            draft = lease.submit()
            message = f"submitted {draft.number} for {draft.total} {order.currency}"
            if draft.unpriced_lines:
                message += f", with {draft.unpriced_lines} unpriced"
            return message
    except DraftNotOpen:
        return "already filed"
    except DraftLost as error:
        # Do not acquire the draft again: resending `order` would overwrite newer content.
        return f"lost the draft ({error.code}); plan discarded"


def submit_orders(client: Client, orders: list[Content], options: argparse.Namespace) -> None:
    deferred_orders = []
    for order in orders:
        try:
            message = submit_order(client, order, options, wait_seconds=0)
            print(f"{order.supplier}: {message}", flush=True)
        except LeaseHeld:
            deferred_orders.append(order)
    # If the other process has stopped renewing, its lease expires within `options.ttl` seconds.
    for order in deferred_orders:
        try:
            message = submit_order(client, order, options, wait_seconds=options.ttl + 1)
        except LeaseHeld:
            message = "another agent still holds the lease"
        print(f"{order.supplier}: {message}", flush=True)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "stock", type=Path, help=f"a CSV file with the columns {', '.join(stock.COLUMNS)}"
    )
    parser.add_argument(
        "--currency", default="USD", help="the currency of unit_cost (default: USD)"
    )
    parser.add_argument(
        "--period",
        default=f"{datetime.now(UTC):%G-W%V}",
        help="the ordering period (default: the current ISO week, in UTC)",
    )
    parser.add_argument(
        "--holder",
        default=f"reorder-{os.getpid()}",
        help="the lease holder's name in the audit log",
    )
    parser.add_argument(
        "--ttl", type=int, default=60, help="the lease TTL in seconds (default: 60)"
    )
    parser.add_argument(
        "--think",
        type=float,
        default=0,
        help="seconds to sleep before each save, to simulate model latency",
    )
    parser.add_argument(
        "--dry-run", action="store_true", help="print the order lines, and create no drafts"
    )
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    # Escape characters that stdout cannot encode, so that a supplier name cannot abort the run.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        items, ignored_columns = stock.read_stock_file(options.stock)
    except (OSError, csv.Error, stock.StockFileError) as error:
        sys.exit(f"error: {options.stock}: {error}")
    if ignored_columns:
        print(f"ignoring the columns {', '.join(ignored_columns)}", file=sys.stderr)
    orders = build_orders(items, options.currency)
    if not orders:
        print(f"None of the {len(items)} items needs ordering.")
    elif options.dry_run:
        for order in orders:
            for line in order.lines:
                print(f"{order.supplier}: {line.quantity} of {line.sku}. {line.reason}")
    else:
        try:
            with Client() as client:
                submit_orders(client, orders, options)
        except (DraftfenceError, ValueError) as error:
            sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
