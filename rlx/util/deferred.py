"""A component that waits for an argument which is known only once the specs are."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Deferred(Generic[T]):
    def __init__(self, kind: type[T], keys: dict[str, Any]) -> None:
        self.kind, self.keys = kind, keys

    def __call__(self, argument: Any, **changed: Any) -> T:
        make: Callable[..., T] = self.kind
        return make(argument, **self.keys | changed)
