"""Every command in the guides, against a running server. They assert their own claims."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import ROOT


@pytest.mark.parametrize(
    ("page", "language", "command"),
    [
        ("guide-gymnasium.md", "python", [sys.executable, "-c"]),
        ("guide-controller.md", "python", [sys.executable, "-c"]),
        ("python.md", "python", [sys.executable, "-c"]),
        ("clients.md", "python", [sys.executable, "-c"]),
        ("command-line.md", "sh", ["bash", "-euo", "pipefail", "-c"]),
        ("guide-hidden-state.md", "python", [sys.executable, "-c"]),
        ("guide-series.md", "sh", ["bash", "-euo", "pipefail", "-c"]),
    ],
)
@pytest.mark.slow
def test_a_guide_runs_from_upload_to_decision(server, tmp_path, page, language, command):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    blocks = re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)
    assert len(blocks) == text.count("```") // 2
    script = "\n".join(blocks).replace("http://127.0.0.1:8000", str(server.base_url).rstrip("/"))
    script, path = (
        script.replace("/tmp", str(tmp_path)),
        f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    )
    done = subprocess.run(
        [*command, script],
        cwd=ROOT,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
        check=False,
    )
    print(done.stdout)
    assert done.returncode == 0, done.stderr
