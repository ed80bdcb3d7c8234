"""State that a forked child must not share with its parent."""

import os
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class ProcessLocal(Generic[T]):
    """Holds one result of `factory` per process.

    It takes no lock, since a child would inherit it in the locked state if another thread held it
    at the fork. A child keeps its parent's value referenced, so no finalizer runs on it.
    """

    def __init__(self, factory: Callable[[], T]) -> None:
        self._factory = factory
        self._value_by_pid = {os.getpid(): factory()}

    def get(self) -> T:
        pid = os.getpid()
        if pid not in self._value_by_pid:
            # `setdefault` is atomic, so threads that race here all get the same value.
            self._value_by_pid.setdefault(pid, self._factory())
        return self._value_by_pid[pid]
