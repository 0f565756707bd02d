"""The commands' options, and the fields of a request that they stand for."""

import csv
import re
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from cautio import checker

_ASSUMING, _READING, _CONTROL = "Assumptions", "Reading the log", "Policies and limits"
_SET_BY_OPTIONS = {
    "dataset",
    "source",
    "initial_state",
    "initial_set",
    "history",
    "actions",
    "policy",
    "horizon",
    "method",
    "top",
    "upper",
    "certify_regret",
    "time_limit",
}


class MethodName(StrEnum):
    """As in `values.Method`."""

    CGRL = "cgrl"
    TRUST_REGION = "trust-region"
    LAGRANGIAN = "lagrangian"
    EXACT = "exact"
    CURVATURE = "curvature"


Log = Annotated[
    list[Path],
    Argument(
        exists=True,
        dir_okay=False,
        help="CSV, xlsx, Parquet, Arrow, JSON, npz, HDF5 or MATLAB. Each file starts a new run.",
    ),
]
Url = Annotated[
    str | None,
    Option(help="Ask this server, with the key in CAUTIO_API_KEY. The file stays stored there."),
]
AsJson = Annotated[bool, Option("--json", help="Print the whole answer as JSON.")]
Start = Annotated[
    str | None,
    Option(metavar="X,Y,…", help="The initial state. A number may be a range, as 0.1..0.2."),
]
History = Annotated[
    str | None,
    Option(metavar="JSON|FILE", help="The last states and actions, in place of --start."),
]
Reward = Annotated[str | None, Option(metavar="FORMULA", help="In place of the logged reward.")]
ActionSpace = Annotated[
    str | None,
    Option(metavar="LOW..HIGH,…", help="Take the actions as numbers, with a range for each input."),
]
Policy = Annotated[
    Path | None,
    Option(
        exists=True,
        dir_okay=False,
        rich_help_panel=_CONTROL,
        help="A policy as JSON, or an ONNX file.",
    ),
]
Formulas = Annotated[
    list[str] | None,
    Option(
        "--formula",
        metavar="FORMULA",
        rich_help_panel=_CONTROL,
        help="A policy: give one for each input.",
    ),
]
Horizon = Annotated[
    str | None, Option(metavar="STEPS|forever", rich_help_panel=_CONTROL, help="Of a policy.")
]
Constraints = Annotated[
    list[str] | None,
    Option(
        "--keep",
        metavar="CONDITION[@FROM..TO]",
        rich_help_panel=_CONTROL,
        help="A constraint. It may be repeated.",
    ),
]
Goal = Annotated[
    str | None, Option(metavar="CONDITION", rich_help_panel=_CONTROL, help="It ends the episode.")
]
GoalReward = Annotated[float | None, Option(rich_help_panel=_CONTROL)]
SensorError = Annotated[
    str | None,
    Option(metavar="X,Y,…", rich_help_panel=_CONTROL, help="In the state that the policy sees."),
]
Method = Annotated[MethodName | None, Option(help="By default, the tightest.")]
Seconds = Annotated[float | None, Option(help="Seconds for solving, after the audit.")]
Saved = Annotated[
    Path | None, Option(dir_okay=False, help="Write the lower bound's certificate here.")
]

Assume = Annotated[
    Path | None,
    Option(
        exists=True,
        dir_okay=False,
        rich_help_panel=_ASSUMING,
        help="JSON with any of the API's assumptions. Other options replace its fields.",
    ),
]
Pair = Annotated[
    str | None,
    Option(metavar="DYNAMICS,REWARD", rich_help_panel=_ASSUMING, help="Either may be left empty."),
]
Discount = Annotated[float | None, Option(rich_help_panel=_ASSUMING)]

Columns = Annotated[
    str | None,
    Option(metavar="JSON", rich_help_panel=_READING, help='Roles by name, as {"action": "valve"}.'),
]
Lags = Annotated[int, Option(rich_help_panel=_READING, help="Earlier measurements in the state.")]
ActionLags = Annotated[int, Option(rich_help_panel=_READING, help="Earlier actions in the state.")]
Float32 = Annotated[
    bool, Option("--float32", rich_help_panel=_READING, help="The numbers were float32.")
]
Reading = Annotated[
    str | None,
    Option(
        metavar="JSON",
        rich_help_panel=_READING,
        help='Any other fields of an upload, as {"interval": 10, "jumps": "ends"}.',
    ),
]
EpisodesEnd = Annotated[
    bool | None,
    Option(
        "--episodes-end/--no-episodes-end",
        rich_help_panel=_ASSUMING,
        help="Whether the system can terminate, where the log does not show it.",
    ),
]


def json_in(content: str | Path, name: str) -> Any:
    """A path of - is standard input. The refusal's cause is the parser's error."""
    try:
        if isinstance(content, Path):
            return checker.parse(
                sys.stdin.buffer.read() if str(content) == "-" else content.read_bytes()
            )
        return checker.parse(content)
    except (ValueError, RecursionError) as error:
        raise BadParameter(f"it is not JSON: {error}", param_hint=name) from error


