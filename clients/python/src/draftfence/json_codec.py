"""JSON encoding and decoding that preserves the value of every number."""

import json
import re
import uuid
from decimal import Context, Decimal
from typing import Any, Self

from . import models

_NUMBER_PATTERN = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?")
_CONTEXT_WITHOUT_TRAPS = Context(traps=[])


class JsonNumber(Decimal):
    """A number in `metadata` that `int` and `float` cannot represent exactly.

    It is serialized as its original `literal`, whereas a plain `Decimal`, including the result of
    arithmetic on a `JsonNumber`, is serialized as a string. If the exponent is outside the range
    of `Decimal`, the value is NaN and `literal` is still preserved.
    """

    literal: str

    def __new__(cls, value: str | int | Decimal) -> Self:
        literal = str(value)
        if not _NUMBER_PATTERN.fullmatch(literal):
            raise ValueError(f"`value` must be a JSON number, not {literal!r}")
        number = super().__new__(cls, literal, _CONTEXT_WITHOUT_TRAPS)
        number.literal = literal
        return number

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self.literal,)

    def __repr__(self) -> str:
        return f"JsonNumber({self.literal!r})"


def encode_json(body: object) -> str:
    # `json.dumps` cannot emit a raw literal, so each becomes a string with a random prefix, and
    # is unquoted afterwards.
    prefix = uuid.uuid4().hex

    def serialize_value(value: object) -> object:
        if isinstance(value, JsonNumber):
            return prefix + value.literal
        return models.serialize_value(value)

    quoted_json = json.dumps(body, default=serialize_value)
    # The split removes each opening quote and prefix. A segment's first quote is the closing one.
    head, *segments = quoted_json.split(f'"{prefix}')
    unquoted_segments = [segment.replace('"', "", 1) for segment in segments]
    return head + "".join(unquoted_segments)


def decode_json(content: bytes) -> Any:
    return json.loads(content, parse_int=_parse_int, parse_float=_parse_float)


def _parse_int(literal: str) -> int | JsonNumber:
    try:
        return int(literal)
    except ValueError:  # `literal` has more digits than `sys.get_int_max_str_digits()`.
        return JsonNumber(literal)


def _parse_float(literal: str) -> float | JsonNumber:
    exact_value = JsonNumber(literal)
    float_value = float(literal)
    is_lossless = Decimal(repr(float_value)) == exact_value
    return float_value if is_lossless else exact_value
