"""How numba builds a kernel from a deep graph of small functions.

Left alone, numba optimises and emits machine code for every function together with all that it
calls, which here takes minutes. So a routine stays as LLVM text, and a kernel links in each of the
routines below it once, and optimises them together.
"""

from types import SimpleNamespace
from typing import Any, cast

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _RoutineLibrary(JITCodeLibrary):
    def __init__(self, codegen: Any, name: str) -> None:
        super().__init__(codegen, name)
        self.texts: list[str] = []
        self.callees: list[Any] = []

    def add_ir_module(self, ir_module: Any) -> None:
        self.texts.append(str(ir_module))

    def add_linking_library(self, library: Any) -> None:
        self.callees.append(library)

    def finalize(self) -> None:
        """The kernel that links this in will."""

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> Any:
        # With no machine code, there is no address at which to store a Python environment.
        return SimpleNamespace(set_env=lambda name, environment: None)


class _KernelLibrary(JITCodeLibrary):
    def __init__(self, codegen: Any, name: str) -> None:
        super().__init__(codegen, name)
        self._routines: list[_RoutineLibrary] = []
        self.enable_object_caching()

    def add_linking_library(self, library: Any) -> None:
        if not isinstance(library, _RoutineLibrary):
            super().add_linking_library(library)
        elif library not in self._routines:
            self._routines.append(library)
            for callee in library.callees:
                self.add_linking_library(callee)

    def finalize(self) -> None:
        if texts := [text for routine in self._routines for text in routine.texts]:
            routines = _linked(texts)
            names = [f.name for f in routines.functions if _is_exported(f)]
            self._final_module.link_in(routines)
            # A private function loses its unused arguments, and each uses little of a Problem.
            for name in names:
                self.get_function(name).linkage = binding.Linkage.internal
        super().finalize()


def _is_exported(function: Any) -> bool:
    return not function.is_declaration and function.linkage == binding.Linkage.external


def _linked(texts: list[str]) -> Any:
    """By halves, as each link takes time in proportion to the module that receives it."""
    if len(texts) == 1:
        return binding.parse_assembly(texts[0])
    module = _linked(texts[: len(texts) // 2])
    module.link_in(_linked(texts[len(texts) // 2 :]))
    return module


class _Pipeline(Compiler):
    library: type[JITCodeLibrary]

    def compile_extra(self, func: Any) -> Any:
        self.state.library = self.library(self.state.targetctx.codegen(), func.__qualname__)
        return cast(Any, super()).compile_extra(func)


class RoutinePipeline(_Pipeline):
    library = _RoutineLibrary


class KernelPipeline(_Pipeline):
    library = _KernelLibrary
