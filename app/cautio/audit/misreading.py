"""Rows that may have been misread. A contradiction among them calls for no larger constant."""

from typing import NamedTuple

import numpy as np

from cautio.data.jumps import SURPRISING, misses_of
from cautio.data.sample import Sample
from cautio.errors import ContradictionError
from cautio.numerics.arrays import Ints

_AT_AN_END = (
    "is the last of its episode, and the log fits the assumptions without such rows. If the "
    'episode terminated there, name the column that says so: {"terminal": "…"} in columns. If the '
    "row holds only the last observation, upload with padding=true. If its successor is the next "
    'episode\'s first state, upload with jumps="ends".'
)
_AT_A_JUMP = (
    "takes its successor from the next row, far from where the others lead, and the log fits the "
    "assumptions without such rows. A new run may start there: name the column that marks runs "
    'in columns, or upload with jumps="ends". If the jump is real, leave it out of the region.'
)


class Doubts(NamedTuple):
    rows: Ints  # all of this kind
    row: int  # the one in the contradiction
    reason: str

    def explaining(self, error: ContradictionError) -> ContradictionError:
        facts = {name: error.facts[name] for name in ("action", "rows") if name in error.facts}
        return ContradictionError(
            f"Rows {error.facts['rows']} contradict {error.facts['field']}, but the log may have "
            f"been misread. Row {self.row} {self.reason}",
            field="dataset",
            **facts,
        )


def doubtful_rows(whole: Sample, cited: list[int]) -> Doubts | None:
    """The kind of doubtful row that one of the `cited` is, if any."""
    last = np.setdiff1d(whole.course.last_rows, whole.rows[whole.terminal])
    kinds = [(last, _AT_AN_END)] if 2 * len(last) <= len(whole.rows) else []
    if whole.course.is_series and cited:
        table, d = whole.tree.table, whole.dimension
        is_linked, codes = np.ones(len(table), bool), whole.codes_of(np.arange(len(table)))
        is_linked[whole.terminal] = False
        size = misses_of(table[:, :d], table[:, d:-1], codes, table[:, :0], is_linked, True).size
        jumps = whole.rows[is_linked & (size > SURPRISING / 2)]
        kinds.append((jumps, _AT_A_JUMP))
    for rows, reason in kinds:
        for row in np.intersect1d(cited, rows)[:1].tolist():
            return Doubts(np.concatenate([own for own, _ in kinds]), row, reason)
    return None
