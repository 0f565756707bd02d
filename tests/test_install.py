"""What a new user does first."""

import json
import re
import subprocess
import sys
import sysconfig

import pytest

from cautio import checker
from cautio.settings import Settings
from tests.helpers import ROOT, running_server


def json_blocks(page):
    text = (ROOT / page).read_text(encoding="utf-8")
    return [json.loads(block) for block in re.findall(r"```json\n(.*?)```", text, re.DOTALL)]


def assert_shows(shown, actual):
    if isinstance(shown, dict):
        for key, value in shown.items():
            assert_shows(value, actual[key])
    else:
        assert actual == (pytest.approx(shown, abs=1e-3) if type(shown) is float else shown)


def test_a_wheel_serves_the_readmes_example_outside_the_checkout(tmp_path):
    home = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home], check=True)
    pip = [sys.executable, "-m", "pip", "-q"]
    subprocess.run([*pip, "wheel", "--no-deps", "-w", tmp_path, ROOT], check=True)
    wheel, python = next(tmp_path.glob("*.whl")), home / "bin/python"
    subprocess.run([*pip, "--python", python, "install", "--no-deps", wheel], check=True)
    # The dependencies are borrowed. A path file's own path files are not read, so Cautio is not.
    packages = next(home.glob("lib/*/site-packages"))
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    with running_server([home / "bin/cautio"], cwd=tmp_path) as server:
        example = (ROOT / "examples/dosing.json").read_bytes()
        answer = server.post("/v1/best-sequence", content=example).json()
        assert server.get("/openapi.json").status_code == 200
    assert_shows(json_blocks("README.md")[0], answer)
    assert list(packages.glob("cautio/bounds/__pycache__/prove*.nbi"))


def test_the_documented_certificate_and_question_work(server):
    assert checker.verify(json_blocks("docs/certificates.md")[0]).valid
    assert server.post("/v1/bounds", json=json_blocks("docs/api.md")[0]).status_code == 200


def test_every_setting_is_documented():
    page = (ROOT / "docs/running.md").read_text(encoding="utf-8")
    assert [name for name in Settings.model_fields if f"`CAUTIO_{name.upper()}`" not in page] == []
