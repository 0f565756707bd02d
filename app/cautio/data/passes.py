"""The audits that a sample has passed. A pass holds for all larger constants."""

from collections.abc import Callable, Sequence
from operator import le

# By the name of a check, the constants under which it passed, newest first.
Record = dict[str, list[list[float]]]

_MOST_CONSTANTS = 16
_MOST_CHECKS = 4096


class Passes:
    def __init__(self) -> None:
        self.record: Record = {}
        # A stored data set shares its record with other servers through these two.
        self.load: Callable[[], Record] = dict
        self.save: Callable[[Record], None] = lambda record: None

    def holds(self, check: str, constants: Sequence[float]) -> bool:
        return any(all(map(le, passed, constants)) for passed in self.record.get(check, ()))

    def add(self, check: str, constants: Sequence[float]) -> None:
        if not self.holds(check, constants):
            # A new dictionary, as other threads may be reading the old one.
            passed = [list(constants), *self.record.get(check, ())][:_MOST_CONSTANTS]
            self.record = dict([*self.record.items(), (check, passed)][-_MOST_CHECKS:])

    def refresh(self) -> None:
        for check, passed in self.load().items():
            for constants in reversed(passed):
                self.add(check, constants)

    def share(self) -> None:
        self.save(self.record)
