"""What all commands do around their question: refusals, exit codes and files."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import typer

from cautio.errors import CautioError, problem_of
from cautio.interface.calls import Calls
from cautio.interface.text import printable
from cautio.library import HERE

INVALID, REFUSED = 1, 2


@contextmanager
def service_at(url: str | None, as_json: bool) -> Iterator[Calls]:
    """Something to ask. Its refusal ends the command."""
    try:
        if url:
            with _connected(url) as remote:
                yield remote
        else:
            yield HERE
    except CautioError as error:
        problem = getattr(error, "problem", None) or problem_of(error)
        hint = " The command reads it from CAUTIO_API_KEY." if error.type == "key-required" else ""
        if as_json:
            typer.echo(json.dumps(problem | {"detail": error.detail + hint}))
        typer.echo(printable(error.detail + hint), err=True)
        if proposed := {n: problem[n] for n in ("region", "max_distance_to_data") if n in problem}:
            typer.echo(json.dumps(proposed), err=True)
        raise typer.Exit(REFUSED) from None


@contextmanager
def _connected(url: str) -> Iterator[Calls]:
    import httpx

    from cautio.cli.remote import Remote
    from cautio.client import ServiceError

    try:
        with Remote(url) as remote:
            yield remote
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        problem = {"type": "unreachable", "detail": f"No answer from {url}: {error}"}
        raise ServiceError(problem) from None


def write_json(path: Path | None, value: Any) -> None:
    if path:
        write_text(path, json.dumps(value, indent=1) + "\n")


def write_text(path: Path | None, text: str) -> None:
    try:
        if path:
            path.write_text(text, encoding="utf-8")
    except OSError as error:
        typer.echo(printable(f"Cannot write {path}: {error.strerror}."), err=True)
        raise typer.Exit(REFUSED) from None
