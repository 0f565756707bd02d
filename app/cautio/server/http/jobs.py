"""Routes for jobs."""

from itertools import chain
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse

from cautio.server.bodies import read_job
from cautio.server.http.paging import USUAL_PAGE, Cursor, Limit
from cautio.server.http.service import Service, json_response, store_of
from cautio.server.jobs.service import cancel_job, described, submit, with_result
from cautio.server.store.jobs import Job, Status


def job_routes(service: Service) -> APIRouter:
    router, settings = APIRouter(prefix="/v1/jobs"), service.settings

    @router.post("")
    async def create(request: Request) -> Response:
        def add(body: bytes) -> Job:
            return submit(store_of(request), settings, read_job(body, settings))

        # Not the questions' admission: a job is the way out when that is full.
        async with service.bodies.read(request) as body:
            job = await service.submissions.run(request, lambda _: add(body))
        return json_response(described(job, settings), 202, Location=f"/v1/jobs/{job.id}")

    @router.get("")
    async def page(
        request: Request,
        limit: Limit = USUAL_PAGE,
        cursor: Cursor = None,
        status: Annotated[Status | None, Query()] = None,
    ) -> Response:
        jobs, following = await service.look_up(
            request, lambda store: store.jobs.page(cursor, limit, status)
        )
        return json_response(
            {"jobs": [described(job, settings) for job in jobs], "next": following}
        )

    @router.get("/{id}")
    async def describe(request: Request, id: str) -> Response:
        job = await service.look_up(
            request, lambda store: store.jobs.reopened_if_damaged(store.jobs.get(id))
        )
        if job.status != "succeeded":
            return json_response({**described(job, settings), "result": None})
        pieces = with_result(store_of(request), job, settings)
        # The first piece comes once the files are held, or else the job has gone.
        first = await service.look_up(request, lambda _: next(pieces))
        return StreamingResponse(chain([first], pieces), media_type="application/json")

    @router.post("/{id}/cancel")
    async def cancel(request: Request, id: str) -> Response:
        job = await service.look_up(request, lambda store: cancel_job(store, id))
        return json_response(described(job, settings))

    @router.delete("/{id}")
    async def remove(request: Request, id: str) -> Response:
        await service.look_up(request, lambda store: store.jobs.delete(store.jobs.get(id)))
        return Response(status_code=204)

    return router
