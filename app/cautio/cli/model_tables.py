"""Answers about models, for people."""

from collections.abc import Callable
from typing import Any

from cautio.cli.tables import say, show_table
from cautio.interface.text import at_least, at_most, spelt

_MOST_ROWS, _MOST_OBSERVATIONS = 20, 6


def _psr(answer: Any) -> None:
    say(
        f"The dimension is {answer['dimension']}, and {answer['dimension_with_rewards']} with the "
        "rewards."
    )
    show_table(["", "Core test"], enumerate(test["name"] for test in answer["core_tests"]))


def _plan(answer: Any) -> None:
    low, high, policy = (
        at_least(answer["lower_bound"]),
        at_most(answer["upper_bound"]),
        answer["policy"],
    )
    say(
        f"This policy earns at least {low}, and none earns more than {high} "
        f"({answer['status'].replace('_', ' ')})."
    )
    if "residual" in answer:
        say(f"It was planned in {answer['dimension']} dimensions, and measured in the true model.")
    if "stages" in answer:
        counts = ([spelt(own or ()) for own in stage.values()] for stage in answer["stages"])
        show_table(
            ["Depth", "Trees", "Sequences", "Trees kept", "Sequences kept"],
            ((depth, *row) for depth, row in enumerate(counts, 1)),
        )
    if policy["kind"] == "table":
        _some(
            ["State", "First action"], [*zip(policy["states"], policy["choices"][0], strict=True)]
        )
        return
    for graph in policy.get("agents", [policy]):
        shown = graph["observations"] if len(graph["observations"]) <= _MOST_OBSERVATIONS else []
        rows = [
            (i, node["action"], *(node["next"] or [""] * len(shown))[: len(shown)])
            for i, node in enumerate(graph["nodes"])
        ]
        _some(["Node", "Action", *(f"After {name}" for name in shown)], rows)


def _some(headings: list[str], rows: list[Any]) -> None:
    show_table(headings, rows[:_MOST_ROWS])
    if len(rows) > _MOST_ROWS:
        say(f"There are {len(rows) - _MOST_ROWS:,} more rows. --policy writes them all.")


def _simulation(answer: Any) -> None:
    say(f"{answer['episodes']:,} episodes of {answer['steps']:,} steps.")
    rows = {"Return": answer, "Reward a step": answer["reward_per_step"]}
    show_table(
        ["", "Mean", f"{answer['confidence']:.0%} interval"],
        (
            (name, f"{row['mean']:.6g}", f"{at_least(row['low'])} to {at_most(row['high'])}")
            for name, row in rows.items()
        ),
    )


SHOW: dict[str, Callable[[Any], None]] = {
    "psr": _psr,
    "plan": _plan,
    "compress": _plan,
    "simulate": _simulation,
    "act": lambda answer: say(answer["action"]),
}
