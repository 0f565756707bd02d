import json
import os
import pty
import select
import signal
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest
from typer.testing import CliRunner

from cautio.cli.main import app
from cautio.cli.options import MethodName
from cautio.interface.text import at_least, at_most
from cautio.lipschitz.problem import METHODS
from tests.helpers import ROOT, ask, without
from tests.processes import eventually, heed_ctrl_c
from tests.workloads import long_audit

LOG = str(ROOT / "examples/dosing.csv")
QUESTION = ["--start", "0.22,0.27", "--lipschitz", "0.85,1.2"]
REQUEST = json.loads((ROOT / "examples/dosing.json").read_text())


def run(*arguments, status=0, **options):
    result = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False, **options)
    assert result.exit_code == status, result.output
    return result


@pytest.fixture(params=["here", "there"])
def where(request):
    return (
        []
        if request.param == "here"
        else ["--url", str(request.getfixturevalue("server").base_url)]
    )


def test_several_files_are_resampled_as_runs(where, tmp_path):
    (path := tmp_path / "run.csv").write_text(
        "t,y,u\n" + "".join(f"{t},{t / 4},{t % 2}\n" for t in range(9))
    )
    shown = run("inspect", path, path, "--reading", '{"interval": 2}', *where).stdout
    assert "8 transitions of 18 rows" in shown
    assert "They became 10 rows" in shown


def test_json_is_the_apis_answer(where):
    best = json.loads(run("best", LOG, *QUESTION, "--json", *where).stdout)
    assert best == ask("best-sequence", REQUEST)
    bound = run(
        "bound", LOG, *QUESTION, "--actions", "rest, dose", "--method", "cgrl", "--json", *where
    )
    assert json.loads(bound.stdout) == ask("bounds/cgrl", REQUEST, actions=["rest", "dose"])


def test_a_series_goes_from_inspection_to_a_verified_certificate(tmp_path, where):
    columns = {
        "state": "temperature",
        "action": "heater",
        "reward": "temperature",
        "step": "minute",
    }
    log, reading = (
        ROOT / "tests/data/heater.csv",
        ["--action-lags", 1, "--columns", json.dumps(columns)],
    )
    assumptions, proof = tmp_path / "assumptions.json", tmp_path / "proof.json"
    assert "never confirm" in run("inspect", log, *reading, "--save", assumptions, *where).stdout
    question = ["--start", "21.5,0", "--actions", "1,1.0,0", "--assume", assumptions]
    assert (
        "1, 1.0, 0 returns at least 6"
        in run("bound", log, *reading, *question, "--certificate", proof, *where).stdout
    )
    assert "holds the cited rows" in run("verify", proof, "--data", log, *reading).stdout
    assert "not in the data" in run("verify", proof, "--data", LOG, status=1).stdout


def test_a_refusal_is_a_sentence_and_status_2(where):
    result = run("best", LOG, "--start", "0,0", "--lipschitz", "0.1,2", "--json", *where, status=2)
    assert "differ by more than lipschitz.dynamics" in result.stderr
    assert json.loads(result.stdout)["type"] == "urn:cautio:contradiction"
    assert "'nap'" in run("bound", LOG, *QUESTION, "--actions", "nap", *where, status=2).stderr
    assert "numbers" in run("best", LOG, "--start", "a", *where, status=2).stderr


def test_the_exit_status_of_verify_is_its_verdict():
    answer = ask("best-sequence", REQUEST)
    certificate, discounted = answer["certificate"], ask("best-sequence", REQUEST, discount=0.99)
    looser = ask("best-sequence", REQUEST, lipschitz={"dynamics": 0.9, "reward": 1.2})
    assert (
        "regret"
        in json.loads(run("verify", "-", "--json", input=json.dumps(answer)).stdout)["unchecked"]
    )
    assert run("verify", "-", input=json.dumps(answer)).stdout.count("Valid: dose, rest") == 2
    assert json.loads(run("verify", "-", "--json", input=json.dumps(certificate)).stdout) == {
        "valid": True,
        "proved": [
            {
                "claim": {"lower_bound": answer["lower_bound"], "steps_on_range": 0},
                "question": certificate["question"],
            }
        ],
        "unchecked": [],
    }
    for forged in (
        certificate | {"lower_bound": 1},
        answer | {"lower_bound": 1},
        answer | {"actions": ["rest"] * 2},
        [],
        without(answer, "upper_certificate"),
        answer | {"certificate": answer["upper_certificate"]},
        answer | {name: discounted[name] for name in ("upper_bound", "upper_certificate")},
        answer | {name: looser[name] for name in ("upper_bound", "upper_certificate")},
        answer | {"steps_on_range": 1},
        answer | {"upper_certificate": None},
        {"certificate": None},
        certificate | {"lower_bound": 1, "certificate": certificate},
        {"certificate": 1},
    ):
        assert run("verify", "-", input=json.dumps(forged), status=1).stdout.startswith("Not valid")
    run("verify", "-", input="{", status=2)
    repeated = '{"lower_bound": 1000, ' + json.dumps(certificate)[1:]
    assert "given twice" in run("verify", "-", input=repeated, status=1).stdout


def test_a_check_that_cannot_be_made_is_a_refusal():
    certificate = ask("best-sequence", REQUEST)["certificate"]
    text = json.dumps(certificate)
    assert "in time" in run("verify", "-", "--time-limit", 0, input=text, status=2).stderr
    certificate["question"]["actions"] *= 4000
    assert "8000 steps" in run("verify", "-", input=json.dumps(certificate), status=2).stderr


