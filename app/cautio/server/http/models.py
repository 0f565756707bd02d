"""Routes for models."""

from typing import Any

from fastapi import APIRouter, Request, Response
from starlette.datastructures import FormData, UploadFile

from cautio.questions import fields
from cautio.questions.parsing import parse
from cautio.server.http.service import Service, store_of
from cautio.server.http.uploads import created, fields_of, is_form, receive, repository_routes
from cautio.server.uploads import keep_model


def model_routes(service: Service) -> APIRouter:
    router = repository_routes(service, "models")

    @router.post("")
    async def create(request: Request) -> Response:
        def keep(content: bytes, name: str) -> Any:
            return keep_model(store_of(request), service.settings, content, name)

        def keep_file(file: UploadFile, form: FormData) -> Any:
            parse(fields.Request, fields_of(form, fields.Request))
            return keep(file.file.read(), file.filename or "")

        if is_form(request):
            return await receive(service, request, "models", "max_body_bytes", keep_file)
        async with service.bodies.read(request) as body:
            return created("models", await service.files.run(request, lambda _: keep(body, "")))

    return router
