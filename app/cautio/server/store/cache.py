"""A cache that is bounded in bytes and loads each entry once, however many threads ask."""

from collections import OrderedDict
from collections.abc import Callable
from threading import Lock
from typing import Generic, TypeVar

Value = TypeVar("Value")
_LOADING_LOCKS = 64


class Cache(Generic[Value]):
    """The least recently used go first. The newest entry stays even if it alone is too large."""

    def __init__(self, most_bytes: int, size_of: Callable[[Value], int]) -> None:
        self._most_bytes, self._size_of = most_bytes, size_of
        self._entries: OrderedDict[str, Value] = OrderedDict()
        self._lock = Lock()
        self._loading = [Lock() for _ in range(_LOADING_LOCKS)]

    def get(self, key: str, load: Callable[[], Value]) -> Value:
        if (found := self._found(key)) is not None:
            return found
        with self._loading[hash(key) % _LOADING_LOCKS]:
            if (found := self._found(key)) is not None:
                return found
            value = load()
            with self._lock:
                self._entries[key] = value
                size = sum(map(self._size_of, self._entries.values()))
                while size > self._most_bytes and len(self._entries) > 1:
                    size -= self._size_of(self._entries.popitem(last=False)[1])
            return value

    def _found(self, key: str) -> Value | None:
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
            return self._entries.get(key)

    def drop(self, prefix: str) -> None:
        with self._lock:
            for key in [key for key in self._entries if key.startswith(prefix)]:
                del self._entries[key]
