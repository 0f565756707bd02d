"""Routes for episodes."""

from typing import Any

from fastapi import APIRouter, Request, Response
from starlette.datastructures import FormData, UploadFile

from cautio.pomdp.operations.episodes import EpisodesOptions
from cautio.server.http.service import Service, store_of
from cautio.server.http.uploads import fields_of, receive, repository_routes
from cautio.server.uploads import keep_episodes


def episodes_routes(service: Service) -> APIRouter:
    router = repository_routes(service, "episodes")

    @router.post("")
    async def create(request: Request) -> Response:
        def keep(file: UploadFile, form: FormData) -> Any:
            fields, name = fields_of(form, EpisodesOptions, plain=["model"]), file.filename or ""
            return keep_episodes(store_of(request), service.settings, file.file, name, fields)

        return await receive(service, request, "episodes", "max_upload_bytes", keep)

    return router
