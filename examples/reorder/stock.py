"""Parses a stock CSV file, and computes the order quantity of each item."""

import csv
import io
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, fields
from decimal import Decimal
from pathlib import Path

from draftfence import Line

REQUIRED_COLUMNS = ["sku", "supplier", "on_hand", "reorder_point"]
TEXT_COLUMNS = ["sku", "supplier", "description"]
DELIMITERS = ",;\t|"


class StockFileError(Exception):
    """The stock file is invalid or ambiguous."""


@dataclass
class StockItem:
    sku: str
    supplier: str
    on_hand: Decimal
    reorder_point: Decimal
    description: str | None = None
    on_order: Decimal = Decimal(0)
    daily_sales: Decimal = Decimal(0)
    lead_time_days: Decimal = Decimal(0)
    min_quantity: Decimal | None = None
    pack_size: Decimal | None = None
    unit_cost: Decimal | None = None

    def build_order_line(self) -> Line | None:
        """Returns a line that restores stock to `reorder_point` at the end of `lead_time_days`.

        Returns None if the projected stock is already at or above `reorder_point`.
        """
        lead_time_demand = self.daily_sales * self.lead_time_days
        shortfall = self.reorder_point + lead_time_demand - self.on_hand - self.on_order
        if shortfall <= 0:
            return None
        reason = f"{self.on_hand} on hand and {self.on_order} on order"
        if lead_time_demand:
            reason += f", less {lead_time_demand} to be sold in {self.lead_time_days} days,"
        reason += f" is {shortfall} short of the reorder point of {self.reorder_point}."
        if self.min_quantity and shortfall < self.min_quantity:
            reason += f" The supplier's minimum is {self.min_quantity}."
        pack_size = self.pack_size or 1
        required_quantity = max(shortfall, self.min_quantity or 0)
        pack_count = math.ceil(required_quantity / pack_size)
        return Line(
            sku=self.sku,
            quantity=pack_count * pack_size,
            unit_cost=self.unit_cost,
            description=self.description,
            reason=reason,
            pack_size=self.pack_size,
            min_quantity=self.min_quantity,
            on_hand=self.on_hand,
            on_order=self.on_order,
            daily_sales=self.daily_sales,
            lead_time_days=math.ceil(self.lead_time_days),
        )


COLUMNS = [field.name for field in fields(StockItem)]


def read_stock_file(path: Path) -> tuple[list[StockItem], list[str]]:
    """Returns the items in the CSV file at `path`, and the names of its ignored columns."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise StockFileError("the file is not UTF-8; save it as CSV UTF-8") from None
    for delimiter in DELIMITERS:
        rows = _iterate_rows(text, delimiter)
        if header := _find_header(rows):
            break
    else:
        raise StockFileError(f"no header row has the columns {', '.join(REQUIRED_COLUMNS)}")
    for name in COLUMNS:
        is_duplicate = header.count(name) > 1
        is_missing = name in REQUIRED_COLUMNS and name not in header
        if is_duplicate or is_missing:
            raise StockFileError(f"the header must have the column {name} once")

    item_by_sku: dict[str, StockItem] = {}
    for line_number, row in rows:
        try:
            item = _parse_item(header, row, delimiter)
            if item.sku in item_by_sku:
                raise StockFileError(f"duplicate sku {item.sku}, which would be ordered twice")
            item_by_sku[item.sku] = item
        except StockFileError as error:
            raise StockFileError(f"line {line_number}: {error}") from None
    ignored_columns = [name for name in header if name and name not in COLUMNS]
    return list(item_by_sku.values()), ignored_columns


def _iterate_rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yields the line number and the stripped cells of each non-blank row."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        cells = [cell.strip() for cell in row]
        if any(cells):
            yield reader.line_num, cells


def _find_header(rows: Iterator[tuple[int, list[str]]]) -> list[str] | None:
    """Consumes `rows` through the first with a `sku` cell, and returns its normalized names.

    Earlier rows, such as a title, are skipped.
    """
    for _, row in rows:
        column_names = [re.sub(r"[\s-]+", "_", cell.lower()) for cell in row]
        if "sku" in column_names:
            return column_names
    return None


def _parse_item(header: list[str], row: list[str], delimiter: str) -> StockItem:
    extra_cells = row[len(header) :]
    if any(extra_cells):
        raise StockFileError(
            f"the row has more cells than the header; quote text that contains {delimiter!r}"
        )
    cells = {name: cell for name, cell in zip(header, row, strict=False) if cell}
    for name in REQUIRED_COLUMNS:
        if name not in cells:
            raise StockFileError(f"the required column {name} is empty")
    numeric_columns = [name for name in COLUMNS if name in cells and name not in TEXT_COLUMNS]
    numbers = {name: _parse_number(name, cells[name], delimiter) for name in numeric_columns}
    return StockItem(
        cells["sku"], cells["supplier"], description=cells.get("description"), **numbers
    )


def _parse_number(column: str, cell: str, delimiter: str) -> Decimal:
    sign_pattern = "-?" if column == "on_hand" else ""
    number_pattern = rf"{sign_pattern}([0-9]+|[0-9]*[.,][0-9]+)([eE][+-]?[0-9]{{1,2}})?"
    if not re.fullmatch(number_pattern, cell):
        raise StockFileError(f"{column} is {cell!r}; write a plain number, such as 1200 or 4.75")
    # In a semicolon-delimited file, "." may also be a thousands separator.
    thousands_separators = ",." if delimiter == ";" else ","
    ambiguous_pattern = rf"-?[1-9][0-9]{{0,2}}[{thousands_separators}][0-9]{{3}}"
    if re.fullmatch(ambiguous_pattern, cell):
        integer = re.sub("[.,]", "", cell)
        raise StockFileError(
            f"{column} is {cell!r}, which is ambiguous; write {integer} or {cell}0"
        )
    # Remove trailing zeros and the exponent, since the number is printed in `Line.reason`.
    normalized = Decimal(cell.replace(",", ".")).normalize()
    return Decimal(f"{normalized:f}")