def test_a_regret_is_certified_on_request(tmp_path, where):
    proof = tmp_path / "regret.json"
    answer = json.loads(
        run("best", LOG, *QUESTION, "--regret-certificate", proof, "--json", *where).stdout
    )
    shown = run("verify", proof, "--data", LOG).stdout
    assert (
        f"No other sequence of dose, rest beats it by more than {at_most(answer['regret'])}"
        in shown
    )
    checked = json.loads(run("verify", "-", "--json", input=json.dumps(answer)).stdout)
    assert not {"regret", "proved_optimal"} & set(checked["unchecked"])
    for changes in ({"regret": 0}, {"proved_optimal": True}):
        run("verify", "-", input=json.dumps(answer | changes), status=1)


def test_commands_say_what_rests_on_the_range_and_when_they_cannot_tell(tmp_path):
    assumed = tmp_path / "assumed.json"
    region, rewards = {"low": [0, 0], "high": [1, 1]}, {"low": -9, "high": 9}
    assumed.write_text(json.dumps({"region": region, "reward_range": rewards}))
    question = [LOG, "--start", "5,5", "--lipschitz", "0.85,1.2", "--assume", assumed]
    best, bound = run("best", *question), run("bound", *question, "--actions", "rest,rest")
    for shown in (best, bound):
        assert "range alone for 2 of 2 steps" in shown.stdout.splitlines()[1]
    assert best.stdout.startswith("Cannot tell")
    assert "dose" not in best.stdout
    assert (
        "2 of 2 steps" in run("verify", "-", input=run("best", *question, "--json").stdout).stdout
    )


def test_names_cannot_style_or_move_the_terminal(tmp_path):
    log = tmp_path / "log.csv"
    log.write_text((ROOT / "examples/dosing.csv").read_text().replace("dose", "[red]\x1b[2J"))
    assert "[red]\\x1b[2J, rest returns" in run("best", log, *QUESTION).stdout


def test_short_bounds_are_rounded_outwards():
    assert (at_least(0.1234569), at_most(0.1234561), at_least(-1e-9 / 3)) == (
        "0.123456",
        "0.123457",
        "-3.33334e-10",
    )


def test_the_methods_are_the_services():
    assert tuple(MethodName) == METHODS


@pytest.mark.parametrize("arguments", [["--help"], ["best", "--help"], ["verify", "-"]])
def test_help_and_a_plain_verify_load_no_numeric_library(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "cautio", *arguments]
    done = subprocess.run(
        command,
        input=json.dumps(ask("best-sequence", REQUEST)),
        capture_output=True,
        text=True,
        check=True,
    )
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numpy", "numba", "scipy", "pyarrow"}


@pytest.mark.slow
def test_a_terminal_shows_a_bar_and_ctrl_c_deletes_the_job(server, tmp_path):
    log, _ = long_audit(20)
    np.savez(tmp_path / "log.npz", **log)
    terminal, side = pty.openpty()
    command = [
        sys.executable,
        "-m",
        "cautio",
        "best",
        tmp_path / "log.npz",
        "--url",
        str(server.base_url),
    ]
    command += ["--start", ",".join("0" * 10), "--lipschitz", "1,1"]
    shown = bytearray()

    def screen():
        # A terminal that nobody reads fills up, and blocks whoever writes to it.
        if select.select([terminal], [], [], 0)[0]:
            shown.extend(os.read(terminal, 2**16))
        return shown

    with ExitStack() as stack:
        variables = os.environ | {"TERM": "xterm"}
        process = subprocess.Popen(command, stderr=side, env=variables, preexec_fn=heed_ctrl_c)
        stack.callback(process.kill)
        stack.callback(os.close, terminal)
        stack.callback(os.close, side)
        eventually(lambda: b"Auditing" in screen())
        process.send_signal(signal.SIGINT)
        eventually(lambda: screen() and process.poll() is not None)
    assert process.returncode == 130
    assert server.get("/v1/jobs?status=running").json()["jobs"] == []


def test_a_policy_is_designed_proved_again_exported_and_used_as_a_backup(tmp_path, where):
    rows = [f"{x},{u},{x / 2 + u}" for x in (0, 1, 2) for u in (0, 0.5, 1)]
    (log := tmp_path / "log.csv").write_text("\n".join(["level,action,next_level", *rows]))
    (assumed := tmp_path / "assumed.json").write_text(
        '{"derivatives": {"order": 2, "others": 0}, "action_space": {"low": [0], "high": [1]}}'
    )
    saved, source = tmp_path / "policy.json", tmp_path / "policy.py"
    asked = [log, "--assume", assumed, "--horizon", 3, "--keep", "level <= 1.2", *where]
    asked += ["--reading", '{"exact": true}']
    start = ["--history", '{"states": [[1]], "actions": []}', "--reward", "level"]
    free = ["--formula", "k", "--tune", "k=0..1", "--save", saved, "--python", source]
    assert "has k = 0.61" in run("design", *asked, *start, *free).stdout
    assert "Proved: level" in run("bound", *asked, *start, "--policy", saved).stdout
    printed = run(
        "export", "--coordinates", "level", "--policy", saved, "--assume", assumed, *where
    )
    assert printed.stdout == source.read_text()
    asked += ["--formula", "0", "--action", "1", "--state"]
    assert "Take [0.5]" in run("filter", *asked, "1").stdout
    assert "No action" in run("filter", *asked, "2", status=1).stdout
    assert "one of" in run("bound", *asked[:3], status=2).stderr
