"""The page in headless Chromium, against a real server."""

import json
import re
import subprocess

import numpy as np
import pytest
from playwright.sync_api import expect

from cautio import checker
from tests.helpers import ROOT, running_server
from tests.processes import eventually

pytestmark = pytest.mark.slow

DOSING = (ROOT / "examples/dosing.csv").read_text()


def press(page, name, role="button"):
    page.get_by_role(role, name=name).first.click()


def drop(page, content, name="log.csv"):
    page.set_input_files("#file", {"name": name, "mimeType": "text/csv", "buffer": content})


def ask(page, **fields):
    for name, value in fields.items():
        page.fill(f'[name="{name}"]', str(value))
    press(page, "Find the safest sequence")


def traces(page, plot):
    expect(page.locator(f"#{plot} .main-svg").first).to_be_visible()
    expect(page.locator("#view-activity .working")).to_have_count(0)
    return page.evaluate("id => document.getElementById(id).data.map(t => ({...t}))", plot)


@pytest.mark.parametrize("example", ["Dosing", "Pendulum"])
def test_a_newcomer_gets_from_an_example_to_a_verified_certificate(page, server, example):
    page.goto(str(server.base_url))
    press(page, example)
    expect(page.locator("#headline")).to_contain_text("returns at least")
    press(page, "Verify the certificate")
    expect(page.locator("#proof-activity")).to_contain_text("Valid:")
    with page.expect_download() as download:
        press(page, "Download it")
    certificate = json.loads(download.value.path().read_text())
    assert checker.verify(certificate)
    shown = float(re.search(r"at least (\S+)", page.inner_text("#headline"))[1])
    assert 0 <= certificate["lower_bound"] - shown < 1e-3

    press(page, "Copy as curl")
    expect(page.locator("#proof-activity")).to_contain_text("Copied")
    copied = page.evaluate("navigator.clipboard.readText()")
    answer = json.loads(subprocess.run(copied, shell=True, capture_output=True, check=True).stdout)
    assert answer["certificate"] == certificate

    intervals = {trace["name"]: trace["base"][0] for trace in traces(page, "intervals")}
    assert list(intervals) == ["Tightest", "Lagrangian", "Trust region", "CGRL"]
    assert intervals["Tightest"] == answer["lower_bound"] > intervals["CGRL"]
    press(page, "States", "tab")
    cited = next(trace for trace in traces(page, "plane") if "Cited" in trace["name"])
    assert cited["x"] == [row["state"][0] for row in certificate["transitions"]]
    press(page, "Map", "tab")
    assert np.array(traces(page, "guarantees")[0]["z"]).shape == (20, 20)
    assert len(traces(page, "first-actions")) > 1
    press(page, "Sensitivity", "tab")
    assert traces(page, "curve")[0]["y"][0] == pytest.approx(answer["lower_bound"])

    forged = json.dumps(certificate | {"lower_bound": certificate["lower_bound"] + 1}).encode()
    page.set_input_files(
        "#certificate-file", {"name": "c.json", "mimeType": "application/json", "buffer": forged}
    )
    expect(page.locator("#check-activity")).to_contain_text("Not valid")
    repeated = ('{"lower_bound": 1000, ' + json.dumps(certificate)[1:]).encode()
    page.set_input_files(
        "#certificate-file", {"name": "d.json", "mimeType": "application/json", "buffer": repeated}
    )
    expect(page.locator("#check-activity")).to_contain_text("given twice")


def test_the_map_has_blanks_at_the_edge_and_the_range_alone_decides_nothing(page, server):
    page.goto(str(server.base_url))
    press(page, "Pendulum")
    expect(page.locator("#headline")).to_contain_text("returns at least")
    ask(page, **{"initial_state[0]": 3})
    expect(page.locator("#headline")).to_contain_text("Cannot tell")
    expect(page.locator("#on-range")).to_contain_text("alone for 4 of 4 steps")
    expect(page.locator("#tab-ranking")).to_be_hidden()
    page.locator('details:has([name="reward_range.low"]) summary').first.click()
    ask(page, **{"initial_state[0]": 0.5, "reward_range.low": "", "reward_range.high": ""})
    expect(page.locator("#headline")).to_contain_text("returns at least")
    expect(page.locator("#on-range")).to_be_hidden()
    press(page, "Map", "tab")
    cells = [cell for row in traces(page, "guarantees")[0]["z"] for cell in row]
    assert 0 < cells.count(None) < 200
    expect(page.locator("#map-caption")).to_contain_text(f"{cells.count(None)} of them are blank")


