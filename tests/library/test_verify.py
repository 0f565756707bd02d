"""`verify` says valid only of what it has checked."""

import json

import pytest

import cautio
from tests.library.plant import ASSUMED, RUNS, START, run


@pytest.fixture(scope="module")
def best(calls, log):
    return calls.best_sequence(log, START, certify_regret=True, **ASSUMED)


def test_the_log_may_come_first_or_second_or_not_at_all(calls, log, best):
    proof = best.certificate
    for given in ((proof, log), (log, proof), (proof, RUNS), (RUNS, proof), (proof,)):
        verdict = calls.verify(*given)
        assert (type(verdict), bool(verdict)) == (cautio.Verdict, True)
        assert verdict.claim.lower_bound == best.lower_bound
    for given in (({}, log), (log, {}), (None, log), ({},)):
        assert calls.verify(*given).valid is False


def test_a_whole_answer_is_verified_with_all_its_certificates(calls, log, best):
    for given in ((best, log), (log, best), (json.loads(json.dumps(best)), log), (best,)):
        verdict = calls.verify(*given)
        for name in ("lower_bound", "upper_bound", "regret", "upper_steps_on_range"):
            assert verdict.claim[name] == best[name]
        assert "ranking" in verdict.unchecked


def test_a_regret_without_a_certificate_is_listed_as_unchecked(calls, log):
    verdict = calls.verify(calls.best_sequence(log, START, upper=True, **ASSUMED), log)
    assert "regret" in verdict.unchecked
    assert "regret" not in verdict.claim


@pytest.mark.parametrize("field", ["lower_bound", "upper_bound", "regret"])
def test_an_answer_that_says_other_than_its_proof_is_not_valid(calls, log, best, field):
    verdict = calls.verify(best | {field: best[field] + 0.001}, log)
    assert not verdict
    assert field in verdict.reason


def test_another_log_makes_it_not_valid(calls, best):
    for checked in (best, best.certificate, best.regret_certificate):
        assert "not in the data" in calls.verify(checked, run(100)).reason


def test_a_log_under_a_wrong_keyword_is_not_ignored(calls, log, best):
    for checked in (best, best.certificate):
        with pytest.raises(cautio.CautioError, match="data: Unknown field"):
            calls.verify(checked, data=log)
        assert calls.verify(checked, log=log)


def test_a_comparison_is_verified_side_by_side(calls, log):
    found = calls.compare(log, START, ["left"], ["right"], **ASSUMED)
    with pytest.raises(cautio.InvalidInputError, match="each side"):
        calls.verify(found, log)
    assert calls.verify(found.baseline, log)
