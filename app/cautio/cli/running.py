"""What all commands do around their question: refusals, exit codes and files."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import typer

from cautio.interface.text import printable

INVALID, REFUSED = 1, 2


@contextmanager
def service_at(url: str | None, as_json: bool) -> Iterator[Any]:
    """Something to ask. Its refusal ends the command."""
    from cautio.cli.asking import RefusedError, answerer

    try:
        with answerer(url) as service:
            yield service
    except RefusedError as error:
        if as_json:
            typer.echo(json.dumps(error.problem))
        typer.echo(printable(error), err=True)
        if region := error.problem.get("region"):
            typer.echo(json.dumps({"region": region}), err=True)
        raise typer.Exit(REFUSED) from None


def write_json(path: Path | None, value: Any) -> None:
    try:
        if path:
            path.write_text(json.dumps(value, indent=1) + "\n", encoding="utf-8")
    except OSError as error:
        typer.echo(printable(f"Cannot write {path}: {error.strerror}."), err=True)
        raise typer.Exit(REFUSED) from None
