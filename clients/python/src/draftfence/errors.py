"""The exceptions for error responses and transport failures."""

from typing import Any


class DraftfenceError(Exception):
    """A request failed. `code` is stable, `detail` is the message, and `problem` is the body."""

    def __init__(self, problem: dict[str, Any]) -> None:
        super().__init__(problem)
        self.problem = problem
        self.code: str = problem["code"]
        self.detail: str = problem["detail"]

    def __str__(self) -> str:
        return f"{self.code}: {self.detail}"


class DraftLost(DraftfenceError):
    """This agent no longer holds the draft. Discard the plan; do not acquire again to resend it."""


class LeaseHeld(DraftfenceError):
    """The draft cannot be acquired now, since it has an unexpired lease."""


class DraftNotOpen(DraftfenceError):
    """The draft cannot be acquired: it was submitted, decided or deleted."""


class ReferenceTaken(DraftfenceError):
    """The `reference` is already used by the draft with the id `draft_id`."""

    @property
    def draft_id(self) -> str:
        return str(self.problem["id"])


class InvalidRequest(DraftfenceError):
    """The request failed validation, and changed nothing."""

    @property
    def faults(self) -> list[tuple[str, str]]:
        """The JSON Pointer and the message of each validation error."""
        return [(error["pointer"], error["detail"]) for error in self.problem.get("errors", [])]


class Unavailable(DraftfenceError):
    """Every attempt within `retry_seconds` failed."""

    @property
    def may_have_taken_effect(self) -> bool:
        return bool(self.problem["may_have_taken_effect"])


_ERROR_CLASS_BY_CODE = {
    "lease_held": LeaseHeld,
    "draft_not_open": DraftNotOpen,
    "draft_deleted": DraftNotOpen,
    "reference_taken": ReferenceTaken,
    "invalid_request": InvalidRequest,
    "stale_token": DraftLost,
    "grant_ended": DraftLost,
    "epoch_ended": DraftLost,
    "generation_reused": DraftLost,
    # The client never modifies a token, so this means that a database restore removed the epoch
    # that signed it.
    "invalid_token": DraftLost,
}


def is_valid_problem(problem: dict[str, Any]) -> bool:
    """Returns whether every field of `problem` that the client reads is valid."""
    defaults = {
        "errors": [],
        "may_have_taken_effect": True,
        "rejected_as": "",
        "retry_after_seconds": 0,
    }
    match defaults | problem:
        case {
            "code": str(code),
            "detail": str(),
            "errors": list(validation_errors),
            "may_have_taken_effect": bool(),
            "rejected_as": str(),
            "retry_after_seconds": int(retry_after_seconds),
        }:
            is_delay_in_range = 0 <= retry_after_seconds < 2**63
            has_required_id = code != "reference_taken" or "id" in problem
            are_errors_well_formed = all(
                isinstance(error, dict) and error.keys() >= {"pointer", "detail"}
                for error in validation_errors
            )
            return is_delay_in_range and has_required_id and are_errors_well_formed
    return False


def create_error(problem: dict[str, Any], *, is_fenced: bool) -> DraftfenceError:
    # `rate_limited` replaces a rejection, and has that rejection's code in `rejected_as`.
    code = problem.get("rejected_as", problem["code"])
    error_class = _ERROR_CLASS_BY_CODE.get(code, DraftfenceError)
    # A fenced request gets `not_found` if a database restore removed the draft.
    if is_fenced and (error_class is DraftNotOpen or code == "not_found"):
        error_class = DraftLost
    return error_class(problem)
