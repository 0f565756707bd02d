"""Checks a certificate in exact rational arithmetic.

It uses only the standard library and shares no code with the solvers, so that a fault in them
cannot hide here. docs/certificates.md specifies what it checks.
"""

from cautio.checker.reading import FORMAT, VERSION
from cautio.checker.verdict import Verdict, verify

__all__ = ["FORMAT", "VERSION", "Verdict", "verify"]
