"""Routes for episodes."""

from typing import Any

from fastapi import APIRouter, Request, Response
from starlette.datastructures import FormData, UploadFile

from cautio.pomdp.operations.episodes import store_episodes
from cautio.pomdp.operations.learning_requests import EpisodesOptions
from cautio.questions.parsing import parse
from cautio.server.http.service import Service, store_of
from cautio.server.http.uploads import fields_of, receive, shelf_routes


def episodes_routes(service: Service) -> APIRouter:
    router = shelf_routes(service, "episodes")

    @router.post("")
    async def create(request: Request) -> Response:
        def keep(file: UploadFile, form: FormData) -> Any:
            options = parse(EpisodesOptions, fields_of(form, EpisodesOptions, plain=["model"]))
            return store_episodes(
                store_of(request),
                service.settings,
                file.file,
                file.filename or "",
                **options.model_dump(),
            )

        return await receive(service, request, "episodes", "max_upload_bytes", keep)

    return router
