import json

import pytest
from jsonschema import Draft202012Validator

from tests.helpers import OPERATIONS, REFERENCE, ROOT
from tests.pomdp.examples import example_question

SPEC = json.loads((ROOT / "openapi/openapi.json").read_text(encoding="utf-8"))


def assert_fits(response, path):
    declared = SPEC["paths"][f"/v1/{path}"]["post"]["responses"][str(response.status_code)]
    declared = SPEC["components"]["responses"]["Problem"] if "$ref" in declared else declared
    schema = declared["content"][response.headers["content-type"]]["schema"]
    # Closed objects make a field that the document leaves out an error.
    closed = {
        name: {"additionalProperties": False} | model
        for name, model in SPEC["components"]["schemas"].items()
    }
    Draft202012Validator(schema | {"components": {"schemas": closed}}).validate(response.json())


def test_the_committed_document_is_current(server):
    assert server.get("/openapi.json").json() == SPEC, "run `make openapi`"


def test_every_number_is_a_double():
    text = json.dumps(SPEC)
    assert text.count('"type": "number"') == text.count('"format": "double"') > 0


@pytest.mark.parametrize("path", OPERATIONS)
def test_each_example_gets_an_answer_that_fits_the_schema(server, path):
    real_path, request = example_question(path, server)
    if "upper" in OPERATIONS[path].request.model_fields:
        request["upper"] = True
    response = server.post(f"/v1/{real_path}", json=request)
    assert response.status_code == 200, response.text
    assert response.json().get("valid", True)
    assert_fits(response, path)


def test_trees_and_errors_fit_the_schema(server):
    request = next(c["request"] for c in REFERENCE if c["name"] == "wave horizon=3 seed=2")
    for changes in ({}, {"lipschitz": {"dynamics": 0, "reward": 0}}, {"actions": [7]}, {"x": 1}):
        assert_fits(server.post("/v1/bounds", json=request | changes), "bounds")
