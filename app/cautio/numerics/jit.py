"""numba's decorators. A function is loaded from disk, or compiled, when Python first calls it."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, update_wrapper
from typing import Any, TypeVar, cast

import numba
from numba.core import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.extending import typeof_impl

from cautio.numerics import clock
from cautio.numerics.kernel_files import KernelFile
from cautio.numerics.linking import KernelPipeline, RoutinePipeline

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nopython": True, "error_model": "numpy", "no_cfunc_wrapper": True}

_awaited: list[str] = []


def compiling() -> str | None:
    """A phrase for a progress line, while this process waits for a kernel to be compiled."""
    return next((f"Compiling {name}, on first use only" for name in _awaited.copy()), None)


@contextmanager
def _compilation_of(name: str) -> Iterator[None]:
    _awaited.append(name)
    try:
        yield
    finally:
        _awaited.remove(name)


@contextmanager
def _without_collector() -> Iterator[None]:
    """The compiler makes millions of objects, which the collector would visit again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _Called(CPUDispatcher):
    """A function as Python calls it: machine code, with all that it calls linked in."""

    def compile(self, sig: Any) -> Any:
        with clock.stopped():
            file = KernelFile(self.py_func, sig)
            if not self._load(sig, file):
                with _compilation_of(self.py_func.__name__.strip("_")), file.claimed():
                    # Whoever had the claim before has usually written the file.
                    if not self._load(sig, file):
                        with global_compiler_lock, _without_collector():
                            super().compile(sig)
                            file.write(self.overloads[sig])
        return cast(Any, self.overloads[sig]).entry_point

    def _load(self, sig: Any, file: KernelFile) -> bool:
        if sig not in self.overloads and (code := file.read()):
            with global_compiler_lock:
                if sig not in self.overloads:
                    self.add_overload(file.loaded(code))
        return sig in self.overloads


class _Linked(CPUDispatcher):
    """A function as compiled code calls it."""

    def get_call_template(self, args: Any, kws: Any) -> Any:
        # numba would otherwise compile a callee again for each constant passed to it.
        return super().get_call_template(tuple(map(types.unliteral, args)), kws)


class _Compiled:
    """Each form is made when it is first needed, so that importing a module costs little."""

    def __init__(self, function: Callable[..., Any], **options: bool) -> None:
        update_wrapper(self, function)
        self._function, self._options = function, options

    @cached_property
    def called(self) -> Any:
        return _Called(self._function, {}, _OPTIONS | {"nogil": True}, KernelPipeline)

    @cached_property
    def linked(self) -> Any:
        options = _OPTIONS | self._options | {"no_cpython_wrapper": True}
        return _Linked(self._function, {}, options, RoutinePipeline)

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self.called(*arguments, **named)


typeof_impl.register(_Compiled)(lambda function, _: numba.typeof(function.linked))


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL, and is kept on disk."""
    return cast(Function, _Compiled(function))


def routine(function: Function) -> Function:
    """Compile a part of a kernel. Python may call any part too, as a kernel of its own."""
    return cast(Function, _Compiled(function))


def inner(function: Function) -> Function:
    """Compile a routine without reference counting. It must not make or return an array."""
    return cast(Function, _Compiled(function, _nrt=False))


def inline(function: Function) -> Function:
    """Compile an `inner` routine of a few lines into each of its callers."""
    return cast(Function, _Compiled(function, _nrt=False, forceinline=True))
