"""Model files: every form of entry, their faults, and their limits."""

import json
import random
import tracemalloc
from itertools import product

import numpy as np
import pytest

from cautio.errors import CautioError, TooLargeError, UnreadableModelError
from cautio.server.bodies import read_model_file
from cautio.server.http.examples import EXAMPLE_MODEL
from cautio.server.settings import Settings
from tests.helpers import shared_file
from tests.pomdp.models import TIGER, distributions

SETTINGS = Settings()


def read(text, settings=SETTINGS):
    return read_model_file(text if isinstance(text, bytes) else text.encode(), settings)


def tables(model):
    shape = len(model.actions), len(model.states), -1
    return (
        model.moves.toarray().reshape(shape),
        model.signals.toarray().reshape(shape),
        model.rewards,
    )


def spelt(rng, numbers):
    """Numbers with any white space between them."""
    return "".join(
        f"{rng.choice([' ', '  ', chr(9), chr(10)])}{x!r}" for x in np.ravel(numbers).tolist()
    )


def written_at_random(seed):
    """A file of random entries that override each other, and the tables that they leave."""
    rng, agents = np.random.default_rng(seed), 1 + seed % 3
    size, counts, seen = (
        int(rng.integers(2, 4)),
        rng.integers(1, 4, agents).tolist(),
        rng.integers(1, 3, agents).tolist(),
    )
    a, o, end = np.prod(counts), np.prod(seen), " :" if agents > 1 else ""
    start, is_cost = distributions(rng, (size,), 0.7), seed % 4 == 0

    def declared(prefix, sizes):
        return "\n".join(" ".join(f"{prefix}{i}" for i in range(n)) for n in sizes)

    def pick(prefix, sizes):
        """A selector's text, and the positions that it names."""
        if rng.random() < 0.25:
            return "*", [*range(np.prod(sizes))]
        if len(sizes) > 1 and rng.random() < 0.2:
            return str(joint := int(rng.integers(np.prod(sizes)))), [joint]
        own = [None if rng.random() < 0.2 else int(rng.integers(n)) for n in sizes]
        words = ["*" if i is None else rng.choice([f"{prefix}{i}", str(i)]) for i in own]
        choices = product(
            *(range(n) if i is None else [i] for i, n in zip(own, sizes, strict=True))
        )
        return " ".join(words), [np.ravel_multi_index(choice, sizes) for choice in choices]

    lines = [f"agents: {agents}"] * (agents > 1) + [
        f"values: {'cost' if is_cost else 'reward'}",
        f"states: {declared('s', [size])}",
    ]
    lines += [
        f"start:{spelt(rng, start)}",
        f"actions:\n{declared('a', counts)}",
        f"observations:\n{declared('o', seen)} # seen",
    ]
    lines += [f"T: *{end}\nuniform", f"O: *{end}\nuniform"]
    arrays = {
        "T": np.full((a, size, size), 1 / size),
        "O": np.full((a, size, o), 1 / o),
        "R": np.zeros((a, size, size, o)),
    }
    for name in rng.choice([*"TORR"], 12):
        axes = [
            ("a", counts),
            ("s", [size]),
            ("o", seen) if name == "O" else ("s", [size]),
            ("o", seen),
        ]
        depth = int(rng.integers(2, 5) if name == "R" else rng.integers(1, 4))
        picks = [pick(*axis) for axis in axes[: min(depth, 2) if name != "R" else depth]]
        head, shape = (
            f"{name}: " + " : ".join(text for text, _ in picks),
            arrays[name].shape[len(picks) :],
        )
        values = rng.normal(size=shape).round(2) if name == "R" else distributions(rng, shape, 0.6)
        if name != "R" and depth == 3:
            lines += [
                f"{head} : *{end} 0",
                *(f"{head} : {i}{end} {x!r}" for i, x in enumerate(values.tolist()) if x),
            ]
        elif name == "T" and rng.random() < 0.4:
            word, values = ("identity", np.eye(size)) if depth == 1 else ("reset", start)
            lines.append(f"{head}{end}\n{word}")
        else:
            lines.append(f"{head}{end}\n{spelt(rng, values)}")
        arrays[name][np.ix_(*(cells for _, cells in picks))] = values
    rewards = np.einsum("ast,ato,asto->as", *arrays.values()) * (-1 if is_cost else 1)
    return "\n".join(lines), (arrays["T"], arrays["O"], rewards), start


