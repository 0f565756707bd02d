"""numba's decorators, set up for a deep graph of small functions.

Left alone, numba optimises and emits machine code for every function together with all that it
calls, which here takes minutes. So only kernels, which Python calls, become machine code; the
routines below them stay as LLVM text until a kernel links them in.
"""

import copy
from collections.abc import Callable
from functools import cached_property, update_wrapper
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite.binding import Linkage
from numba.core import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import typeof_impl

from cautio.numerics.sources import digest_with_imports

Function = TypeVar("Function", bound=Callable[..., Any])


class _RoutineLibrary(JITCodeLibrary):
    @property
    def codegen(self) -> Any:
        # With no machine code, there is no address at which to store a Python environment.
        codegen: Any = copy.copy(self._codegen)
        codegen.set_env = lambda name, environment: None
        return codegen

    def _optimize_functions(self, ll_module: Any) -> None:
        ll_module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        """The kernel that links this in will."""

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class _KernelLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        # Private functions lose their unused arguments, and most of a Problem is unused in each.
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr and function.name.startswith("_ZN6cautio"):
                function.linkage = Linkage.internal
        cast(Any, super())._optimize_final_module()


def _pipeline(library: type[JITCodeLibrary]) -> type[Compiler]:
    class Pipeline(Compiler):
        def compile_extra(self, func: Any) -> Any:
            self.state.library = library(self.state.targetctx.codegen(), func.__qualname__)
            self.state.library.enable_object_caching()
            return cast(Any, super()).compile_extra(func)

    return Pipeline


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    options |= {"error_model": "numpy", "no_cfunc_wrapper": True}
    dispatcher: Any = numba.njit(**options)(function)
    # numba would otherwise compile a callee again for each constant passed to it.
    template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, kws: template(
        tuple(types.unliteral(arg) for arg in args), kws
    )
    return dispatcher


class _Routine:
    """Compiled callers link it in. A call from Python compiles it as a kernel of its own."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        update_wrapper(self, function)
        self._function, self._options = function, options

    @cached_property
    def linked(self) -> Any:
        pipeline = _pipeline(_RoutineLibrary)
        return _compile(
            self._function, no_cpython_wrapper=True, pipeline_class=pipeline, **self._options
        )

    @cached_property
    def _called(self) -> Callable[..., Any]:
        return kernel(self._function)

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self._called(*arguments, **named)


typeof_impl.register(_Routine)(lambda routine, _: numba.typeof(routine.linked))


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL, and is cached on disk."""
    dispatcher = _compile(
        function, nogil=True, cache=True, pipeline_class=_pipeline(_KernelLibrary)
    )
    # numba watches only a kernel's own file, so after an upgrade it would run stale callees.
    dispatcher._cache._cache_file._source_stamp = digest_with_imports(
        Path(function.__code__.co_filename)
    )
    return cast(Function, dispatcher)


def routine(function: Function, **options: Any) -> Function:
    """Compile a function into the kernels that call it. Tests may call it too."""
    return cast(Function, _Routine(function, options))


def inner(function: Function) -> Function:
    """Compile a routine without reference counting. It must not make or return an array."""
    return routine(function, _nrt=False)


def inline(function: Function) -> Function:
    """Compile an `inner` routine of a few lines into each of its callers."""
    return routine(function, _nrt=False, forceinline=True)
