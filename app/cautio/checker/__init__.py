"""Checks a certificate in exact rational arithmetic.

It uses only the standard library and shares no code with the solvers, so that a fault in them
cannot hide here. docs/certificates.md specifies what it checks.
"""

from cautio.checker.cover import REGRET_FORMAT
from cautio.checker.reading import FORMAT, VERSION, RepeatedKeyError, parse
from cautio.checker.size import MOST_COVERING, Limits
from cautio.checker.verdict import Verdict, verify

__all__ = [
    "FORMAT",
    "MOST_COVERING",
    "REGRET_FORMAT",
    "VERSION",
    "Limits",
    "RepeatedKeyError",
    "Verdict",
    "parse",
    "verify",
]
