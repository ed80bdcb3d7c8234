"""Drafts and their content. Money and quantities are `Decimal`, serialized as strings."""

from dataclasses import asdict, dataclass, field, fields
from datetime import date, datetime
from decimal import Decimal
from typing import Any, TypeVar

T = TypeVar("T")


@dataclass
class Line:
    sku: str
    quantity: Decimal | int
    unit_cost: Decimal | None = None
    """None means unknown, not zero."""
    description: str | None = None
    reason: str | None = None
    """The agent's reason for ordering this line. Shown to the merchant, not the supplier."""
    unit: str | None = None
    supplier_sku: str | None = None
    barcode: str | None = None
    pack_size: Decimal | int | None = None
    min_quantity: Decimal | int | None = None
    on_hand: Decimal | int | None = None
    on_order: Decimal | int | None = None
    daily_sales: Decimal | int | None = None
    lead_time_days: int | None = None


@dataclass
class Content:
    supplier: str
    currency: str
    lines: list[Line] = field(default_factory=list)
    destination: str | None = None
    order_by: date | None = None
    expected_on: date | None = None
    rationale: str | None = None
    """Shown to the merchant, not the supplier."""
    supplier_note: str | None = None
    """Printed on the order."""
    metadata: Any = None
    """Any JSON. A number is read as `JsonNumber` if `int` and `float` cannot represent it."""


@dataclass(frozen=True)
class DraftHead:
    """The fields that `Draft` and `ListedDraft` share."""

    id: str
    number: str
    merchant: str
    reference: str | None
    status: str
    revision: int
    etag: str
    high_water_generation: int
    total: Decimal
    unpriced_lines: int
    feedback: str | None
    """The merchant's comment on returning the draft."""
    created_at: datetime
    updated_at: datetime


@dataclass(frozen=True)
class Draft(DraftHead):
    content: Content


@dataclass(frozen=True)
class ListedDraft(DraftHead):
    supplier: str
    currency: str
    line_count: int
    flags: list[str]


@dataclass(frozen=True)
class Saved:
    revision: int
    etag: str
    total: Decimal


def parse_model(model_class: type[T], data: dict[str, Any]) -> T:
    """Ignores unknown fields in `data`, for compatibility with newer servers."""
    field_names = [field.name for field in fields(model_class)]  # type: ignore[arg-type]
    arguments = {name: _parse_field(name, data[name]) for name in field_names if name in data}
    return model_class(**arguments)


def parse_for_draft(model_class: type[T], draft_id: str, data: dict[str, Any]) -> T:
    """Like `parse_model`, but raises `ValueError` unless the `id` in `data` is `draft_id`."""
    check_field(data, "id", draft_id)
    return parse_model(model_class, data)


def check_field(data: dict[str, Any], name: str, expected: object) -> None:
    if data[name] != expected:
        raise ValueError(f"`{name}` is {data[name]!r}, expected {expected!r}")


def _parse_field(name: str, value: Any) -> Any:
    match name:
        case "quantity" | "unit_cost" | "pack_size" | "min_quantity" | "total":
            return Decimal(value)
        case "on_hand" | "on_order" | "daily_sales":
            return Decimal(value)
        case "order_by" | "expected_on":
            return date.fromisoformat(value)
        case "created_at" | "updated_at":
            return datetime.fromisoformat(value)
        case "content":
            return parse_model(Content, value)
        case "lines":
            return [parse_model(Line, line) for line in value]
    return value


def serialize_value(value: object) -> object:
    """Converts `value` to a JSON-serializable type, as the `default` hook of `json.dumps`."""
    if isinstance(value, Content):
        return asdict(value, dict_factory=_omit_none_values)
    if isinstance(value, Decimal | date):
        return str(value)
    raise TypeError(f"a value of type {type(value).__name__} is not JSON serializable")


def _omit_none_values(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: value for name, value in pairs if value is not None}
