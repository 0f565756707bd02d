"""The OpenAPI document, generated from the types that the service itself uses."""

import re
from importlib.metadata import version
from typing import Any, get_args

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from typing_extensions import TypedDict

from cautio.catalogue import PATHS, operation_at
from cautio.errors import STATUS_CODES
from cautio.operations.datasets import Dataset, UploadOptions
from cautio.operations.diagnostics import Diagnostics
from cautio.operations.rows import MOST_NAMED_ROWS, MOST_ROWS, USUAL_ROWS, Rows
from cautio.pomdp.operations.episodes import EpisodesDescription, EpisodesOptions
from cautio.pomdp.operations.models import ModelDescription
from cautio.server.bodies import JobRequest
from cautio.server.http.datasets import PARQUET
from cautio.server.http.examples import EXAMPLE_MODEL, example_job, example_request
from cautio.server.http.paging import LARGEST_PAGE, LAST_CURSOR, USUAL_PAGE
from cautio.server.http.problems import MEDIA_TYPE
from cautio.server.jobs.service import JobAnswer
from cautio.server.problems import ProblemDocument
from cautio.server.store.jobs import Status

_REFERENCE = "#/components/schemas/"
_ACTION = {"anyOf": [{"type": "string"}, {"type": "number", "format": "double"}]}
_CHOICE = {"anyOf": [*_ACTION["anyOf"], {"items": _ACTION["anyOf"][1], "type": "array"}]}


def _page(name: str, field: str, entry: type) -> type:
    page: type = TypedDict(name, {field: list[entry], "next": int | None})  # type: ignore[misc, valid-type]
    page.__doc__ = "Pass `next` as `cursor` for the following page. It is null on the last."
    return page


DatasetPage, ModelPage = (
    _page("DatasetPage", "datasets", Dataset),
    _page("ModelPage", "models", ModelDescription),
)
EpisodesPage, JobPage = (
    _page("EpisodesPage", "episodes", EpisodesDescription),
    _page("JobPage", "jobs", JobAnswer),
)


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
            has_numbers = any(option.get("type") == "number" for option in options)
            return {
                "anyOf": [own for own in options if own.get("type") != "integer" or not has_numbers]
            }
        return {"oneOf": options, "discriminator": {"propertyName": "kind"}}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def openapi_document() -> dict[str, Any]:
    types = {t for kind in map(operation_at, PATHS) for t in (kind.request, kind.answer)}
    types |= {
        ProblemDocument,
        Dataset,
        DatasetPage,
        UploadOptions,
        JobRequest,
        JobAnswer,
        JobPage,
        Rows,
        ModelDescription,
        ModelPage,
        EpisodesDescription,
        EpisodesOptions,
        EpisodesPage,
    }
    _, definitions = TypeAdapter.json_schemas(
        [(t, "validation", TypeAdapter(t)) for t in sorted(types, key=repr)],
        ref_template=_REFERENCE + "{model}",
        schema_generator=_ClientSchema,
    )
    schemas = definitions["$defs"]
    _map_kinds(schemas, schemas)
    schemas = _with_named_actions(schemas) | {"Action": _ACTION, "Choice": _CHOICE}
    # Pydantic would write the certificate's fields out again, which gives clients a second type.
    schemas["VerifyRequest"]["properties"]["certificate"] = {"$ref": _REFERENCE + "Certificate"}
    paths = _service_paths()
    for path in PATHS:
        kind = operation_at(path)
        name, body = (
            re.sub("(/{id})?[/-]", "_", path),
            _json_body(kind.request, example_request(path)),
        )
        post = _operation(name, kind.summary, 200, kind.answer, **body)
        paths[f"/v1/{path}"] = {**(_BY_ID if "{id}" in path else {}), "post": post}
    paths |= _dataset_paths(schemas.pop("UploadOptions")) | _model_paths() | _job_paths()
    episodes = _form(schemas.pop("EpisodesOptions"))
    paths |= _shelf_paths("episodes", "episodes", EpisodesDescription, EpisodesPage, episodes)
    info = {
        "title": "Cautio",
        "version": version("cautio"),
        "description": "Certified worst-case returns from logged transitions of an unknown system.",
    }
    problem = {"description": "A problem document", "content": {MEDIA_TYPE: _of(ProblemDocument)}}
    key = {"type": "http", "scheme": "bearer", "description": "Not needed on loopback."}
    return {
        "openapi": "3.1.0",
        "info": info,
        "security": [{"key": []}, {}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "responses": {"Problem": problem},
            "securitySchemes": {"key": key},
        },
    }


def _of(shape: type) -> dict[str, Any]:
    return {"schema": {"$ref": _REFERENCE + shape.__name__}}


def _json_body(shape: type, example: Any) -> dict[str, Any]:
    content = {"application/json": _of(shape) | {"example": example}}
    return {"requestBody": {"required": True, "content": content}}


def _operation(name: str, summary: str, code: int, content: Any, **more: Any) -> dict[str, Any]:
    """`content` is the answer's type, or its media types, or None."""
    content = {"application/json": _of(content)} if isinstance(content, type) else content
    responses = {str(code): {"description": summary} | ({"content": content} if content else {})}
    for refusal in sorted(set(STATUS_CODES.values())):
        responses[str(refusal)] = {"$ref": "#/components/responses/Problem"}
    return {"operationId": name, "summary": summary, "responses": responses, **more}


def _query(name: str, **schema: Any) -> dict[str, Any]:
    return {"name": name, "in": "query", "schema": schema}


