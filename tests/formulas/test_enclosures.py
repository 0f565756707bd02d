"""Formulas on random sets, against Python's own arithmetic and against the checker's."""

import math
from decimal import Decimal, localcontext

import numpy as np
import pytest

from cautio.assumptions.coordinates import Coordinates
from cautio.checker import affine, elementary, formula
from cautio.errors import InvalidInputError, UndefinedError
from cautio.formulas.names import Names
from cautio.formulas.program import Program

NAMES = Names(Coordinates(3), ["a", "b", "T (°C)"])
SCOPE = {name: getattr(math, name) for name in ("sqrt", "exp", "log", "sin", "cos", "tanh")}
SCOPE["clip"] = lambda x, low, high: min(max(x, low), high)
SHAPES = [
    *("({} + {})", "({} - {})", "({} * {})", "({} / (1.5 + {}^2))", "max({}, {})", "min({}, {})"),
    *(
        "abs({})",
        "sin({})",
        "cos(3*{})",
        "tanh(5*{})",
        "exp(tanh({}))",
        "({})^2",
        "({})^3",
        "(-{})",
    ),
    *(
        "sqrt(abs({}))",
        "sqrt({}^2 + {}^2)",
        "log(0.1 + {}^2)",
        "abs({})^1.5",
        "clip({}, -0.3, 0.4)",
    ),
]


def random_formula(rng, depth):
    if depth == 0:
        return str(rng.choice(["a", "b", "a", "0.3"]))
    return (
        "("
        + rng.choice(SHAPES).format(*(random_formula(rng, rng.integers(depth)) for _ in "12"))
        + ")"
    )


def enclosed(text, forms):
    radii = np.abs(forms[:, 1:]).sum(axis=1) * (1 + 1e-15)
    box = forms[:, 0] + np.outer([-1, 1], radii + 1e-15 * np.abs(forms[:, 0]) * (radii > 0))
    return Program(NAMES.read(text, "f"), NAMES, "f").enclose(forms, box, 0, 0.0)


@pytest.mark.parametrize("seed", range(20))
def test_an_enclosure_holds_every_point_and_the_checkers_is_inside_it(seed):
    rng = np.random.default_rng(seed)
    for _ in range(40):
        text = random_formula(rng, 4)
        forms = rng.normal(size=(3, 4)) * [
            rng.choice([0, 1]),
            *[rng.choice([0, 1e-9, 1e-3, 0.3, 2])] * 3,
        ]
        (form,), ((error, low, high),) = enclosed(text, forms)
        for weights in np.clip(rng.uniform(-1.5, 1.5, (20, 3)), -1, 1):
            a, b, _ = (forms @ [1, *weights]).tolist()
            value = eval(text.replace("^", "**"), SCOPE | {"a": a, "b": b})
            assert low <= value <= high, text
            assert abs(value - form @ [1, *weights]) <= error, text
        exact = [affine.narrowed([*map(elementary.fixed, row)], 0) for row in forms.tolist()]
        arithmetic = affine.Arithmetic(4)
        found = arithmetic.closed(arithmetic.evaluate(NAMES.read(text, "f"), exact.__getitem__))
        terms, (own, least, most) = (
            np.array([x / elementary.ONE for x in part]) for part in (found[0], found[1:])
        )
        room = 1e-8 * (high - low) + 1e-40
        assert low - room <= least <= most <= high + room, text
        assert np.abs(terms - form).sum() + own <= error + room, text
        assert least - 1e-12 * (1 + abs(least)) <= value <= most + 1e-12 * (1 + abs(most)), text


def test_correlations_cancel():
    forms = np.array([[1.0, 0.5, 0.0], [1.0, 0.5, 0.0], [0.0, 0.0, 1.0]])
    for text in ("a - b", "sin(a) - sin(a)", "abs(x[2]) - abs('T (°C)')", "max(a, b) - a"):
        assert np.abs(enclosed(text, forms).bounds).max() < 1e-12


@pytest.mark.parametrize("x", [-200.0, -3.5, -1e-30, 0.0, 1e-9, 0.7, 1.0, 50.25])
def test_the_checkers_functions_agree_with_decimal_arithmetic(x):
    with localcontext(prec=200):
        own = Decimal(x)
        series = [own**k / math.factorial(k) * (-1) ** (k // 2) if k else 1 for k in range(1500)]
        truths = {formula.EXP: own.exp(), formula.TANH: 1 - 2 / ((2 * own).exp() + 1)}
        truths |= {formula.SIN: sum(series[1::2]), formula.COS: sum(series[::2])}
        truths |= {formula.LOG: own.ln(), formula.POWER: own.sqrt()} if x > 0 else {}
        for kind, truth in truths.items():
            low, high = elementary.value(kind, 0.5, elementary.fixed(x))
            assert low <= truth * elementary.ONE <= high
            assert high - low <= max(abs(truth), 1) * 2**110


@pytest.mark.parametrize(
    ("text", "position", "fault"),
    [
        ("a + c", 4, "unknown name c"),
        ("a^2 + 2b", 6, "malformed number"),
        ("a^2 + * b", 6, "well-formed"),
        ("sin(a", 5, "closing bracket"),
        ("a) + (b", 1, "not opened"),
        ("1 + foo(a)", 4, "calls foo"),
        ("clip(a, 1)", 0, "2 arguments, not 3"),
        ("__import__('os').system('x')", 16, "malformed number"),
        ("a if b else 1", 2, "well-formed"),
        ("a < b", 0, "needs a number"),
        ("x[3]", 0, "unknown name x\\[3\\]"),
        ("a; b", 1, "cannot have"),
        ("1e999", 0, "beyond"),
        ("a^1000", 2, "exponent"),
        ("(" * 300 + "a" + ")" * 300, None, "well-formed|nested"),
        ("-" * 4000 + "a", None, "nested|in a row"),
        ("a+" * 3000 + "a", 4096, "longer than"),
    ],
)
def test_an_error_points_at_its_character(text, position, fault):
    with pytest.raises(InvalidInputError, match=fault) as caught:
        NAMES.read(text, "reward")
    assert position is None or caught.value.facts["position"] == position


def test_a_power_binds_tighter_than_a_sign_and_from_the_right():
    ((_, low, high),) = enclosed("-a^2 + 2^3^2/b**-1", np.array([[3.0], [2.0], [0.0]])).bounds
    assert low <= 1015 <= high < low + 1e-9


@pytest.mark.parametrize(
    ("text", "name"), [("log(a)", "log"), ("1 + b/a", "division"), ("sqrt(a)", "sqrt")]
)
def test_an_undefined_operation_is_named(text, name):
    with pytest.raises(UndefinedError, match=f"at step 0, where .*{name}"):
        enclosed(text, np.array([[0.1, 0.2], [1.0, 0.0], [0.0, 0.0]]))


def test_a_name_that_could_mean_two_things_is_refused():
    names = Names(Coordinates(2), ["t", "x[0]"])
    assert names.by_number(names.read("'t' + \"x[0]\"", "reward")) == "x[0] + x[1]"
    for text in ("t", "x[0]"):
        with pytest.raises(InvalidInputError, match="two things"):
            names.read(text, "reward")
