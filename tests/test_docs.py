"""What the docs show must work."""

import json
import re

from cautio import checker
from cautio.server.settings import Settings
from tests.helpers import ROOT


def json_blocks(page):
    text = (ROOT / page).read_text(encoding="utf-8")
    return [json.loads(block) for block in re.findall(r"```json\n(.*?)```", text, re.DOTALL)]


def test_the_documented_certificate_and_question_work(server):
    assert checker.verify(json_blocks("docs/certificates.md")[0]).valid
    assert server.post("/v1/bounds", json=json_blocks("docs/api.md")[0]).status_code == 200


def test_every_setting_is_documented():
    page = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("docs/*.md"))
    assert [name for name in Settings.model_fields if f"`CAUTIO_{name.upper()}`" not in page] == []
