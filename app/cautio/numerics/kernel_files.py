"""Compiled kernels on disk, one file for each.

numba's own cache watches only a kernel's own source file, reads no folder that it cannot write,
and imports the whole compiler in order to load.
"""

import fcntl
import hashlib
import json
import os
import pickle
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import config, serialize
from numba.core.compiler import CompileResult
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from cautio.numerics.sources import digest, with_imports

_PACKAGE = Path(__file__).parent.parent
_IMPORTED_AT = time.time()


def _folders() -> list[Path]:
    """Both are read, and the first that allows it is written."""
    own = Path(os.environ.get("NUMBA_CACHE_DIR") or _PACKAGE / "__pycache__")
    # Unlike Path's, this function bears with a user who has no home.
    user = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return [own, Path(user, "cautio", _short(_PACKAGE))] if Path(user).is_absolute() else [own]


def writable_folder() -> Path | None:
    for folder in _folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    return None


def _short(key: object) -> str:
    return hashlib.sha256(str(key).encode()).hexdigest()[:16]


def _machine() -> object:
    """All that machine code depends on, but for its sources."""
    processor = cpu_target.target_context.codegen().magic_tuple()
    return (
        numba.__version__,
        sys.implementation.cache_tag,
        processor,
        bool(getattr(config, "BOUNDSCHECK", 0)),
    )


def _seal() -> tuple[str, str]:
    sources = sorted(map(digest, _PACKAGE.rglob("*.py")))
    return f"all-{_short(_machine())}.sealed", _short(sources)


def seal() -> None:
    """Note that every kernel of these sources is on disk. It is a hint: each file is checked."""
    name, sources = _seal()
    with suppress(OSError):
        if folder := writable_folder():
            (folder / name).write_text(sources)


def is_sealed() -> bool:
    name, sources = _seal()
    for folder in _folders():
        with suppress(OSError):
            if (folder / name).read_bytes() == sources.encode():
                return True
    return False


class KernelFile:
    """A line of JSON with the digests of the sources, and then the machine code."""

    def __init__(self, function: Callable[..., Any], signature: Any) -> None:
        self._source, key = Path(function.__code__.co_filename), _short((signature, _machine()))
        self._name = f"{function.__module__}.{function.__qualname__}-{key}.kernel"

    def read(self) -> bytes | None:
        for folder in _folders():
            # A file that is absent, unreadable or damaged is compiled again.
            with suppress(OSError, TypeError, ValueError):
                head, code = (folder / self._name).read_bytes().split(b"\n", 1)
                checksum, sources = json.loads(head)
                if checksum == hashlib.sha256(code).hexdigest() and all(
                    digest(self._source.parent / path) == known for path, known in sources.items()
                ):
                    return code
        return None

    def loaded(self, code: bytes) -> Any:
        rtsys.initialize(cpu_target.target_context)
        return CompileResult._rebuild(cpu_target.target_context, *pickle.loads(code))

    def write(self, result: Any) -> None:
        folder = writable_folder()
        # An address, as of a large global array, means nothing to another process.
        if folder is None or result.library.has_dynamic_globals:
            return
        with suppress(OSError):
            # Imports are parsed only here: their list cannot change unless one of its files does.
            files = with_imports(self._source)
            if any(_IMPORTED_AT < file.stat().st_mtime <= time.time() for file in files):
                return  # This process may have compiled what the file held before.
            sources = {os.path.relpath(file, self._source.parent): digest(file) for file in files}
            code = serialize.dumps(result._reduce())
            head = json.dumps([hashlib.sha256(code).hexdigest(), sources]).encode()
            draft = folder / f"{self._name}.{os.getpid()}"
            draft.write_bytes(head + b"\n" + code)
            draft.replace(folder / self._name)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Wait for any other process that is compiling this kernel, and make others wait."""
        with ExitStack() as stack:
            # Without the lock, the worst is that the work is done twice.
            with suppress(OSError):
                if folder := writable_folder():
                    lock = stack.enter_context((folder / f"{self._name}.lock").open("a"))
                    fcntl.flock(lock, fcntl.LOCK_EX)
            yield
