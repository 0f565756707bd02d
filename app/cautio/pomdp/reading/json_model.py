"""Models as JSON. A table is nested arrays, or a list of entries."""

import json
from typing import Any

import numpy as np

from cautio.numerics.arrays import Floats
from cautio.pomdp.model import Model
from cautio.pomdp.names import Names, spelt
from cautio.pomdp.reading.draft import (
    Draft,
    ModelLimits,
    fault,
    require_probabilities,
    require_rewards,
)
from cautio.pomdp.reading.entries import Selector
from cautio.tables.source import listed, quoted

# By field: the table, the names of its axes in an entry, and that of its value.
_TABLES = {
    "transitions": ("T", ("action", "state", "next_state"), "probability"),
    "observation_probabilities": ("O", ("action", "next_state", "observation"), "probability"),
    "rewards": ("R", ("action", "state", "next_state", "observation"), "reward"),
}
_FIELDS = ["agents", "states", "actions", "observations", "discount", "values", "start", *_TABLES]


def read_json(text: str, limits: ModelLimits) -> Model:
    try:
        given = json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise fault(f"Invalid JSON: {error.msg}.", error.lineno) from None
    except (RecursionError, ValueError):
        raise fault(
            "The JSON is nested too deeply, or has a number of thousands of digits."
        ) from None
    given = {name: value for name, value in given.items() if value is not None}
    _require_known(given, _FIELDS, "")
    draft = _declared(given, Draft(limits))
    joint = {
        "action": Names.joint(draft.actions),
        "observation": Names.joint(draft.observations) if draft.observations else Names(),
    }
    for field in _TABLES.keys() & given.keys():
        _fill(draft, field, given[field], joint)
    return draft.finish()


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        name = next(name for name, value in pairs if found.pop(name, found) is found)
        raise fault(f"The field {quoted(name)} is given twice.")
    return found


def _require_known(given: dict[str, Any], fields: list[str], place: str) -> None:
    for name in given.keys() - fields:
        raise fault(
            f"Unknown field. There are {listed(fields)}.",
            place + name[:64].encode(errors="replace").decode(),
        )


def _declared(given: dict[str, Any], draft: Draft) -> Draft:
    needed = ["states", "actions", "transitions"]
    if given.keys() & {"agents", "observations", "observation_probabilities"}:
        needed += ["observations", "observation_probabilities"]
    for name in needed:
        if name not in given:
            raise fault("This field is required.", name)
    for name in ("agents", "states"):
        if name in given:
            setattr(draft, name, draft.names(name, _count_or_names(given[name], name), name))
    for name in {"actions", "observations"} & given.keys():
        lists = (
            given[name] if len(draft.agents) > 1 and type(given[name]) is list else [given[name]]
        )
        setattr(
            draft, name, draft.by_agent(name, [_count_or_names(own, name) for own in lists], name)
        )
    if "discount" in given:
        draft.set_discount(_numbers(given["discount"], [()], "discount").item(), "discount")
    if given.get("values", "reward") not in ("reward", "cost"):
        raise fault("It must be reward or cost.", "values")
    draft.is_cost = given.get("values") == "cost"
    if type(start := given.get("start")) is list:
        draft.set_start(_numbers(start, [(len(draft.states),)], "start"), "start")
    elif start is not None:
        draft.set_start(
            1.0 * (np.arange(len(draft.states)) == _code(draft.states, start, "state", "start")),
            "start",
        )
    return draft


def _count_or_names(value: Any, place: str) -> int | list[str]:
    if type(value) is int:
        return value
    if type(value) is not list or not all(type(name) in (str, int) for name in value):
        raise fault("It must be a count or a list of names.", place)
    names = [*map(spelt, value)]
    if not all(map(str.isprintable, names)):
        raise fault("A name has a character that cannot be printed.", place)
    return names


def _numbers(value: Any, shapes: list[tuple[int, ...]], place: str) -> Floats:
    # An array of any other type would give every cell the room of the longest text.
    array = np.array(value, object)
    if array.shape not in shapes or not set(map(type, array.flat)) <= {int, float}:
        wanted = " or ".join(" × ".join(map(str, shape)) or "1" for shape in shapes)
        raise fault(
            f"It must be {wanted} numbers." if shapes != [()] else "It must be a number.", place
        )
    try:
        return array.astype(np.float64)
    except OverflowError:
        raise fault("A number is too large.", place) from None


def _code(names: Names, name: Any, what: str, place: str) -> int:
    name = " ".join(map(spelt, name)) if type(name) is list else spelt(name)
    if name not in names.codes:
        raise fault(f"{names.lacking(name, what)}.", place)
    return names.codes[name]


def _fill(draft: Draft, field: str, given: Any, joint: dict[str, Names]) -> None:
    name, axes, value = _TABLES[field]
    table, require = draft.tables[name], require_rewards if name == "R" else require_probabilities
    if type(given) is not list or not all(type(entry) is dict for entry in given):
        depths = range(2, 4 + bool(draft.observations)) if name == "R" else [3]
        require(numbers := _numbers(given, [table.shape[:depth] for depth in depths], field), field)
        table.put_leading(numbers, field)
        return
    for position, entry in enumerate(given):
        place = f"{field}[{position}]"
        _require_known(entry, [*axes, value], f"{place}.")
        for axis in (value, *(axes if name != "R" else ())):
            if axis not in entry:
                raise fault("This field is required.", f"{place}.{axis}")
        selectors: list[Selector] = [
            None
            if entry.get(axis, "*") == "*"
            else [
                _code(
                    joint.get(axis, draft.states),
                    entry[axis],
                    axis.removeprefix("next_"),
                    f"{place}.{axis}",
                )
            ]
            for axis in axes
        ]
        require(number := _numbers(entry[value], [()], f"{place}.{value}").item(), place)
        table.put(selectors, number, place)