_PAGING = [
    _query("limit", type="integer", minimum=1, maximum=LARGEST_PAGE, default=USUAL_PAGE),
    _query("cursor", type="integer", minimum=0, maximum=LAST_CURSOR),
]
_BY_ID = {
    "parameters": [{"name": "id", "in": "path", "required": True, "schema": {"type": "string"}}]
}


def _service_paths() -> dict[str, Any]:
    compiling = {
        "description": "Present while a first start compiles the solvers, in so many parts.",
        "type": "object",
        "properties": {"done": {"type": "integer"}, "total": {"type": "integer"}},
    }
    fields = {"status": {"type": "string", "const": "ok"}, "compiling": compiling}
    status = {"type": "object", "properties": fields}
    ready, text = (
        {"application/json": {"schema": status}},
        {"text/plain": {"schema": {"type": "string"}}},
    )
    return {
        "/health": {
            "get": _operation(
                "health", "Answers once the service takes questions", 200, ready, security=[]
            )
        },
        "/metrics": {"get": _operation("metrics", "Metrics for Prometheus", 200, text)},
    }


_BINARY = {"type": "string", "format": "binary"}


def _form(options: dict[str, Any]) -> dict[str, Any]:
    fields = options.get("properties", {})
    form = options | {
        "type": "object",
        "required": ["file"],
        "properties": fields | {"file": _BINARY},
    }
    encoding = (
        {"encoding": {"columns": {"contentType": "application/json"}}}
        if "columns" in fields
        else {}
    )
    return {"multipart/form-data": {"schema": form, **encoding}}


def _shelf_paths(
    path: str, noun: str, one: type, page: type, content: dict[str, Any]
) -> dict[str, Any]:
    body = {"required": True, "content": content}
    return {
        f"/v1/{path}": {
            "post": _operation(f"upload_{noun}", "Store a file", 201, one, requestBody=body),
            "get": _operation(f"list_{path}", "Newest first", 200, page, parameters=_PAGING),
        },
        f"/v1/{path}/{{id}}": {
            **_BY_ID,
            "get": _operation(f"describe_{noun}", "How its file was read", 200, one),
            "delete": _operation(f"delete_{noun}", "Delete it", 204, None),
        },
    }


def _model_paths() -> dict[str, Any]:
    inline = {"application/json": {"schema": {"type": "object"}, "example": EXAMPLE_MODEL}}
    return _shelf_paths("models", "model", ModelDescription, ModelPage, _form({}) | inline)


def _dataset_paths(options: dict[str, Any]) -> dict[str, Any]:
    tuning = [
        _query("time_limit", type="number", format="double", exclusiveMinimum=0),
        _query("horizon", type="integer", minimum=1),
    ]
    picking = [
        _query(
            "row", type="array", items={"type": "integer", "minimum": 0}, maxItems=MOST_NAMED_ROWS
        ),
        _query("limit", type="integer", minimum=1, maximum=MOST_ROWS, default=USUAL_ROWS),
    ]
    parquet = {PARQUET: {"schema": _BINARY}}
    return {
        **_shelf_paths("datasets", "dataset", Dataset, DatasetPage, _form(options)),
        "/v1/datasets/{id}/rows": {
            **_BY_ID,
            "get": _operation(
                "dataset_rows", "Some of its transitions", 200, Rows, parameters=picking
            ),
        },
        "/v1/datasets/{id}/download": {
            **_BY_ID,
            "get": _operation("download_dataset", "Its rows as Parquet", 200, parquet),
        },
        "/v1/datasets/{id}/diagnostics": {
            **_BY_ID,
            "get": _operation(
                "diagnose_dataset", "Its diagnostics", 200, Diagnostics, parameters=tuning
            ),
        },
    }


def _job_paths() -> dict[str, Any]:
    body = _json_body(JobRequest, example_job())
    filters = [*_PAGING, _query("status", type="string", enum=list(get_args(Status)))]
    return {
        "/v1/jobs": {
            "post": _operation("submit_job", "Ask any question as a job", 202, JobAnswer, **body),
            "get": _operation("list_jobs", "Newest first", 200, JobPage, parameters=filters),
        },
        "/v1/jobs/{id}": {
            **_BY_ID,
            "get": _operation(
                "describe_job", "Its progress, and at last its result", 200, JobAnswer
            ),
            "delete": _operation("delete_job", "Stop it and delete it", 204, None),
        },
        "/v1/jobs/{id}/cancel": {
            **_BY_ID,
            "post": _operation("cancel_job", "Stop it", 200, JobAnswer),
        },
    }


def _with_named_actions(value: Any) -> Any:
    """Generators would otherwise name the type after the first field that has it."""
    if isinstance(value, list):
        return [_with_named_actions(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get("anyOf") == _ACTION["anyOf"]:
        return {"$ref": _REFERENCE + "Action"}
    if value.get("anyOf") == _CHOICE["anyOf"]:
        return {"$ref": _REFERENCE + "Choice"}
    return {key: _with_named_actions(item) for key, item in value.items()}


def _map_kinds(value: Any, schemas: dict[str, Any]) -> None:
    """Tell each union of objects which schema each value of `kind` stands for."""
    if isinstance(value, dict):
        if "discriminator" in value:
            names = [option["$ref"].removeprefix(_REFERENCE) for option in value["oneOf"]]
            kinds = [schemas[name]["properties"].get("kind", {}).get("const") for name in names]
            value["discriminator"]["mapping"] = {
                kind: _REFERENCE + name for kind, name in zip(kinds, names, strict=True)
            }
            if None in kinds:
                value["anyOf"] = value.pop("oneOf")
                del value["discriminator"]
        for item in value.values():
            _map_kinds(item, schemas)
