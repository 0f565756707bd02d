"""Answers as text, tables and pictures."""

import re
from fractions import Fraction

import pytest

import cautio
from cautio.interface.answers import typed
from cautio.interface.text import shown
from tests.helpers import OPERATIONS, ask
from tests.library.plant import ASSUMED, RUNS, START
from tests.pomdp.examples import example_question


@pytest.mark.parametrize("path", OPERATIONS)
def test_every_answer_shows(path):
    kind, request = example_question(path)
    answer = typed(kind, ask(kind, request))
    assert re.fullmatch(r"\w+\(.{0,200}\)", repr(answer))
    assert answer._repr_html_().count("<tr>") == min(len(answer.to_frame()), 20) + 1
    if hasattr(answer, "plot"):
        assert answer.plot().data


def test_printed_bounds_are_rounded_outwards():
    log = cautio.read(RUNS)
    for actions in (["left"] * 2, ["right"] * 2, ["left", "right", "left"], ["right"] * 4):
        answer = cautio.bound(log, START, actions, upper=True, **ASSUMED)
        for text in (repr(answer), repr(cautio.verify(answer))):
            low, high = (
                re.search(rf"{side}_bound=([^,)]+)", text)[1] for side in ("lower", "upper")
            )
            assert answer.lower_bound - 1e-5 < Fraction(low) <= answer.lower_bound
            assert answer.upper_bound <= Fraction(high) < answer.upper_bound + 1e-5


def test_each_kind_of_limit_is_rounded_its_own_way():
    for name in ("lower_bound", "angle_low", "least_difference", "proved_up_to", "value"):
        assert (shown(name, 0.9999999), shown(name, -1.0000001)) == ("0.999999", "-1.00001")
    for name in ("upper_bound", "angle_high", "greatest_difference", "regret", "worst_gap"):
        assert (shown(name, 1.0000001), shown(name, -0.9999999)) == ("1.00001", "-0.999999")


def test_a_bound_shows_its_enclosures_by_coordinate():
    answer = cautio.bound(RUNS, START, ["left"] * 3, **ASSUMED)
    frame, lows = answer.to_frame(), [step.enclosure.low[1] for step in answer.steps]
    assert frame["speed_low"].tolist() == lows
    assert f"<td>{shown('low', lows[2])}</td>" in answer._repr_html_()
    figure = answer.plot()
    assert (figure.layout.yaxis2.title.text, [*figure.data[2].y]) == ("speed", lows)
    assert figure.data[2].hovertext[2] == f"low: {shown('low', lows[2])}"


def test_steps_that_rest_on_the_range_show_in_the_repr():
    scope = {"region": {"low": [-0.3, -0.12], "high": [0.3, 0.12]}}
    scope["reward_range"] = {"low": -2, "high": 0}
    answer = cautio.bound(RUNS, START, ["left"] * 4, upper=True, **scope, **ASSUMED)
    assert re.search(r" steps_on_range=3.* upper_steps_on_range=3", repr(answer))
    assert len(answer.to_frame()) == 4
    assert len(answer.plot().data[0].y) == 2


def test_users_text_is_escaped(calls):
    name, action = "<img src=x>", "<script>\x1b"
    log = calls.read([r.rename(columns={"angle": name}).replace("left", action) for r in RUNS[:10]])
    bound = calls.bound(log, [0.2, 0.1], [action] * 2, **ASSUMED)
    best = calls.best_sequence(log, [0.2, 0.1], **ASSUMED)
    for thing in (log, bound, best):
        page = thing._repr_html_()
        assert "&lt;script&gt;" in page
        assert not re.search("<img|<script|\x1b", page + str(thing.plot().layout))
        assert "\x1b" not in repr(thing)
