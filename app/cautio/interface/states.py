"""States that are given by the names of their coordinates. No name is ever passed over."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from cautio.errors import InvalidInputError

_STATES, _BOXES = (
    ("initial_state", "state", "scale", "sensor_error"),
    ("region", "box", "initial_set"),
)


def by_name(value: Any) -> dict[Any, Any] | None:
    """The fields of a record, or the columns of a table, if they have labels."""
    if hasattr(value, "_asdict"):
        return dict(value._asdict())
    names = getattr(getattr(value, "dtype", None), "names", None)
    for attribute in ("column_names", "columns"):
        names = getattr(value, attribute, None) if names is None else names
    names = value.keys() if names is None and hasattr(value, "keys") else names
    return None if names is None else {name: value[name] for name in names}


def added_names(fields: Mapping[str, Any]) -> list[str]:
    """Of the coordinates that follow the logged ones: the filters' stages, or the angles."""
    if isinstance(filters := fields.get("filters"), list) and filters:
        counts = (
            (own.get("name"), own.get("length", 1)) for own in filters if isinstance(own, Mapping)
        )
        return [
            f"{name}{k + 1}"
            for name, count in counts
            if count in range(100)
            for k in range(int(count))
        ]
    listed = fields.get("angles")
    return (
        [str(own.get("name")) for own in listed if isinstance(own, Mapping)]
        if isinstance(listed, list)
        else []
    )


def in_order(fields: Mapping[str, Any], coordinates: Callable[[], Sequence[str]]) -> dict[str, Any]:
    """Records and tables become lists. A region may leave coordinates open."""

    angles = added_names(fields)

    def listed(state: Any, field: str, may_be_open: bool = False) -> Any:
        if (labelled := by_name(state)) is None:
            return state
        named, names = {str(key): value for key, value in labelled.items()}, [*coordinates()]
        names += angles if may_be_open and named.keys() & angles else []
        if [*labelled] == [*range(len(labelled))] and named.keys() != set(names):
            # A default index only counts.
            return [*labelled.values()]
        faults = [f"has {name!r}" for name in named if name not in names]
        faults += [f"lacks {name!r}" for name in names if name not in named and not may_be_open]
        if faults:
            detail = f"{field} {faults[0]}. The log's coordinates are {', '.join(names)}."
            raise InvalidInputError(detail, field=field)
        return [named.get(name) for name in names]

    def rows(table: Any, field: str) -> Any:
        if by_name(table) is None:
            is_list = isinstance(table, list | tuple)
            return [listed(x, f"{field}[{i}]") for i, x in enumerate(table)] if is_list else table
        columns = (x.__array__() if hasattr(x, "__array__") else x for x in listed(table, field))
        return [*zip(*columns, strict=True)]

    ordered = {f: listed(fields[f], f) for f in _STATES if f in fields}
    if [*getattr(fields.get("initial_state"), "shape", ())][:-1] == [1]:
        ordered["initial_state"] = rows(fields["initial_state"], "initial_state")[0]
    for box in (box for box in _BOXES if isinstance(fields.get(box), Mapping)):
        sides = fields[box].items()
        ordered[box] = {side: listed(v, f"{box}.{side}", box != "box") for side, v in sides}
    if isinstance(history := fields.get("history"), Mapping) and "states" in history:
        ordered["history"] = {**history, "states": rows(history["states"], "history.states")}
    if "initial_states" in fields:
        ordered["initial_states"] = rows(fields["initial_states"], "initial_states")
    return {**fields, **ordered}
