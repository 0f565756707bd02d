"""Answers change only on purpose, and certificates that were once issued stay valid."""

import pytest

from cautio import checker
from tests.recorded import answers, recorded

# Which rows a proof cites, and a search's last digits, differ between processors.
COMPARED = ["refused", "lower_bound", "upper_bound", "steps_on_range", "verdict", "valid"]


def test_the_recorded_answers_are_given_again():
    for then, now in zip(recorded(), answers(), strict=True):
        assert then.keys() <= now.keys()
        for name in then.keys() & COMPARED:
            is_number = isinstance(then[name], float)
            assert now[name] == (pytest.approx(then[name], 1e-3, 1e-3) if is_number else then[name])


def test_the_recorded_certificates_are_valid():
    certificates = [
        value
        for answer in recorded()
        for name, value in answer.items()
        if name.endswith("certificate") and value
    ]
    assert len(certificates) > 300
    assert all(map(checker.verify, certificates))
