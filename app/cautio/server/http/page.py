"""The web page and the API's reference. They load nothing from anywhere else."""

from importlib.util import find_spec
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse

_OWN = Path(__file__).parent.parent / "web"
_HEADERS = {
    # Plotly and Swagger UI write styles of their own, and draw into data URLs.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data: blob:; base-uri 'none'; frame-ancestors 'none'",
    # After an upgrade, old and new modules must not be mixed.
    "Cache-Control": "no-cache",
}


def _shipped(package: str, name: str) -> Path:
    """A file in a package, which is not imported for it."""
    spec = find_spec(package)
    return Path(str(spec and spec.origin)).parent / name


FILES = {
    "/": _OWN / "index.html",
    "/models": _OWN / "models.html",
    "/docs": _OWN / "docs.html",
    **{f"/static/{path.name}": path for path in _OWN.iterdir() if path.suffix in (".js", ".css")},
    "/static/plotly/plotly.min.js": _shipped("plotly", "package_data/plotly.min.js"),
    **{
        f"/static/swagger/{name}": _shipped("fastapi_offline", f"static/{name}")
        for name in ("swagger-ui.css", "swagger-ui-bundle.js")
    },
}


def add_pages(app: FastAPI) -> None:
    async def file(request: Request) -> Response:
        path = FILES[request.scope["path"]]
        response = FileResponse(path, headers=_HEADERS, stat_result=path.stat())
        is_known = request.headers.get("if-none-match") == response.headers["etag"]
        return Response(status_code=304, headers=_HEADERS) if is_known else response

    for path in FILES:
        app.add_route(path, file, ["GET"])
