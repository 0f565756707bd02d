"""Some of a data set's transitions, to look at."""

import numpy as np
from typing_extensions import TypedDict

from cautio.certificates.certificate import transitions_at
from cautio.certificates.format import CitedTransition
from cautio.data.sample import Sample
from cautio.errors import InvalidInputError

USUAL_ROWS, MOST_ROWS = 2000, 10_000
# Many more would not fit in a URL.
MOST_NAMED_ROWS = 500


class Row(CitedTransition):
    """The `next_state` of a `terminal` row means nothing."""

    terminal: bool


class Rows(TypedDict):
    transitions: list[Row]


def rows_of(sample: Sample, wanted: list[int], limit: int) -> Rows:
    """The wanted rows or, with none, up to `limit` that are spread over the actions and states."""
    count = len(sample.rows)
    places = np.linspace(0, count - 1, min(limit, count)).round().astype(np.int64)
    if wanted:
        found = np.flatnonzero(np.isin(sample.rows, wanted))
        by_row = dict(zip(sample.rows[found].tolist(), found.tolist(), strict=True))
        if missing := [row for row in wanted if row not in by_row]:
            raise InvalidInputError(
                f"Row {missing[0]} is not a transition of this data set.", field="row"
            )
        places = np.array([by_row[row] for row in wanted])
    ends = np.isin(places, sample.terminal).tolist()
    rows = zip(transitions_at(sample, places.tolist()), ends, strict=True)
    found_rows: list[Row] = [{**row, "terminal": is_terminal} for row, is_terminal in rows]
    for row, place in zip(found_rows, places.tolist() if sample.continuous else (), strict=False):
        row["action"] = sample.action_at(place)
    return {"transitions": found_rows}
