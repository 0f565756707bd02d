"""Every question about a log, against a system whose true returns are known."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import cautio
from tests.library.plant import ASSUMED, RUNS, START, true_return

LEFT, RIGHT = ["left"] * 3, ["right"] * 3


def test_a_proposal_gives_a_true_and_narrow_bound(calls, log):
    proposal = log.propose()
    answer = calls.bound(log, START, LEFT, upper=True, **proposal.assumptions)
    assert (type(log), type(proposal), type(answer)) == (cautio.Log, cautio.Proposal, cautio.Bound)
    assert answer.lower_bound <= true_return(LEFT) <= answer.upper_bound < answer.lower_bound + 0.02
    assert calls.verify(answer.certificate, log).valid


def test_a_log_with_no_proposal_says_why(calls):
    few = RUNS[0][:12]
    found = calls.diagnose(few)
    assert (type(found), found.proposal) == (cautio.Diagnostics, None)
    with pytest.raises(cautio.InvalidInputError) as caught:
        calls.propose(few)
    assert found.no_proposal in caught.value.detail


@pytest.mark.parametrize("method", ["cgrl", "trust-region", "lagrangian", "exact", "curvature"])
def test_each_method_gives_a_true_bound(calls, log, method):
    answer = calls.bound(log, START, LEFT[:2], method=method, **ASSUMED)
    assert answer.lower_bound <= true_return(LEFT[:2])
    assert answer.upper_bound is None


def test_the_best_sequence_is_within_its_regret_of_the_truly_best(calls, log):
    best = calls.best_sequence(log, START, horizon=3, upper=True, **ASSUMED)
    truly = max(map(true_return, itertools.product(["left", "right"], repeat=3)))
    assert type(best) is cautio.BestSequence
    assert best.lower_bound <= true_return(best.actions) >= truly - best.regret
    assert best.ranking[0].actions == best.actions


def test_a_batch_takes_states_by_name_in_any_order(calls, log):
    frame = RUNS[0][["speed", "angle"]][5:8]
    found = calls.best_sequences(log, frame, **ASSUMED)
    assert type(found) is cautio.BestSequences
    assert found == calls.best_sequences(log, frame[["angle", "speed"]].to_numpy(), **ASSUMED)
    assert found == calls.best_sequences(log, frame.to_dict("records"), **ASSUMED)
    assert len(found.to_frame()) == 3


def test_a_comparison_holds_the_true_difference(calls, log):
    found = calls.compare(log, START, LEFT, RIGHT, **ASSUMED)
    assert (type(found), type(found.baseline)) == (cautio.Comparison, cautio.Bound)
    difference = true_return(LEFT) - true_return(RIGHT)
    assert found.least_difference <= difference <= found.greatest_difference


def test_sensitivity_measurements_and_dispersion(calls, log):
    found = calls.sensitivity(log, START, LEFT, threshold=-0.5, **ASSUMED)
    assert type(found) is cautio.Sensitivity
    assert 1 < found.proved_up_to < found.fails_at
    wanted = calls.next_measurements(log, START, count=2, **ASSUMED)
    assert (type(wanted), len(wanted.measurements)) == (cautio.Measurements, 2)
    assert {"state.angle", "state.speed", "action"} <= {*wanted.to_frame()}
    covered = calls.dispersion(log, {"low": START, "high": [0.3, 0.3]}, **ASSUMED)
    assert type(covered) is cautio.Dispersion
    assert 0 < covered.dispersion.low <= covered.dispersion.high < 0.3


def test_assumptions_are_audited(calls, log):
    assert calls.check_assumptions(log, **ASSUMED).passed
    with pytest.raises(cautio.CautioError) as caught:
        calls.bound(log, START, LEFT, lipschitz={"dynamics": 0.1, "reward": 2.5})
    assert caught.value.type == "contradiction"
    assert caught.value.facts["smallest_constant"] > 0.1


def test_a_state_is_the_same_by_name_and_by_position(calls, log):
    for state in (START, pd.Series(START), pd.Series([0.2, 0.1]), np.array([0.2, 0.1]), (0.2, 0.1)):
        answer = calls.bound(log, state, np.array(LEFT), **ASSUMED)
        assert answer.certificate["question"]["initial_state"] == [0.2, 0.1]


def test_a_region_by_name_leaves_other_coordinates_open(calls, log):
    region = {"low": {"speed": -0.9}, "high": {"angle": 0.9}}
    answer = calls.bound(log, START, LEFT[:1], region=region, **ASSUMED)
    assert answer.certificate["question"]["region"] == {"low": [None, -0.9], "high": [0.9, None]}


@pytest.mark.parametrize(
    ("state", "message"),
    [({"angle": 0.2}, "lacks 'speed'"), (START | {"sped": 0}, "has 'sped'.* are angle, speed")],
)
def test_a_wrong_name_is_refused(calls, log, state, message):
    with pytest.raises(cautio.InvalidInputError, match=message):
        calls.bound(log, state, LEFT, **ASSUMED)


def test_the_client_and_the_library_give_one_answer(calls, log):
    answer = calls.best_sequence(log, START, upper=True, **ASSUMED)
    assert answer == cautio.best_sequence(RUNS, START, upper=True, **ASSUMED)
    assert repr(pickle.loads(pickle.dumps(answer))) == repr(answer)
    with pytest.raises(AttributeError, match="lower_bound"):
        _ = answer.lower


@pytest.mark.parametrize(
    "form",
    [pa.Table.from_pandas, lambda f: f.to_records(index=False), lambda f: [*f.itertuples(False)]],
)
def test_no_table_of_starts_loses_its_names(calls, log, form):
    found = calls.best_sequences(log, form(pd.DataFrame([START])), **ASSUMED)
    assert found[0].lower_bound == calls.best_sequence(log, START, **ASSUMED).lower_bound
    assert [*START] != log.coordinates


def test_labels_that_are_numbers_count_and_other_labelled_fields_are_refused(calls):
    runs = [run.rename(columns={"angle": "0", "speed": "1"}) for run in RUNS]
    log = calls.read(runs, columns={"state": ["0", "1"]})
    for start in (pd.Series({1: 0.1, 0: 0.2}), pd.DataFrame({"1": [0.1], "0": [0.2]})):
        answer = calls.bound(log=log, initial_state=start, actions=LEFT[:1], **ASSUMED)
        assert answer.certificate["question"]["initial_state"] == [0.2, 0.1]
    known = {"linear": pd.Series({"1": 0.0, "0": 1.0}), "logged": False}
    with pytest.raises(cautio.InvalidInputError, match="by position"):
        calls.bound(log, [0.2, 0.1], LEFT[:1], known_reward=known, **ASSUMED)