def test_errors_appear_beside_their_field_and_a_contradiction_shows_its_rows(page, server):
    page.goto(str(server.base_url))
    drop(page, DOSING.replace("0.125", "oops", 1).encode())
    expect(page.locator("#data").get_by_role("alert")).to_contain_text("oops")
    drop(page, DOSING.encode())
    expect(page.locator("#summary")).to_contain_text("50 transitions")
    expect(page.get_by_role("alert")).to_have_count(0)

    ask(page, **{"lipschitz.dynamics": "0,1", "lipschitz.reward": 2})
    expect(page.locator("#constants + .error")).to_contain_text("must be a number")
    ask(page, **{"lipschitz.dynamics": 0.1})
    expect(page.locator("#constants + .error tbody tr")).to_have_count(2)
    expect(page.locator('[name="lipschitz.dynamics"]')).to_be_focused()
    ask(page, **{"lipschitz.dynamics": 1, "scale[0]": 2})
    expect(page.locator('[name="scale[1]"]')).to_have_attribute("aria-invalid", "true")
    ask(page, **{"scale[0]": "", "region.high[0]": 0.3, "initial_state[0]": 0.9})
    expect(page.locator('[name="reward_range.low"]')).to_be_visible()
    expect(page.locator('[name="reward_range.low"]')).to_be_focused()


def test_names_in_a_file_stay_text_on_a_narrow_screen_and_in_the_command(page, server, tmp_path):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(str(server.base_url))
    tag, action = "<img src=x onerror=fail()>", "<b>it's $(touch made)</b>"
    drop(page, DOSING.replace("level", tag).replace("dose", action).encode(), f"{tag}.csv")
    expect(page.locator("#summary")).to_contain_text(tag)
    ask(page, **{"lipschitz.dynamics": 1, "lipschitz.reward": 2, "initial_state[0]": 0.2})
    for tab, plot in (("Ranking", "intervals"), ("Map", "first-actions"), ("States", "plane")):
        press(page, tab, "tab")
        traces(page, plot)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
    expect(page.locator("#plane .xtitle")).to_have_text(tag)
    expect(page.locator("#first-actions .legend")).to_contain_text("<b>it's")
    expect(page.locator("main img, main b")).to_have_count(0)
    press(page, "Copy as curl")
    done = subprocess.run(
        page.inner_text("#command"), shell=True, capture_output=True, check=True, cwd=tmp_path
    )
    assert action in json.dumps(json.loads(done.stdout)["ranking"])
    assert not list(tmp_path.iterdir())


def test_the_keyboard_is_enough_and_a_key_is_asked_for(page):
    with running_server(api_keys="0123456789abcdef") as keyed:
        page.goto(str(keyed.base_url))
        for key in ("wrong", "0123456789abcdef"):
            expect(page.locator("#key")).to_be_focused()
            page.keyboard.type(f"{key}\n")
            expect(
                page.locator("#key-refused") if key == "wrong" else page.locator("main")
            ).to_be_visible()
        expect(page.locator("#key")).to_be_hidden()
        for _ in range(4):
            if page.evaluate("document.activeElement.textContent") != "Dosing":
                page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        expect(page.locator("#decision-title")).to_be_focused()
        for key in ("Tab", "Enter"):
            page.keyboard.press(key)
        expect(page.locator("#proof-activity")).to_contain_text("Valid:")
        for key in ("Tab", "Tab", "Enter"):
            page.keyboard.press(key)
        expect(page.locator("#command")).to_be_visible()
        for _ in range(4):
            if page.evaluate("document.activeElement.role") != "tab":
                page.keyboard.press("Tab")
        page.keyboard.press("ArrowRight")
        expect(page.locator("#plane-view")).to_be_visible()
        assert "$CAUTIO_API_KEY" in page.inner_text("#command")


