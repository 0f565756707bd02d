"""What all kinds of upload share: receiving a file, and listing, describing and deleting."""

from collections.abc import Callable, Container
from typing import Any

import orjson
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel
from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from cautio.errors import InvalidInputError
from cautio.server.http.admission import limited_body
from cautio.server.http.paging import USUAL_PAGE, Cursor, Limit
from cautio.server.http.service import Service, json_response
from cautio.server.settings import Settings
from cautio.server.store.database import storage_errors

_HOW = "Send the file as multipart/form-data in the field `file`, as curl -F file=@log.csv does."


def repository_routes(service: Service, path: str) -> APIRouter:
    router = APIRouter(prefix=f"/v1/{path}")

    @router.get("")
    async def page(request: Request, limit: Limit = USUAL_PAGE, cursor: Cursor = None) -> Response:
        found, following = await service.look_up(
            request, lambda store: store.repositories[path].page(cursor, limit)
        )
        return json_response({path: found, "next": following})

    @router.get("/{id}")
    async def describe(request: Request, id: str) -> Response:
        return json_response(
            await service.look_up(request, lambda store: store.repositories[path].describe(id))
        )

    @router.delete("/{id}")
    async def remove(request: Request, id: str) -> Response:
        await service.look_up(request, lambda store: store.repositories[path].delete(id))
        return Response(status_code=204)

    return router


def is_form(request: Request) -> bool:
    return request.headers.get("content-type", "").lower().startswith("multipart/form-data")


def created(path: str, description: Any) -> Response:
    return json_response(description, 201, Location=f"/v1/{path}/{description['id']}")


async def receive(
    service: Service,
    request: Request,
    path: str,
    limit: str,
    keep: Callable[[UploadFile, FormData], Any],
    most_files: int = 1,
) -> Response:
    """`limit` names the setting that limits the size. `keep` stores the file and describes it."""
    # The place is taken first, as the file fills the disk while it arrives.
    with service.files.place(request):
        form = await _read_form(request, service.settings, limit, most_files)
        try:
            if not isinstance(file := next(iter(form.getlist("file")), None), UploadFile):
                raise InvalidInputError(_HOW, field="file")
            return created(
                path, await service.files.run_placed(request, lambda _: keep(file, form))
            )
        finally:
            await form.close()


class _WholeForm(MultiPartParser):
    """Starlette would hand over a file that was cut off as if it were whole."""

    has_ended = False

    def on_end(self) -> None:
        self.has_ended = True


async def _read_form(request: Request, settings: Settings, limit: str, most_files: int) -> FormData:
    """The file goes to a nameless temporary file, so nothing is left if the upload breaks off."""
    if not is_form(request):
        raise InvalidInputError(_HOW, field="file")
    body = limited_body(request, settings, limit)
    try:
        with storage_errors():
            parser = _WholeForm(request.headers, body, max_files=most_files, max_fields=16)
            form = await parser.parse()
        if parser.has_ended:
            return form
        await form.close()
        raise InvalidInputError("The upload ends before its closing boundary.", field="file")
    except MultiPartException as error:
        raise InvalidInputError(f"{error.message} {_HOW}", field="file") from None


def fields_of(form: FormData, shape: type[BaseModel], plain: Container[str] = ()) -> dict[str, Any]:
    """Each is JSON, unless it is named in `plain`."""
    fields = {name: value for name, value in form.items() if isinstance(value, str)}
    values = {}
    for name, text in fields.items():
        try:
            values[name] = (
                orjson.loads(text)
                if name in shape.model_fields and name not in plain
                else text.strip('"')
            )
        except orjson.JSONDecodeError as error:
            raise InvalidInputError(f"{name} is not JSON: {error}.", field=name) from None
    return values
