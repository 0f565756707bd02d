"""The OpenAPI document, generated from the types that the service itself uses."""

from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from cautio.api.datasets import PARQUET
from cautio.api.examples import example_request
from cautio.api.problems import MEDIA_TYPE, STATUS_CODES, ProblemDocument
from cautio.api.questions import KINDS
from cautio.api.requests import UploadOptions
from cautio.services.datasets import Dataset, DatasetPage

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
            return {"anyOf": [option for option in options if option.get("type") != "integer"]}
        return {"oneOf": options, "discriminator": {"propertyName": "kind"}}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def openapi_document() -> dict[str, Any]:
    types = {t for kind in KINDS.values() for t in (kind.request, kind.answer)}
    types |= {ProblemDocument, Dataset, DatasetPage, UploadOptions}
    references, definitions = TypeAdapter.json_schemas(
        [(t, "validation", TypeAdapter(t)) for t in sorted(types, key=repr)],
        ref_template=_REFERENCE + "{model}",
        schema_generator=_ClientSchema,
    )
    schemas = definitions["$defs"]
    _map_kinds(schemas, schemas)
    problem = {MEDIA_TYPE: {"schema": references[ProblemDocument, "validation"]}}
    refusals = {
        str(code): {"description": "A problem document", "content": problem}
        for code in STATUS_CODES.values()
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
    paths |= _dataset_paths(schemas, refusals)
    info = {
        "title": "Cautio",
        "version": version("cautio"),
        "description": "Certified worst-case returns from logged transitions of an unknown system.",
    }
    return {"openapi": "3.1.0", "info": info, "paths": paths, "components": {"schemas": schemas}}


def _dataset_paths(schemas: dict[str, Any], refusals: dict[str, Any]) -> dict[str, Any]:
    def operation(name: str, summary: str, code: int, content: Any, **more: Any) -> Any:
        if isinstance(content, str):
            content = {"application/json": {"schema": {"$ref": _REFERENCE + content}}}
        answer = {"description": summary} | ({"content": content} if content else {})
        responses = {str(code): answer, **refusals}
        return {"operationId": name, "summary": summary, "responses": responses, **more}

    def query(name: str, **schema: Any) -> Any:
        return {"name": name, "in": "query", "schema": schema}

    binary = {"type": "string", "format": "binary"}
    form = schemas.pop("UploadOptions") | {"required": ["file"]}
    form["properties"]["file"] = binary
    multipart = {"schema": form, "encoding": {"columns": {"contentType": "application/json"}}}
    body = {"required": True, "content": {"multipart/form-data": multipart}}
    paging = [
        query("limit", type="integer", minimum=1, maximum=1000, default=50),
        query("cursor", type="integer", minimum=0, maximum=2**31 - 1),
    ]
    timing = [
        query("time_limit", type="number", format="double", exclusiveMinimum=0),
        query("horizon", type="integer", minimum=1),
    ]
    by_id = {
        "parameters": [{"name": "id", "in": "path", "required": True, "schema": {"type": "string"}}]
    }
    parquet = {PARQUET: {"schema": binary}}
    return {
        "/v1/datasets": {
            "post": operation("upload_dataset", "Store a file", 201, "Dataset", requestBody=body),
            "get": operation(
                "list_datasets", "Newest first", 200, "DatasetPage", parameters=paging
            ),
        },
        "/v1/datasets/{id}": {
            **by_id,
            "get": operation("describe_dataset", "How its file was read", 200, "Dataset"),
            "delete": operation("delete_dataset", "Delete it", 204, None),
        },
        "/v1/datasets/{id}/download": {
            **by_id,
            "get": operation("download_dataset", "Its rows as Parquet", 200, parquet),
        },
        "/v1/datasets/{id}/diagnostics": {
            **by_id,
            "get": operation(
                "diagnose_dataset", "Its diagnostics", 200, "Diagnostics", parameters=timing
            ),
        },
    }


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