def test_a_million_rows_stay_on_the_server_and_their_audit_can_be_cancelled(page, tmp_path):
    rng = np.random.default_rng(0)
    x = rng.random((10**6, 4))
    np.savez(
        tmp_path / "big.npz",
        obs=x,
        next_obs=np.sin(3 * x) / 3,
        rewards=x[:, 0],
        actions=rng.integers(2, size=10**6),
    )
    sizes = []
    page.on(
        "response",
        lambda r: "/v1/" in r.url and sizes.append(int(r.headers.get("content-length", 0))),
    )
    with running_server(job_slots=2) as server:
        page.goto(str(server.base_url))
        page.set_input_files("#file", tmp_path / "big.npz")
        expect(page.locator("#summary")).to_contain_text("1,000,000 transitions")
        ask(page, **{"lipschitz.dynamics": 1, "lipschitz.reward": 1})
        expect(page.locator("#rank-activity")).to_contain_text("Testing the assumptions")
        for place in ("rank", "diagnostics"):
            page.locator(f"#{place}-activity").get_by_role("button", name="Cancel").click()
            expect(page.locator(f"#{place}-activity")).to_have_text("Cancelled.")
        eventually(lambda: page.wait_for_timeout(20) or server.get("/v1/jobs").json()["jobs"] == [])
    assert 0 < max(sizes) < 10**6


def test_the_reference_works_offline(page, server):
    page.goto(f"{str(server.base_url).rstrip('/')}/docs")
    expect(page.get_by_text("The exact worst case, as a bracket")).to_be_visible()


def test_a_result_is_marked_when_the_form_changed_while_it_was_computed(page, server):
    page.goto(str(server.base_url))
    press(page, "Dosing")
    expect(page.locator("#headline")).to_be_visible()
    expect(page.locator("#diagnostics")).to_contain_text("The data allow")
    expect(page.locator("#stale")).to_be_hidden()
    held = []
    page.route("**/v1/jobs", lambda route: held.append(route), times=1)
    ask(page, horizon=3)
    page.fill('[name="initial_state[0]"]', "0.9")
    eventually(lambda: page.wait_for_timeout(20) or held)[0].continue_()
    expect(page.locator("#ranking tbody tr")).to_have_count(8)
    expect(page.locator("#stale")).to_be_visible()
    expect(page.locator("#standing")).to_contain_text("from (0.22, 0.27)")


def test_a_model_is_planned_and_its_policy_walked_and_downloaded(page, server):
    page.goto(str(server.base_url))
    press(page, "Hidden state", "link")
    press(page, "Two rescuers")
    expect(page.locator("#policy h3")).to_have_count(2)

    tiger = (ROOT / "examples/tiger.POMDP").read_text().replace("listen", "<i>listen</i>")
    drop(page, tiger.replace("0.15 0.85", "0.15").encode(), "tiger.POMDP")
    expect(page.locator("#model-activity")).to_contain_text("Line 13")
    drop(page, tiger.encode(), "tiger.POMDP")
    expect(page.locator("#summary")).to_contain_text("A POMDP with 2 states")
    press(page, "Plan")
    expect(page.locator("#policy p").first).to_contain_text("do <i>listen</i>")
    expect(page.locator("#headline")).to_contain_text("at least 19.37")
    highs, lows = (trace["y"] for trace in traces(page, "closing"))
    assert highs[0] - lows[0] > 1 > 1e-3 >= highs[-1] - lows[-1]
    for _ in range(2):
        press(page, "hear-left")
    expect(page.locator("#policy p").first).to_contain_text("do open-right")
    with page.expect_download() as download:
        press(page, "Download it")
    assert json.loads(download.value.path().read_text())["kind"] == "graph"
    press(page, "Simulate it")
    expect(page.locator("#simulate-activity")).to_contain_text("1,000 episodes")


def test_a_pasted_proposal_loses_no_field(page, server):
    page.goto(str(server.base_url))
    content = (ROOT / "tests/data/awkward/thermostat.csv").read_bytes()
    drop(page, content)
    dataset = server.post("/v1/datasets", files={"file": content}).json()["id"]
    found = server.post("/v1/diagnostics", json={"dataset": dataset}).json()
    assumptions = found["proposal"]["assumptions"]
    press(page, "Use the proposal")
    page.select_option('[name="episodes_end"]', "false")
    press(page, "Use the proposal")
    ask(page, **{"initial_state[0]": 22.3, "horizon": 1})
    script = page.locator('script[src$="main.js"]').evaluate("script => script.src")
    asked = page.evaluate("async url => (await import(url)).read()", script[:-7] + "form.js")
    assert asked.items() >= (assumptions | {"episodes_end": False}).items()
    expect(page.locator("#headline")).to_contain_text("returns at least")
