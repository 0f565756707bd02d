"""Answers for people."""

import json
import math
from collections.abc import Iterable
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from cautio.interface.text import (
    at_least,
    at_most,
    constraint_verdict,
    goal_verdict,
    on_range,
    printable,
    spelt,
)

_console = Console(markup=False, highlight=False, emoji=False)
# More would not fit on a line.
_MOST_COORDINATES = 4
_MOST_STEPS = 20  # of a policy


def show_table(headings: list[str], rows: Iterable[Iterable[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in headings:
        table.add_column(printable(heading), overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    _console.print(table)


def say(text: str) -> None:
    _console.print(printable(text), soft_wrap=True)


def show_inspection(dataset: Any, diagnostics: Any) -> None:
    say(
        f"{dataset['name']}: {dataset['rows']:,} transitions of {dataset['rows_read']:,} rows, "
        f"{dataset['terminal_rows']:,} terminal. A state is {spelt(dataset['coordinates'])}."
    )
    show_table(["Column", "Read as"], (column.values() for column in dataset["columns"]))
    if steps := dataset.get("preparation"):
        show_table(["Rows", "Preparation"], ((step["rows"], step["detail"]) for step in steps))
    if dataset.get("inputs"):
        show_table(["Input", "Least", "Greatest"], (own.values() for own in dataset["inputs"]))
    elif "action_space" not in (diagnostics["proposal"] or {}).get("assumptions", ()):
        show_table(["Action", "Transitions"], (action.values() for action in dataset["actions"]))
    for angle in diagnostics["angles"]:
        say(f"{angle['cos']} and {angle['sin']} are the cosine and the sine of an angle.")
    found = {name: diagnostics[name] for name in ("dynamics", "reward") if diagnostics[name]}
    show_table(
        ["Output", "Smallest Lipschitz constant", "Conflicting rows", "Jump or noise"],
        (
            (
                name,
                at_most(f["smallest_constant"]).replace("unknown", "none fits"),
                f["conflicting_duplicates"],
                "likely" if f["suggests_jump"] else "not seen",
            )
            for name, f in found.items()
        ),
    )
    if not (proposal := diagnostics["proposal"]):
        say(f"{diagnostics['note']} {diagnostics['no_proposal']}")
        return
    show_table(
        ["Proposed", "Value"],
        (
            (name, json.dumps(value))
            for name, value in proposal["assumptions"].items()
            if name != "derivatives"
        ),
    )
    for sentence in proposal["in_words"]:
        say(sentence)
    tested = proposal["back_test"]
    say(f"Misses on held-out {tested['held_out']}: {tested['misses']} of {tested['trials']}.")
    for note in (*proposal["notes"], proposal["caution"]):
        say(note)


def _headline(answer: Any) -> None:
    low, high = at_least(answer["lower_bound"]), at_most(answer["upper_bound"])
    how = f"{answer['method']}, {answer['status'].replace('_', ' ')}"
    for own in answer.get("constraints", ()):
        say(constraint_verdict(own["holds"], own))
    if "goal" in answer:
        say(goal_verdict(answer["goal"]))
    subject = spelt(answer["actions"] or ["The policy"])
    if answer["lower_bound"] is None:
        say(f"The return is not bounded. {answer['no_bound']}")
        return
    say(f"{subject} returns at least {low} and at most {high} ({how}).")
    _say_on_range(answer)


def _say_on_range(answer: Any) -> None:
    if "reward_range" in answer["certificate"]["question"]:
        horizon = len(answer["steps"])
        say(on_range(answer["steps_on_range"], horizon, "The lower bound"))
        say(on_range(answer["upper_steps_on_range"], horizon, "The upper bound"))


def show_bound(answer: Any, coordinates: list[str]) -> None:
    shown = coordinates[:_MOST_COORDINATES]

    def row(t: int, step: Any) -> tuple[object, ...]:
        ends = (
            zip(step["enclosure"]["low"], step["enclosure"]["high"], strict=True)
            if step["enclosure"]
            else ()
        )
        spans = [" to ".join(dict.fromkeys([at_least(a), at_most(b)])) for a, b in ends]
        share = f"{step['contribution']:.6g}" + (" (range)" if step["on_range"] else "")
        inputs = zip(*step["inputs"].values(), strict=True) if "inputs" in step else ()
        taken = (
            [f"{at_least(a)} to {at_most(b)}" for a, b in inputs]
            or step.get("labels")
            or ["unknown"]
        )
        return (
            t,
            spelt(taken) if step["action"] is None else step["action"],
            share,
            *(spans or ["unknown"] * len(shown))[: len(shown)],
        )

    _headline(answer)
    if weak := answer.get("unexcited_inputs"):
        say(f"Near this path the log hardly varies {spelt(weak)} apart from the state.")
    if lost := answer.get("lost"):
        say(
            "All is proved from "
            f"{math.floor(1000 * answer['proved_part']['share']) / 10:g}% of the starts."
        )
        say(f"From {json.dumps(lost[0]['start'])}: {lost[0]['detail']}")
        if lost[0]["log_next"]:
            say(f"log_next is {json.dumps(lost[0]['log_next'])}.")
    headings = ["Step", "Action", "Share", *shown]
    stride = 1 if answer["actions"] else len(answer["steps"]) // _MOST_STEPS + 1
    show_table(headings, (row(t, step) for t, step in [*enumerate(answer["steps"])][::stride]))


def show_ranking(answer: Any) -> None:
    if answer["verdict"] == "cannot_tell":
        say("Cannot tell: no step that could tell the sequences apart is proved.")
        _say_on_range(answer)
        say("Log transitions where the sequences go and widen the region, or shorten the horizon.")
        return
    _headline(answer)
    if answer["proved_optimal"]:
        say("It is proved that no other sequence does better.")
    elif answer["regret"] is not None:
        say(f"No other sequence can beat it by more than {at_most(answer['regret'])}.")
    else:
        say(
            "How far another sequence could beat it is not known: some have no upper bound, or "
            "take an action that cannot be bounded."
        )
    if not answer["search"]["proved_best"]:
        say("The search was cut short, so another sequence may have a higher guarantee.")
    show_table(
        ["Rank", "Sequence", "At least", "At most"],
        (
            (
                e["rank"],
                spelt(e["actions"]),
                at_least(e["lower_bound"]),
                at_most(e.get("upper_bound")),
            )
            for e in answer["ranking"]
        ),
    )
