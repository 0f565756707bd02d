"""States that are given by the names of their coordinates."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from cautio.errors import InvalidInputError

_STATES, _BOXES = ("initial_state", "scale"), ("region", "box")


def in_order(fields: Mapping[str, Any], coordinates: Callable[[], Sequence[str]]) -> dict[str, Any]:
    """Mappings, series and data frames become lists. A region may leave coordinates open."""

    def listed(state: Any, field: str, may_be_open: bool = False) -> Any:
        # A series with a default index has no names.
        if not hasattr(state, "keys") or not all(isinstance(key, str) for key in state.keys()):  # noqa: SIM118
            return state
        named, names = dict(state.items()), coordinates()
        faults = [f"has {name!r}" for name in named if name not in names]
        faults += [f"lacks {name!r}" for name in names if name not in named and not may_be_open]
        if faults:
            detail = f"{field} {faults[0]}. The log's coordinates are {', '.join(names)}."
            raise InvalidInputError(detail, field=field)
        return [named.get(name) for name in names]

    ordered = {f: listed(fields[f], f) for f in _STATES if f in fields}
    for box in (box for box in _BOXES if isinstance(fields.get(box), Mapping)):
        sides = fields[box].items()
        ordered[box] = {side: listed(v, f"{box}.{side}", box == "region") for side, v in sides}
    states = fields.get("initial_states")
    if hasattr(states, "columns") and all(isinstance(name, str) for name in states.columns):  # type: ignore[union-attr]
        columns = listed({name: [*states[name]] for name in states.columns}, "initial_states")  # type: ignore[index, union-attr]
        ordered["initial_states"] = [*zip(*columns, strict=True)]
    elif isinstance(states, list | tuple):
        ordered["initial_states"] = [
            listed(x, f"initial_states[{i}]") for i, x in enumerate(states)
        ]
    return {**fields, **ordered}
