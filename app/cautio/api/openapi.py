"""The OpenAPI document, generated from the types that the service itself uses."""

from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from cautio.api.examples import example_request
from cautio.api.problems import MEDIA_TYPE, STATUS_CODES, ProblemDocument
from cautio.api.questions import KINDS

_REFERENCE = "#/components/schemas/"


class _ClientSchema(GenerateJsonSchema):
    """Schemas from which other languages generate exact, typed clients."""

    def float_schema(self, schema: Any) -> JsonSchemaValue:
        # Go reads a plain number as float32, which can round a bound the wrong way.
        return {**super().float_schema(schema), "format": "double"}

    def union_schema(self, schema: Any) -> JsonSchemaValue:
        union = super().union_schema(schema)
        options = union.get("anyOf", [])
        if not all("$ref" in option for option in options):
            # An action: whole numbers are numbers too.
            return {"anyOf": [option for option in options if option["type"] != "integer"]}
        return {"oneOf": options, "discriminator": {"propertyName": "kind"}}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def openapi_document() -> dict[str, Any]:
    types = {ProblemDocument, *(t for kind in KINDS.values() for t in (kind.request, kind.answer))}
    references, definitions = TypeAdapter.json_schemas(
        [(t, "validation", TypeAdapter(t)) for t in types],
        ref_template=_REFERENCE + "{model}",
        schema_generator=_ClientSchema,
    )
    schemas = definitions["$defs"]
    _map_kinds(schemas, schemas)
    problem = {MEDIA_TYPE: {"schema": references[ProblemDocument, "validation"]}}
    refusals = {
        str(code): {"description": error.title, "content": problem}
        for error, code in STATUS_CODES.items()
    }
    paths: dict[str, Any] = {"/health": _HEALTH}
    for path, kind in KINDS.items():
        request = {
            "schema": references[kind.request, "validation"],
            "example": example_request(path),
        }
        answer = {"application/json": {"schema": references[kind.answer, "validation"]}}
        paths[f"/v1/{path}"] = {
            "post": {
                "operationId": path.replace("/", "_").replace("-", "_"),
                "summary": kind.summary,
                "requestBody": {"required": True, "content": {"application/json": request}},
                "responses": {"200": {"description": "The answer", "content": answer}, **refusals},
            }
        }
    info = {
        "title": "Cautio",
        "version": version("cautio"),
        "description": "Certified worst-case returns from logged transitions of an unknown system.",
    }
    return {"openapi": "3.1.0", "info": info, "paths": paths, "components": {"schemas": schemas}}


def _map_kinds(value: Any, schemas: dict[str, Any]) -> None:
    """Tell each union of objects which schema each value of `kind` stands for."""
    if isinstance(value, dict):
        if "discriminator" in value:
            names = [option["$ref"].removeprefix(_REFERENCE) for option in value["oneOf"]]
            value["discriminator"]["mapping"] = {
                schemas[name]["properties"]["kind"]["const"]: _REFERENCE + name for name in names
            }
        for item in value.values():
            _map_kinds(item, schemas)


_STATUS = {"type": "object", "properties": {"status": {"type": "string", "const": "ok"}}}
_HEALTH = {
    "get": {
        "operationId": "health",
        "summary": "Answers once the service can compute",
        "responses": {
            "200": {"description": "Ready", "content": {"application/json": {"schema": _STATUS}}}
        },
    }
}
