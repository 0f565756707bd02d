import pytest

from cautio.numerics.sources import digest, with_imports


@pytest.mark.parametrize(
    ("statement", "is_followed"),
    [
        ("from plant.parts.gain import gain", True),
        ("from plant.parts import gain", True),
        ("from plant.parts import doubled", True),
        ("from .parts.gain import gain", True),
        ("from . import parts", True),
        ("import plant.parts.gain as gain", True),
        ("def f():\n    from plant.parts.gain import gain", True),
        ("import math  # from plant.parts.gain import gain", False),
    ],
)
def test_a_kernels_key_follows_every_kind_of_import(tmp_path, statement, is_followed):
    def key(gain):
        package = tmp_path / str(gain) / "plant"
        (package / "parts").mkdir(parents=True)
        (package / "__init__.py").touch()
        (package / "parts/__init__.py").write_text("from .gain import gain as doubled")
        (package / "parts/gain.py").write_text(f"from ..kernel import *\ngain = {gain}")
        (package / "kernel.py").write_text(statement)
        return set(map(digest, with_imports(package / "kernel.py")))

    assert (key(1) != key(2)) == is_followed
