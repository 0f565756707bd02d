"""Every operation ends once it is cancelled, and claims nothing that it has not proved."""

from contextlib import suppress

import pytest

import cautio
from cautio.catalogue import PATHS
from cautio.errors import NoDesignError, TimeLimitError
from cautio.numerics.deadlines import cancel, deadline_in
from tests.stopping import CASES, LIMITS, SMALL

NAMED = {str(case): case for case in CASES}


def cancelled(case, sizes):
    cancel(started := deadline_in(0))
    return case.prepared(sizes)(LIMITS.max_time_limit, started)


def test_the_table_has_every_operation():
    assert {case.path for case in CASES} == set(PATHS)
    assert len(NAMED) == len(CASES)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_cancelled_question_is_refused_or_answered_with_a_proof(case):
    with suppress(TimeLimitError, NoDesignError):
        answer = cancelled(case, SMALL)
        if proofs := [answer[name] for name in answer if name.endswith("certificate")]:
            log = case.fields(SMALL)["dataset"]
            # A refusal here must not pass for the question's own.
            assert all(is_valid(proof, log) for proof in proofs if proof)


def is_valid(proof, log):
    try:
        return cautio.verify(proof, log, time_limit=600).valid
    except TimeLimitError:
        return False


@pytest.mark.parametrize(
    "name",
    [
        "bounds: many dimensions",
        "bounds/cgrl: many dimensions",
        "bounds/trust-region: a dense known reward",
        "best-sequence: many dimensions",
        "best-sequence: curvature",
        "episodes/{id}/imitation: many rows",
        "episodes/{id}/departures: a large controller",
        "episodes/{id}/policy-gradient: many rows",
    ],
)
def test_long_loops_look_at_the_deadline(name):
    """Each is just large enough that it is not let finish."""
    with pytest.raises(TimeLimitError):
        cancelled(NAMED[name], SMALL._replace(dimensions=48, horizon=200, rows=20_000))
