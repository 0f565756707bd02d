"""The Dockerfile and the compose file, as far as they can be tried without a Docker engine."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from string import Template

import pytest
import yaml

from cautio.numerics.kernel_files import writable_folder
from cautio.server.settings import Settings
from tests.helpers import ROOT
from tests.processes import connected, free_port, needed, unprivileged
from tests.test_docs import json_blocks

pytestmark = pytest.mark.slow


def instructions():
    text = (ROOT / "Dockerfile").read_text().replace("\\\n", " ")
    return [line.split(None, 1) for line in text.splitlines() if line and not line.startswith("#")]


def assert_shows(shown, actual):
    if isinstance(shown, dict):
        for key, value in shown.items():
            assert_shows(value, actual[key])
    else:
        assert actual == (pytest.approx(shown, abs=1e-3) if type(shown) is float else shown)


class Replay:
    """Runs the Dockerfile's steps as a user who is not root, with its paths inside one folder."""

    def __init__(self, root):
        self.root, self.folder, self.commands = root, root, {}
        # The system's Python, which any user may run, and the machine's way to its packages.
        self.variables = {
            k: v for k, v in os.environ.items() if re.match(r"PIP_|SSL_|\w+_proxy", k, re.I)
        }
        self.variables |= {"PATH": "/usr/bin:/bin", "HOME": str(root), "TMPDIR": str(root)}

    def moved(self, text):
        return re.sub(r"/(opt/cautio|source|data|home/cautio)", rf"{self.root}\g<0>", text)

    def options(self):
        return {"cwd": self.folder, "env": self.variables, **unprivileged("nobody")}

    def shell(self, command):
        subprocess.run(command, shell=True, check=True, stdout=subprocess.DEVNULL, **self.options())

    def step(self, name, rest):
        rest = self.moved(rest)
        if name == "WORKDIR":
            self.shell(f"mkdir -p {rest}")
            self.folder = Path(rest)
        elif name == "COPY" and "--from" in rest:
            # All that the next stage keeps is what it copies.
            shutil.rmtree(self.folder)
            self.folder = self.root
        elif name == "COPY":
            for source in rest.split()[:-1]:
                copy = partial(shutil.copytree, ignore=shutil.ignore_patterns("__pycache__"))
                (copy if (ROOT / source).is_dir() else shutil.copy)(
                    ROOT / source, self.folder / source
                )
        elif name == "ENV":
            self.variables |= dict(
                p.split("=") for p in Template(rest).substitute(self.variables).split()
            )
        elif name == "RUN" and "useradd" not in rest:
            if rest == "cautio compile":
                # Compiling them all again would take minutes, and this checkout has done it once.
                shutil.copytree(writable_folder(), self.root / "made")
                self.shell(f'install -D -m 644 -t "$NUMBA_CACHE_DIR" {self.root}/made/*.kernel')
            self.shell(rest)
        elif name in ("CMD", "HEALTHCHECK"):
            self.commands[name] = json.loads(rest[rest.index("[") :])


def kernels_in(root):
    return {path: path.stat().st_mtime for path in root.rglob("*.kernel")}


def assert_runs_the_readmes_python_read_only(replay):
    """From the wheel, outside the checkout and, for root, as a user who did not compile it."""
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    assert len(code.strip().splitlines()) == 5
    shutil.copytree(ROOT / "examples", replay.root / "examples")
    options = replay.options() | {"cwd": replay.root} | unprivileged("daemon")
    replay.shell('chmod -R a-w "$NUMBA_CACHE_DIR"')
    printed = subprocess.check_output(["python", "-c", code], text=True, **options)
    replay.shell('chmod -R u+w "$NUMBA_CACHE_DIR"')
    assert re.fullmatch(r"\['dose', 'rest'\] 0\.69\d+ True\n", printed)


@pytest.mark.long
def test_the_images_own_steps_install_and_serve_the_readmes_example():
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        root.chmod(0o777)
        replay, port = Replay(root), free_port()
        for name, rest in instructions():
            replay.step(name, rest)
        kernels = kernels_in(root)
        assert_runs_the_readmes_python_read_only(replay)
        replay.variables["CAUTIO_PORT"] = str(port)
        assert (
            subprocess.run(
                replay.commands["HEALTHCHECK"], check=False, **replay.options()
            ).returncode
            == 1
        )

        process = subprocess.Popen(
            replay.commands["CMD"], stdout=subprocess.PIPE, text=True, **replay.options()
        )
        stack.enter_context(process)
        stack.callback(process.kill)
        server, key = connected(process, port, stack), process.stdout.readline().split()[-1]
        subprocess.run(replay.commands["HEALTHCHECK"], check=True, **replay.options())
        example = (ROOT / "examples/dosing.json").read_bytes()
        assert server.post("/v1/best-sequence", content=example).status_code == 401
        answer = server.post(
            "/v1/best-sequence", content=example, headers={"X-API-Key": key}
        ).json()
        assert_shows(json_blocks("README.md")[0], answer)
        assert (root / "data/cautio.db").stat().st_uid != 0
        assert kernels == kernels_in(root) != {}
        process.terminate()
        assert process.wait(30) == 0


def test_hadolint_has_no_complaint():
    hadolint = needed("hadolint", [Path(sys.executable).parent])
    done = subprocess.run(
        [hadolint, ROOT / "Dockerfile"], capture_output=True, text=True, check=False
    )
    assert (done.returncode, done.stdout) == (0, "")


def test_the_compose_file_names_real_settings_and_shares_one_folder():
    services = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
    api, worker = services["api"], services["worker"]
    names = {
        name for service in (api, worker) for name in service["environment"] if "CAUTIO" in name
    }
    assert names <= {f"CAUTIO_{name.upper()}" for name in Settings.model_fields}
    assert api["environment"]["CAUTIO_DATABASE_URL"] == worker["environment"]["CAUTIO_DATABASE_URL"]
    assert api["volumes"] == worker["volumes"] == [f"data:{dict(instructions())['VOLUME']}"]


def test_the_compose_file_builds_its_image_once_and_never_pulls_it():
    services = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"].values()
    (built,) = (service for service in services if "build" in service)
    others = [own for own in services if own["image"] == built["image"] and own is not built]
    assert [service["pull_policy"] for service in others] == ["never"]
