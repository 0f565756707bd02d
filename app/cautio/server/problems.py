"""Errors as RFC 9457 problem documents."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from cautio.assumptions.declared import Action
from cautio.certificates.format import Bracket, OpenBox
from cautio.operations.edges import Remedy


class FieldError(TypedDict):
    field: str
    message: str


class Contradiction(TypedDict, total=False):
    """Rows that break a constant. Either smallest value would let all the data pass."""

    field: str
    action: Action
    rows: list[int]
    smallest_constant: float | None
    smallest_tolerance: float
    complete: bool


class ProblemDocument(Contradiction):
    """`type` is stable. `detail` says what to change, and `field` and `row` where."""

    type: str
    title: str
    status: int
    detail: str
    row: NotRequired[int]
    line: NotRequired[int]
    column: NotRequired[str]
    episode: NotRequired[str]
    limit: NotRequired[float]
    job: NotRequired[str]
    step: NotRequired[int]
    steps_covered: NotRequired[int]
    coordinate: NotRequired[int]
    coordinate_name: NotRequired[str]
    side: NotRequired[Literal["low", "high"]]
    edge: NotRequired[float]
    interval: NotRequired[Bracket]
    distance: NotRequired[float]
    radius: NotRequired[float]
    max_distance_to_data: NotRequired[float]
    remedies: NotRequired[list[Remedy]]
    region: NotRequired[OpenBox]
    errors: NotRequired[list[FieldError]]
    contradictions: NotRequired[list[Contradiction]]