def numbers(text: str, name: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise BadParameter("give numbers with commas between them", param_hint=name) from None


def box(text: str, name: str) -> dict[str, list[float]]:
    sides = [numbers(part.replace("..", ",", 1), name) for part in text.split(",")]
    return {"low": [own[0] for own in sides], "high": [own[-1] for own in sides]}


def given(reward: str | None = None, action_space: str | None = None) -> dict[str, Any]:
    fields: dict[str, Any] = {"reward": reward} if reward else {}
    return fields | ({"action_space": box(action_space, "--action-space")} if action_space else {})


def ranges(texts: list[str] | None, key: str, name: str) -> list[dict[str, Any]]:
    """Each is NAME=LOW..HIGH, and the name goes under `key`."""
    found = [(text.rpartition("=")[0], box(text.rpartition("=")[2], name)) for text in texts or ()]
    if not all(named and len(sides["low"]) == 1 for named, sides in found):
        raise BadParameter("give a name and a range, as gain=0..5", param_hint=name)
    return [
        {key: named, "low": sides["low"][0], "high": sides["high"][0]} for named, sides in found
    ]


def object_in(content: str | Path | None, name: str) -> dict[str, Any]:
    if not isinstance(found := json_in(content, name) if content else {}, dict):
        raise BadParameter("it is not a JSON object", param_hint=name)
    return found


def policy_in(file: Path, name: str) -> dict[str, Any]:
    return {"network": {"onnx": file}} if file.suffix.lower() == ".onnx" else object_in(file, name)


def controlling(
    file: Path | None, formulas: list[str] | None, horizon: str | None, sensor_error: str | None
) -> dict[str, Any]:
    """Formulas beside a network use its outputs."""
    policy = policy_in(file, "--policy") if file else {}
    policy |= {"formula": formulas} if formulas else {}
    fields: dict[str, Any] = {"policy": policy} if file or formulas else {}
    fields |= (
        {"horizon": int(horizon) if re.fullmatch("[0-9]{1,12}", horizon) else horizon}
        if horizon
        else {}
    )
    errors = numbers(sensor_error, "--sensor-error") if sensor_error else []
    return fields | ({"sensor_error": errors if len(errors) > 1 else errors[0]} if errors else {})


def requiring(
    constraints: list[str] | None, goal: str | None, goal_reward: float | None
) -> dict[str, Any]:
    def constraint(text: str) -> Any:
        if not (parts := re.fullmatch(r"(.*)@\s*([0-9]{0,9})\.\.([0-9]{0,9})\s*", text)):
            return text
        return {"holds": parts[1].strip()} | {
            name: int(x) for name, x in (("from", parts[2]), ("to", parts[3])) if x
        }

    fields = {
        "constraints": constraints and [*map(constraint, constraints)],
        "goal": goal,
        "goal_reward": goal_reward,
    }
    return {name: value for name, value in fields.items() if value not in (None, [])}


def reading(
    columns: str | None, lags: int, action_lags: int, float32: bool, more: str | None
) -> dict[str, Any]:
    fields = object_in(more, "--reading")
    fields |= {"columns": json_in(columns, "--columns")} if columns else {}
    named = {"lags": lags, "action_lags": action_lags, "float32": float32}
    return fields | {name: value for name, value in named.items() if value}


def assumed(
    file: Path | None, discount: float | None, episodes_end: bool | None, **pairs: str | None
) -> dict[str, Any]:
    fields = object_in(file, "--assume")
    if asked := sorted(fields.keys() & _SET_BY_OPTIONS):
        raise BadParameter(
            f"{asked[0]} is not an assumption, so take it out", param_hint="--assume"
        )
    for kind, text in pairs.items():
        if text is not None:
            parts = text.split(",")
            if len(parts) != 2:
                raise BadParameter(
                    "give two parts, as 1.1,0.5 or 1.1, or ,0.5", param_hint=f"--{kind}"
                )
            named = zip(("dynamics", "reward"), parts, strict=True)
            fields[kind] = {name: numbers(part, f"--{kind}")[0] for name, part in named if part}
    fields |= {} if discount is None else {"discount": discount}
    return fields | ({} if episodes_end is None else {"episodes_end": episodes_end})


def question(
    start: str | None,
    history: str | None,
    time_limit: float | None,
    file: Path | None,
    discount: float | None,
    episodes_end: bool | None,
    **pairs: str | None,
) -> dict[str, Any]:
    """The fields that `bound`, `best` and `design` share."""
    fields = assumed(file, discount, episodes_end, **pairs)
    if history and not start:
        is_file = not history.lstrip().startswith("{") and Path(history).is_file()
        fields["history"] = object_in(Path(history) if is_file else history, "--history")
    elif history or not start:
        raise BadParameter("give one of --start and --history", param_hint="--start")
    elif ".." in start:
        fields["initial_set"] = box(start, "--start")
    else:
        fields["initial_state"] = numbers(start, "--start")
    return fields | {"upper": True, "time_limit": time_limit}


def actions_in(text: str, dataset: Any) -> list[Any]:
    """A word is the log's action of that spelling or, failing that, the numbers that it spells."""
    known = {str(entry["action"]): entry["action"] for entry in dataset["actions"]}

    def actions(word: str) -> list[Any]:
        word = word if word in known else word.strip()
        if word in known:
            return [known[word]]
        if repeated := re.fullmatch(r"([^*]+)\*([0-9]{1,6})", word):
            return actions(repeated[1]) * int(repeated[2])
        try:
            inputs = [*map(float, word.split())]
        except ValueError:
            return [word]
        return [inputs[0] if len(inputs) == 1 else inputs]

    return [action for word in next(csv.reader([text]), []) for action in actions(word)]