@pytest.mark.parametrize("seed", range(150))
def test_later_entries_override_earlier_ones_in_every_form(seed):
    text, expected, start = written_at_random(seed)
    model = read(text)
    for found, wanted in zip((*tables(model), model.start), (*expected, start), strict=True):
        assert found == pytest.approx(wanted, abs=1e-12)


@pytest.mark.parametrize(
    ("line", "start"),
    [
        ("", [1 / 3] * 3),
        ("start: uniform", [1 / 3] * 3),
        ("start: b", [0, 1, 0]),
        ("start: 2", [0, 0, 1]),
        ("start: 0 1 0", [0, 1, 0]),
        ("start include: a 2", [0.5, 0, 0.5]),
        ("start exclude: a", [0, 0.5, 0.5]),
    ],
)
def test_every_form_of_start(line, start):
    model = read(f"states: a b c\nactions: 1\nobservations: 1\n{line}\nT: 0 identity\nO: 0 uniform")
    assert model.start.tolist() == pytest.approx(start)


def test_a_file_without_observations_is_an_mdp_and_names_may_look_like_keywords():
    model = read(
        "states: T O\nactions: L R\nT: L identity\nT: R : * uniform\nR: L : T : * 1\nR: R : O 2 "
        "4\nR: L : O : O : * 7"
    )
    assert model.kind == "mdp"
    assert model.rewards.tolist() == [[1, 7], [0, 3]]


@pytest.mark.parametrize(
    "saved",
    [
        TIGER.replace("\n", "\r\n").encode(),
        TIGER.replace("\n", "\r").encode(),
        TIGER.replace(" ", "\t").encode("utf-8-sig"),
        ("# Modèle\n" + TIGER).encode("latin-1"),
        " ".join(line for line in TIGER.splitlines() if not line.startswith("#")).encode(),
        TIGER.replace(":", " : ").replace("0.85", "+8.5e-1").replace("0.15", ".15").encode(),
    ],
)
def test_a_file_as_people_save_it_is_the_same_model(saved):
    assert read(saved).digest() == read(TIGER).digest()


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("0.85 0.15", "0.85 0.25", 12, "sum to 1.1"),
        ("0.85 0.15", "0,85 0,15", 12, "found '0,85'"),
        ("0.85 0.15", "0.85\nnan", 13, "found 'nan'"),
        ("0.85 0.15", "1.15 -0.15", 12, "-0.15 is not a probability"),
        ("0.85 0.15", "0.85", 12, "needs 2 numbers, but has 1"),
        ("R: listen", "R: listn", 16, "Did you mean 'listen'"),
        ("R: listen", "R: 3", 16, "No action is called '3'"),
        ("* -1", "* -1e999", 16, "within"),
        ("0.95", "1.5", 3, "from 0 to 1"),
        ("states: left right", "states: left left", 4, "Two of the states"),
        ("states: left right", "states: 0", 4, "at least one"),
        ("states: left right", "", 8, "states: is missing"),
        ("actions:", "action:", 5, "does not begin a statement"),
        ("T: * uniform", "states: 2", 8, "comes twice"),
        ("T: * uniform", "", None, "'open-left' are never given"),
    ],
)
def test_a_fault_is_named_with_its_line(old, new, line, cause):
    with pytest.raises(UnreadableModelError, match=cause) as caught:
        read(TIGER.replace(old, new, 1))
    assert caught.value.facts.get("line") == line


@pytest.mark.parametrize(
    "text",
    [
        "states: 1000000000000",
        "states: 100000\nactions: 4000\nT: * identity",
        "states: 100000\nactions: 2\nT: * uniform",
        "agents: 3\nactions:\n100\n100\n100",
        "agents: 1000000000",
        json.dumps({"states": 10**9, "actions": 1, "transitions": []}),
    ],
)
def test_a_size_is_refused_before_it_is_allocated(text):
    tracemalloc.start()
    with pytest.raises(TooLargeError):
        read(text)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6


def test_wildcards_over_a_large_model_cost_only_what_is_not_zero():
    model = read(
        "states: 50000\nactions: 2\nobservations: 1\nT: * : * : * 0\nT: * : * : 0 1\nO: * "
        "uniform\nR: * : * : * : * 2"
    )
    assert (model.moves.nnz, model.rewards.min()) == (100_000, 2)


