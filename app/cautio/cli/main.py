"""The `cautio` command. Each command imports what it needs, so that `--help` is instant."""

import json
import os
import sys
from typing import Annotated

import typer

from cautio.cli import models, questions, synthesis

Port = Annotated[int, typer.Option(envvar="CAUTIO_PORT", min=0, max=65535)]

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.add_typer(questions.app)
app.add_typer(synthesis.app)
app.add_typer(models.app)


@app.callback()
def main(context: typer.Context) -> None:
    """Certified worst-case returns from logged transitions of an unknown system."""
    context.call_on_close(_abandon_compiler)


def _abandon_compiler() -> None:
    """After Ctrl-C it may still be running, and Python's own exit would wait for it or crash."""
    jit = sys.modules.get("cautio.numerics.jit")
    if jit and jit.compiling():
        os._exit(130)


@app.command()
def serve(
    host: Annotated[str, typer.Option(envvar="CAUTIO_HOST")] = "127.0.0.1",
    port: Port = 8000,
) -> None:
    """Start the service. On any address but loopback it requires a key."""
    from cautio.server.ports import listen

    try:
        sockets = listen(host, port)
    except (OSError, UnicodeError) as error:
        typer.echo(f"Cannot listen on {host}:{port}: {error}. Change --host or --port.", err=True)
        raise typer.Exit(2) from None

    from cautio.compilation import in_background

    # It starts while the server is still being imported.
    compilation = in_background()

    from cautio.server import processes

    processes.serve(host, sockets, compilation)


@app.command()
def worker() -> None:
    """Run jobs for services that share this database and data folder."""
    from cautio.server import processes

    processes.work()


@app.command()
def health(port: Port = 8000) -> None:
    """Exit with 0 if the service on this machine answers."""
    from http.client import HTTPConnection

    try:
        connection = HTTPConnection("127.0.0.1", port, timeout=5)
        connection.request("GET", "/health")
        is_ready = connection.getresponse().status == 200
    except OSError:
        is_ready = False
    raise typer.Exit(0 if is_ready else 1)


@app.command("new-key")
def new_key() -> None:
    """Replace the key that was made at first start. Restart the service afterwards."""
    from cautio.server import processes

    typer.echo(processes.new_key())


@app.command("compile")
def compile_kernels() -> None:
    """Compile the solvers now, so that the first start is quick."""
    from cautio.compilation import Compilation
    from cautio.interface.status import Status
    from cautio.numerics.kernel_files import is_sealed, writable_folder

    if not (writable_folder() or is_sealed()):
        typer.echo("No folder can keep the solvers. Set NUMBA_CACHE_DIR to one.", err=True)
        raise typer.Exit(2)
    (compilation := Compilation()).start()
    with Status() as status:
        while compilation.is_alive():
            status.show(str(compilation))
            compilation.join(0.1)
    if compilation.error:
        raise compilation.error


@app.command()
def openapi() -> None:
    """Print the OpenAPI document."""
    from cautio.server.http.openapi import openapi_document

    typer.echo(json.dumps(openapi_document(), indent=2, ensure_ascii=False))
