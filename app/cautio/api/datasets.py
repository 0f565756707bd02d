"""Routes for data sets."""

import tempfile
from collections.abc import Iterator
from typing import Annotated

import orjson
from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from cautio.advice.proposal import USUAL_HORIZON
from cautio.api.parsing import limited_body, parse
from cautio.api.questions import KINDS, Call
from cautio.api.requests import DiagnosticsRequest, UploadOptions
from cautio.errors import InvalidInputError
from cautio.services.datasets import upload
from cautio.settings import Settings
from cautio.store.datasets import Store, storage_errors
from cautio.transitions.export import write_parquet
from cautio.transitions.readers.plan import Options

PARQUET = "application/vnd.apache.parquet"
_HOW = "Send the file as multipart/form-data in the field `file`, as curl -F file=@log.csv does."


def _json(content: object, status: int = 200) -> Response:
    return Response(orjson.dumps(content), status, media_type="application/json")


def dataset_routes(settings: Settings, store: Store) -> APIRouter:
    router = APIRouter(prefix="/v1/datasets")

    @router.post("")
    async def create(request: Request) -> Response:
        form = await _read_form(request, settings)
        try:
            file = form.get("file")
            if not isinstance(file, UploadFile):
                raise InvalidInputError(_HOW, field="file")
            name, options = file.filename or "", _options(form)
            dataset = await run_in_threadpool(upload, store, settings, file.file, name, options)
        finally:
            await form.close()
        response = _json(dataset, 201)
        response.headers["Location"] = f"/v1/datasets/{dataset['id']}"
        return response

    @router.get("")
    def page(
        limit: Annotated[int, Query(ge=1, le=1000)] = 50,
        cursor: Annotated[int | None, Query(ge=0, lt=2**31)] = None,
    ) -> Response:
        found, following = store.page(cursor, limit)
        return _json({"datasets": found, "next": following})

    @router.get("/{id}")
    def describe(id: str) -> Response:
        return _json(store.describe(id))

    @router.delete("/{id}")
    def remove(id: str) -> Response:
        store.delete(id)
        return Response(status_code=204)

    @router.get("/{id}/download")
    def download(id: str) -> Response:
        log = store.log(id)
        with storage_errors():
            file = tempfile.TemporaryFile(dir=store.folder)  # noqa: SIM115
            write_parquet(log, file)

        def parts() -> Iterator[bytes]:
            with file:
                file.seek(0)
                yield from iter(lambda: file.read(2**20), b"")

        headers = {"Content-Disposition": f'attachment; filename="{id[:12]}.parquet"'}
        return StreamingResponse(parts(), media_type=PARQUET, headers=headers)

    @router.get("/{id}/diagnostics")
    def diagnose(
        id: str,
        time_limit: Annotated[float | None, Query(gt=0, allow_inf_nan=False)] = None,
        horizon: Annotated[int, Query(ge=1)] = USUAL_HORIZON,
    ) -> Response:
        request = DiagnosticsRequest.model_construct(
            dataset=id, time_limit=time_limit, horizon=horizon
        )
        return _json(KINDS["diagnostics"].ask(request, Call.now(settings, store)))

    return router


class _WholeForm(MultiPartParser):
    """Starlette would hand over a file that was cut off as if it were whole."""

    has_ended = False

    def on_end(self) -> None:
        self.has_ended = True


async def _read_form(request: Request, settings: Settings) -> FormData:
    """The file goes to a nameless temporary file, so nothing is left if the upload breaks off."""
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise InvalidInputError(_HOW, field="file")
    body = limited_body(request, settings, "max_upload_bytes")
    try:
        with storage_errors():
            parser = _WholeForm(request.headers, body, max_files=1, max_fields=8)
            form = await parser.parse()
        if parser.has_ended:
            return form
        await form.close()
        raise InvalidInputError("The upload ends before its closing boundary.", field="file")
    except MultiPartException as error:
        raise InvalidInputError(f"{error.message} {_HOW}", field="file") from None


def _options(form: FormData) -> Options:
    fields = {name: value for name, value in form.items() if isinstance(value, str)}
    values = {}
    for name, text in fields.items():
        try:
            values[name] = orjson.loads(text) if name in UploadOptions.model_fields else text
        except orjson.JSONDecodeError as error:
            raise InvalidInputError(f"{name} is not JSON: {error}.", field=name) from None
    options = parse(UploadOptions, orjson.dumps(values))
    columns = {
        role: [names] if isinstance(names, str) else names
        for role, names in options.columns.model_dump(exclude_none=True).items()
    }
    return Options(columns, options.lags, options.action_lags, options.float32)
