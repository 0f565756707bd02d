"""Decide what each column is. Nothing that could be part of the state is dropped unnamed."""

import re
from collections import Counter
from collections.abc import Callable

from cautio.tables.names import (
    ROLE_NAMES,
    compact,
    coordinate_of,
    is_clock,
    is_earlier,
    is_episode_id,
    is_index,
    is_info,
    may_be_id,
    stem_of,
    words,
)
from cautio.tables.options import Roles
from cautio.tables.roles import require_one, require_present, require_unique
from cautio.tables.source import listed, quoted, unreadable

_SINGLE = ("action", "reward")


def plan(names: list[str], given: Roles, is_numeric: Callable[[list[str]], list[str]]) -> Roles:
    """Every role's columns. `is_numeric` picks out the columns that hold numbers."""
    require_present((name for columns in given.values() for name in columns), names)
    roles = {role: list(columns) for role, columns in given.items()}
    free = [name for name in names if not any(name in columns for columns in given.values())]

    def take(role: str, chosen: list[str]) -> None:
        roles[role] = [*roles.get(role, []), *chosen]
        free[:] = [name for name in free if name not in chosen]

    keys = {name: coordinate_of(name) for name in free}
    followed = {key for key, is_next in keys.values() if is_next}

    def is_coordinate(name: str) -> bool:
        """A short name that has a successor, such as t with next_t, is a coordinate."""
        return not keys[name][1] and keys[name][0] in followed

    for role, groups in ROLE_NAMES.items():
        for rank, group in enumerate(groups):
            is_weak = rank > 0 and role in _SINGLE
            found = [name for name in free if compact(name) in group.split()]
            found = [name for name in found if not (is_weak and is_coordinate(name))]
            if role not in given and (rank == 0 or not roles.get(role)):
                take(role, found)
            elif role == "terminal":
                # Beside a terminal column, `done` may only say that the episode ended somehow.
                take("episode_end", found)
    clocks = [name for name in free if is_clock(name) and not is_coordinate(name)]
    take("ignore" if "step" in given else "step", clocks)
    if "episode" not in given:
        take("episode", [name for name in free if is_episode_id(name)])
    taken = {compact(name) for columns in roles.values() for name in columns}
    take("ignore", [name for name in free if keys[name][1] and keys[name][0] in taken])
    asides = [name for name in free if is_info(name) or is_index(name) or may_be_id(name)]
    take("unplaced", [name for name in asides if not (is_coordinate(name) or keys[name][1])])
    plain = [
        name
        for name in names
        if name in roles.get("action", []) or (name in free and not is_coordinate(name))
    ]
    if several := _numbered_actions(plain, roles, given):
        roles["action"] = []
        take("action", several)
    _require_one_each(roles, given, names, bool(several))

    state, successors = _state_columns(free, given, is_numeric)
    roles["state"], roles["next_state"] = state, successors
    take("unplaced", [name for name in free if name not in state + successors])
    counts = Counter(names)
    take("ignore", [name for name in roles["unplaced"] if counts[name] > 1])
    roles["unplaced"] = [name for name in roles["unplaced"] if counts[name] == 1]
    require_unique((n for role, own in roles.items() if role != "ignore" for n in own), names)
    return {role: columns for role, columns in roles.items() if columns}


def _numbered_actions(names: list[str], roles: Roles, given: Roles) -> list[str]:
    """Columns such as action_0 and action_1 are one action's inputs, and so are u0 and u1."""
    for pattern in (r"act(?:ions?)?(\d{1,9})", r"u(\d{1,9})"):
        found = {n: int(m[1]) for n in names if (m := re.fullmatch(pattern, compact(n)))}
        others = [n for n in found if n not in roles["ignore"] and n not in roles["action"]]
        if "action" not in given and len(found) > 1 and set(roles["action"]) <= found.keys():
            return sorted([*roles["action"], *others], key=found.__getitem__)
    return []


