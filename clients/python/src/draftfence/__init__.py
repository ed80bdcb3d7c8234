"""A client for agents that write purchase-order drafts to draftfence."""

from .client import Client
from .errors import (
    DraftfenceError,
    DraftLost,
    DraftNotOpen,
    InvalidRequest,
    LeaseHeld,
    ReferenceTaken,
    Unavailable,
)
from .json_codec import JsonNumber
from .lease import Lease
from .models import Content, Draft, DraftHead, Line, ListedDraft, Saved

__all__ = [
    "Client",
    "Content",
    "Draft",
    "DraftHead",
    "DraftLost",
    "DraftNotOpen",
    "DraftfenceError",
    "InvalidRequest",
    "JsonNumber",
    "Lease",
    "LeaseHeld",
    "Line",
    "ListedDraft",
    "ReferenceTaken",
    "Saved",
    "Unavailable",
]
