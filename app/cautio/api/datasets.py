"""Routes for data sets."""

import tempfile
from collections.abc import Iterator
from typing import Annotated, Any, BinaryIO

import orjson
from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import Field
from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from cautio.advice.proposal import USUAL_HORIZON
from cautio.api.gates import limited_body
from cautio.api.paging import USUAL_PAGE, Cursor, Limit
from cautio.api.service import Service, json_response, store_of
from cautio.compiled import Deadline
from cautio.errors import InvalidInputError
from cautio.questions.call import Call
from cautio.questions.kinds import KINDS
from cautio.questions.reading import read_upload_options
from cautio.questions.requests import DiagnosticsRequest, UploadOptions
from cautio.services.datasets import upload
from cautio.services.rows import MOST_NAMED_ROWS, MOST_ROWS, USUAL_ROWS, rows_of
from cautio.settings import Settings
from cautio.store.database import storage_errors
from cautio.store.datasets import Datasets
from cautio.transitions.export import write_parquet
from cautio.transitions.readers.plan import Options

PARQUET = "application/vnd.apache.parquet"
_HOW = "Send the file as multipart/form-data in the field `file`, as curl -F file=@log.csv does."


def dataset_routes(service: Service) -> APIRouter:
    router, settings = APIRouter(prefix="/v1/datasets"), service.settings

    @router.post("")
    async def create(request: Request) -> Response:
        # The place is taken first, as the file fills the disk while it arrives.
        with service.files.place():
            form = await _read_form(request, settings)
            try:
                file, datasets = form.get("file"), store_of(request).datasets
                if not isinstance(file, UploadFile):
                    raise InvalidInputError(_HOW, field="file")
                name, options = file.filename or "", _options(form)
                dataset = await service.files.run_placed(
                    request, lambda _: upload(datasets, settings, file.file, name, options)
                )
            finally:
                await form.close()
        return json_response(dataset, 201, Location=f"/v1/datasets/{dataset['id']}")

    @router.get("")
    async def page(request: Request, limit: Limit = USUAL_PAGE, cursor: Cursor = None) -> Response:
        found, following = await service.look_up(
            request, lambda store: store.datasets.page(cursor, limit)
        )
        return json_response({"datasets": found, "next": following})

    @router.get("/{id}")
    async def describe(request: Request, id: str) -> Response:
        return json_response(
            await service.look_up(request, lambda store: store.datasets.describe(id))
        )

    @router.delete("/{id}")
    async def remove(request: Request, id: str) -> Response:
        await service.look_up(request, lambda store: store.datasets.delete(id))
        return Response(status_code=204)

    @router.get("/{id}/rows")
    async def rows(
        request: Request,
        id: str,
        row: Annotated[
            list[Annotated[int, Field(ge=0, lt=2**53)]],
            Query(max_length=MOST_NAMED_ROWS, default_factory=list),
        ],
        limit: Annotated[int, Query(ge=1, le=MOST_ROWS)] = USUAL_ROWS,
    ) -> Response:
        # It may have to index the data set.
        found = await service.questions.run(
            request, lambda _: rows_of(store_of(request).datasets.sample(id), row, limit)
        )
        return json_response(found)

    @router.get("/{id}/download")
    async def download(request: Request, id: str) -> Response:
        file = await service.files.run(request, lambda _: _exported(store_of(request).datasets, id))

        def parts() -> Iterator[bytes]:
            with file:
                yield from iter(lambda: file.read(2**20), b"")

        headers = {"Content-Disposition": f'attachment; filename="{id[:12]}.parquet"'}
        return StreamingResponse(parts(), media_type=PARQUET, headers=headers)

    @router.get("/{id}/diagnostics")
    async def diagnose(
        request: Request,
        id: str,
        time_limit: Annotated[float | None, Query(gt=0, allow_inf_nan=False)] = None,
        horizon: Annotated[int, Query(ge=1)] = USUAL_HORIZON,
    ) -> Response:
        asked = DiagnosticsRequest.model_construct(
            dataset=id, time_limit=time_limit, horizon=horizon
        )

        def answer(switch: Deadline) -> Any:
            return KINDS["diagnostics"].ask(asked, Call.now(settings, store_of(request), switch))

        return json_response(await service.questions.run(request, answer))

    return router


def _exported(datasets: Datasets, id: str) -> BinaryIO:
    log = datasets.log(id)
    with storage_errors():
        file = tempfile.TemporaryFile(dir=datasets.folder)  # noqa: SIM115
        write_parquet(log, file)
        file.seek(0)
    return file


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
    return read_upload_options(values)
