"""A user's own file, for checking a certificate without a server."""

import sys
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np

from cautio.data.lookup import Lookup, lookup
from cautio.data.reading.read import read_files
from cautio.tables.options import Options
from cautio.tables.source import Limits

# But for actions: so many distinct ones are a column of real numbers.
_NO_LIMITS = Limits(sys.maxsize, sys.maxsize, sys.maxsize, 256, sys.maxsize)


def lookup_in(
    files: list[BinaryIO], columns: Mapping[str, str | list[str]] | None = None, **options: Any
) -> Lookup:
    """Whether the files hold a transition. The arguments are those of an upload."""
    named = Options.of(columns, **options)
    log = read_files(files, named, _NO_LIMITS).log
    return lookup(log.table, np.flatnonzero(log.usable() | log.terminal()), log.action_at)