def test_json_takes_arrays_or_entries():
    entries = [
        {"action": "*", "state": "*", "next_state": "sound", "probability": 1},
        *(
            {"action": "run", "state": s, "next_state": t, "probability": p}
            for s, t, p in [
                ("sound", "sound", 0.8),
                ("sound", "worn", 0.2),
                ("worn", "sound", 0),
                ("worn", "worn", 1),
            ]
        ),
    ]
    rewards = [
        {"reward": -2},
        {"action": "run", "reward": 3},
        {"action": "run", "state": "worn", "reward": -1},
    ]
    assert (
        read(json.dumps(EXAMPLE_MODEL | {"transitions": entries, "rewards": rewards})).digest()
        == read(json.dumps(EXAMPLE_MODEL)).digest()
    )
    assert (
        tables(read(json.dumps(EXAMPLE_MODEL)))[1].tolist()
        == EXAMPLE_MODEL["observation_probabilities"]
    )


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"reward": []}, "reward"),
        ({"rewards": [[1, 2]]}, "rewards"),
        ({"rewards": [[1, "2"], [3, 4]]}, "rewards"),
        ({"start": "broken"}, "start"),
        ({"observations": None}, "observations"),
        ({"rewards": [{"reward": 1}, {"state": "new", "reward": 1}]}, "rewards[1].state"),
        (
            {"transitions": [{"action": "run", "state": "worn", "probability": 1}]},
            "transitions[0].next_state",
        ),
    ],
)
def test_a_fault_in_json_names_its_field(change, field):
    with pytest.raises(UnreadableModelError) as caught:
        read(json.dumps(EXAMPLE_MODEL | change))
    assert caught.value.facts["field"] == field


def test_damaged_files_are_read_as_valid_models_or_refused():
    rng, outcomes, small = random.Random(0), set(), Settings(max_model_entries=10_000)
    sources = [TIGER, json.dumps(EXAMPLE_MODEL), *(written_at_random(seed)[0] for seed in range(6))]
    pieces = [
        *':*#\n -.e019,[]{}"é\0',
        "T:",
        "R:",
        "O:",
        "start:",
        "agents: 2\n",
        "uniform",
        "identity",
        "reset",
        "1e400",
        "9" * 30,
        "null",
    ]
    for _ in range(4000):
        text = rng.choice(sources)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text) + 1)
            text = (
                text[:at]
                + rng.choice(["", rng.choice(pieces)])
                + text[at + rng.choice([0, 1, 1, 8, 10_000]) :]
            )
        try:
            moves, signals, rewards = tables(read(text, small))
        except CautioError as error:
            outcomes.add(type(error))
            continue
        outcomes.add(None)
        assert np.allclose(moves.sum(axis=2), 1)
        assert np.allclose(signals.sum(axis=2), 1)
        assert min(moves.min(), signals.min()) >= 0
        assert np.isfinite(rewards).all()
    assert outcomes - {TooLargeError} == {None, UnreadableModelError}


def test_every_public_model_is_read_but_the_one_that_only_shows_the_syntax():
    refused = {}
    files = [path for path in shared_file("models").iterdir() if path.suffix not in ("", ".md")]
    for path in files:
        try:
            read(path.read_bytes())
        except UnreadableModelError as error:
            refused[path.name] = error.detail
    assert len(files) >= 25
    assert [*refused] == ["example.dpomdp"]
    assert "No action is called '2'" in refused["example.dpomdp"]


@pytest.mark.parametrize("slip", ["\nvalues cost", "\nstart 1 0", " // two"])
def test_a_statement_without_its_colon_is_not_taken_for_names(slip):
    with pytest.raises(UnreadableModelError, match="no name here"):
        read(f"states: 2\nactions: x y{slip}\nT: * identity")


@pytest.mark.parametrize("rewards", [[[True, 2]], [["1", 2]], [[10**400, 2]]])
def test_a_json_table_takes_only_numbers(rewards):
    with pytest.raises(UnreadableModelError, match="rewards"):
        read(
            json.dumps(
                {"states": 2, "actions": 1, "transitions": [[[1, 0]] * 2], "rewards": rewards}
            )
        )
