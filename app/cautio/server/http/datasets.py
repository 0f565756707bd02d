"""Routes for data sets."""

import tempfile
from collections.abc import Iterator
from typing import Annotated, Any, BinaryIO

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import Field
from starlette.datastructures import FormData, UploadFile

from cautio.data.export import write_parquet
from cautio.numerics.deadlines import Deadline
from cautio.operations.datasets import UploadOptions
from cautio.operations.diagnostics import DiagnosticsRequest, diagnostics
from cautio.operations.rows import MOST_NAMED_ROWS, MOST_ROWS, USUAL_ROWS, rows_of
from cautio.proposals.proposal import USUAL_HORIZON
from cautio.server.http.service import Service, json_response, store_of
from cautio.server.http.uploads import fields_of, receive, repository_routes
from cautio.server.store.database import storage_errors
from cautio.server.store.datasets import Datasets
from cautio.server.uploads import call_in, keep_log

# Each is an open file while it is read.
_MOST_RUNS = 256
PARQUET = "application/vnd.apache.parquet"


def dataset_routes(service: Service) -> APIRouter:
    router, settings = repository_routes(service, "datasets"), service.settings

    @router.post("")
    async def create(request: Request) -> Response:
        def keep(file: UploadFile, form: FormData) -> Any:
            fields = fields_of(form, UploadOptions, plain={"jumps", "sheet"})
            runs = [own.file for own in form.getlist("file") if isinstance(own, UploadFile)]
            return keep_log(store_of(request), settings, runs, file.filename or "", fields)

        return await receive(service, request, "datasets", "max_upload_bytes", keep, _MOST_RUNS)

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
            return diagnostics.ask(asked, call_in(store_of(request), settings, switch))

        return json_response(await service.questions.run(request, answer))

    return router


def _exported(datasets: Datasets, id: str) -> BinaryIO:
    log = datasets.read(id)
    with storage_errors():
        file = tempfile.TemporaryFile(dir=datasets.folder)  # noqa: SIM115
        write_parquet(log, file)
        file.seek(0)
    return file