def _require_one_each(roles: Roles, given: Roles, names: list[str], has_several: bool) -> None:
    if not (has_several or len(given.get("action", [])) > 1):
        require_one("action", roles.get("action", []), names, is_needed=True)
    require_one("reward", roles.get("reward", []), names, is_needed=False)
    parts = [name for name in names if re.fullmatch(r"act(ions?)?\d+", compact(name))]
    left = [
        name
        for name in parts
        if not any(name in roles.get(r, []) for r in ("action", "ignore", "state"))
    ]
    if left and set(roles["action"]) <= set(parts):
        raise _unplaced(left, f"may be a second input, beside {quoted(roles['action'][0])}")


def require_one_input(roles: Roles, given: Roles, constants: list[str]) -> None:
    """A column that is numbered like the action is another input, unless it never changes."""
    action, is_guessed = roles["action"][0], "state" not in given and "next_state" not in roles
    free = [*roles.get("unplaced", []), *(roles["state"] if is_guessed else ())]
    stem = stem_of(action)
    if stem and (twins := [n for n in free if stem_of(n) == stem and n not in constants]):
        raise _unplaced(twins, f"may be a second input, beside {quoted(action)}")


def _state_columns(
    free: list[str], given: Roles, is_numeric: Callable[[list[str]], list[str]]
) -> tuple[list[str], list[str]]:
    successor_of: dict[str, str] = {}
    for name in free:
        key, is_next = coordinate_of(name)
        if (
            re.fullmatch(r"(s|o|obs|state)2", name)
            and name[:-1] in free
            and f"{name[:-1]}1" not in free
        ):
            key, is_next = coordinate_of(name[:-1])[0], True
        if is_next and successor_of.setdefault(key, name) != name:
            raise unreadable(f"{listed([successor_of[key], name])} name the same coordinate.")
    others = {name: coordinate_of(name)[0] for name in free if name not in successor_of.values()}
    state = given.get("state") or _recognised_state(others, successor_of, is_numeric)
    if "state" not in given and not successor_of and (earlier := _earlier_states(free, state)):
        raise _unplaced(earlier, "may be the state in which the action was taken")
    if "next_state" in given:
        if "state" not in given and len(state) > 1:
            raise unreadable('Name "state" in columns too, in the same order as "next_state".')
        return state, given["next_state"]

    keys = [coordinate_of(name)[0] for name in state]
    orphans = [name for key, name in successor_of.items() if key not in keys]
    if orphans and "state" not in given and (orphans := is_numeric(orphans)):
        raise _unplaced(orphans, "looks like a next state, but no column holds its state")
    lonely = [name for name, key in zip(state, keys, strict=True) if key not in successor_of]
    if 0 < len(lonely) < len(state):
        raise _unplaced(lonely, "has no next-state column, though other coordinates have")
    return state, [] if lonely else [successor_of[key] for key in keys]


def _earlier_states(free: list[str], state: list[str]) -> list[str]:
    keys = {coordinate_of(name)[0] for name in state}
    return [n for n in free if is_earlier(n) and coordinate_of(" ".join(words(n)[1:]))[0] in keys]


def _recognised_state(
    keys: dict[str, str], successor_of: dict[str, str], is_numeric: Callable[[list[str]], list[str]]
) -> list[str]:
    state = [name for name, key in keys.items() if key.startswith("state:") or key in successor_of]
    if not any(keys[name].startswith("state:") for name in state):
        # No name says where the state ends, so every column of numbers may belong to it.
        numeric = is_numeric([name for name in keys if name not in state])
        state = [name for name in keys if name in state or name in numeric]
    if not state:
        raise unreadable('No column holds the state. Name it in columns, as {"state": ["…"]}.')
    numbered = [re.fullmatch(r"(.*?)(\d{1,9})", keys[name]) for name in state]
    if all(numbered) and len({match[1] for match in numbered if match}) == 1:
        return [
            name
            for _, name in sorted((int(m[2]), n) for m, n in zip(numbered, state, strict=True) if m)
        ]
    return state


def _unplaced(names: list[str], reason: str) -> Exception:
    return unreadable(
        f"The column {listed(names)} {reason}. Say what it is in columns, or leave it out with "
        '{"ignore": ["…"]}.',
        column=names[0][:64],
    )
