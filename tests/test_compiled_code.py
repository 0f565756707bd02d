import ast

from tests.helpers import ROOT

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
        if len(function.body) > 1
        and any(isinstance(node, CLOSURES) for line in function.body for node in ast.walk(line))
    ]
    assert mixed == []
