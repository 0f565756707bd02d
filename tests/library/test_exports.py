"""What `import cautio` gives, and what it leaves unloaded."""

import inspect
import pkgutil
import subprocess
import sys

import cautio
from cautio.client import Client
from tests.helpers import ROOT

FUNCTIONS = """
    act best_sequence best_sequences bound bounds check_assumptions compare compress departures
    design export safety_filter
    diagnose dispersion evaluate imitate inverse_reinforcement minimise next_measurements plan
    policy_gradient predict propose psr read read_episodes read_model reward_features sensitivity
    simulate soft_homomorphism transfer verify
"""
TYPES = """
    Answer BestSequence BestSequences Bound Bounds Comparison Diagnostics Dispersion Episodes Log
    Design Exported Filtered Measurements Model Plan Proposal Sensitivity Verdict
    CautioError ContradictionError EpisodesEndError InvalidInputError LeavesRegionError
    NoDesignError
    NotFoundError TimeLimitError TooLargeError UnknownActionError UnreadableFileError
"""
SERVER = {"alembic", "fastapi", "httpx", "sqlalchemy", "starlette", "uvicorn"}


def loaded_by(code):
    command = [sys.executable, "-c", f"{code}\nimport sys\nprint(*sys.modules)"]
    return set(subprocess.check_output(command, cwd=ROOT, text=True).split())


def test_the_export_list():
    public = {
        name
        for name, value in vars(cautio).items()
        if not (name.startswith("_") or inspect.ismodule(value))
    }
    assert public == set(cautio.__all__) == set((FUNCTIONS + TYPES).split())


def test_no_submodule_can_replace_an_export():
    assert not {module.name for module in pkgutil.iter_modules(cautio.__path__)} & {*cautio.__all__}


def test_every_function_is_documented_and_is_the_clients_too():
    page = (ROOT / "docs/python.md").read_text(encoding="utf-8")
    with Client() as client:
        for name in FUNCTIONS.split():
            function = getattr(cautio, name)
            assert function.__doc__
            assert f"`{name}" in page
            assert inspect.signature(function) == inspect.signature(getattr(client, name))
    assert [*inspect.signature(cautio.compress).parameters] == ["model", "dimension", "fields"]


def test_importing_loads_no_server_database_or_solver():
    numeric = {"cvxpy", "numba", "numpy", "pandas", "plotly", "pyarrow", "pydantic", "scipy"}
    assert not loaded_by("import cautio") & (SERVER | numeric)


def test_a_question_loads_no_server_or_database():
    loaded = loaded_by(
        "import cautio\n"
        "constants = {'dynamics': 0.85, 'reward': 1.2}\n"
        "cautio.bound('examples/dosing.csv', [0.2, 0.2], ['rest'], lipschitz=constants)"
    )
    assert "numba" in loaded
    assert not loaded & {*SERVER, "cautio.server", "cvxpy"}
