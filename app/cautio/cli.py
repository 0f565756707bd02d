"""The `cautio` command. Each command imports what it needs, so that `--help` is instant."""

import json
import tempfile
from typing import Annotated

import typer

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def main() -> None:
    """Certified worst-case returns from logged transitions of an unknown system."""


@app.command()
def serve(
    host: Annotated[str, typer.Option(envvar="CAUTIO_HOST")] = "127.0.0.1",
    port: Annotated[int, typer.Option(envvar="CAUTIO_PORT", min=0, max=65535)] = 8000,
) -> None:
    """Start the service."""
    import uvicorn
    from alembic.util import CommandError
    from pydantic import ValidationError
    from sqlalchemy.exc import SQLAlchemyError

    from cautio.api.app import create_app
    from cautio.settings import Settings
    from cautio.store.datasets import Store

    try:
        settings = Settings()
    except ValidationError as error:
        for detail in error.errors():
            typer.echo(f"CAUTIO_{str(detail['loc'][0]).upper()}: {detail['msg']}.", err=True)
        raise typer.Exit(2) from None
    try:
        store = Store(settings.data_dir, settings.database_url, settings.cache_bytes)
    except (OSError, SQLAlchemyError, CommandError) as error:
        cause = getattr(error, "orig", error)
        typer.echo(f"Cannot open CAUTIO_DATA_DIR or CAUTIO_DATABASE_URL: {cause}", err=True)
        raise typer.Exit(2) from None
    # Uploads are spooled beside the data, as the system's temporary folder may be in memory.
    tempfile.tempdir = str(store.folder)
    typer.echo("Loading the solvers. The first start compiles them, in about a minute.", err=True)
    uvicorn.run(create_app(settings, store), host=host, port=port)


@app.command("compile")
def compile_kernels() -> None:
    """Compile the solvers now, so that the first start is quick."""
    from cautio.services.warm_up import warm_up

    warm_up()


@app.command()
def openapi() -> None:
    """Print the OpenAPI document."""
    from cautio.api.openapi import openapi_document

    typer.echo(json.dumps(openapi_document(), indent=2, ensure_ascii=False))
