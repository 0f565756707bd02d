import ast
import gc

from numba.core.runtime import _nrt_python, rtsys

from tests.helpers import OPERATIONS, ROOT, ask
from tests.pomdp.examples import example_question
from tests.worlds import World

DECORATORS = {"kernel", "routine", "inner", "inline"}
CLOSURES = (ast.ListComp, ast.GeneratorExp, ast.Lambda, ast.FunctionDef)


def test_no_compiled_function_mixes_a_comprehension_with_other_statements():
    """To inline one, numba drops what it takes for dead code, such as writes to a field."""
    compiled = [
        function
        for path in (ROOT / "app").rglob("*.py")
        for function in ast.parse(path.read_text(encoding="utf-8")).body
        if {getattr(d, "id", None) for d in getattr(function, "decorator_list", [])} & DECORATORS
    ]
    assert len(compiled) > 100
    mixed = [
        function.name
        for function in compiled
        if len(function.body) > 1 + bool(ast.get_docstring(function))
        and any(isinstance(node, CLOSURES) for line in function.body for node in ast.walk(line))
    ]
    assert mixed == []


def test_no_question_leaks_compiled_memory():
    def ask_everything():
        for seed in range(12):
            world = World(seed, rows=40)
            request = world.request() | {"initial_state": world.start(0.5)[1], "upper": True}
            for method in (None, "cgrl", "exact"):
                ask("best-sequence", request, horizon=3, method=method)
        for path in OPERATIONS:
            ask(*example_question(path))
        gc.collect()
        counts = rtsys.get_allocation_stats()
        return counts.alloc - counts.free, counts.alloc

    _nrt_python.memsys_enable_stats()
    try:
        (held, made), (held_later, made_later) = ask_everything(), ask_everything()
    finally:
        _nrt_python.memsys_disable_stats()
    assert made_later > made + 10_000
    assert held_later == held
