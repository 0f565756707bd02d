"""inspect, bound, best and verify. Each imports what it needs, so that `--help` is instant."""

import json
from pathlib import Path
from typing import Annotated

import typer

from cautio.commands import claims
from cautio.commands import options as o
from cautio.commands.running import INVALID, REFUSED, service_at, write_json
from cautio.commands.text import printable, spelt

app = typer.Typer()

# The exact method would otherwise have a job's whole hour.
_USUAL_SECONDS = 30.0


@app.command()
def inspect(
    log: o.Log,
    save: Annotated[
        Path | None,
        typer.Option(dir_okay=False, help="Write the proposed assumptions here, for --assume."),
    ] = None,
    horizon: Annotated[int, typer.Option(help="The number of steps to tune the proposal for.")] = 5,
    columns: o.Columns = None,
    lags: o.Lags = 0,
    action_lags: o.ActionLags = 0,
    float32: o.Float32 = False,
    time_limit: o.Seconds = 120.0,
    url: o.Url = None,
    as_json: o.AsJson = False,
) -> None:
    """Show how a log is read, which constants it allows, and a proposal for the assumptions."""
    from cautio.commands.tables import show_inspection

    with service_at(url, as_json) as service:
        dataset = service.upload(log, o.reading(columns, lags, action_lags, float32))
        found = service.ask(
            "diagnostics", {"dataset": dataset["id"], "horizon": horizon, "time_limit": time_limit}
        )
    typer.echo(json.dumps({"dataset": dataset, **found})) if as_json else show_inspection(
        dataset, found
    )
    if save and not found["proposal"]:
        typer.echo("There is no proposal to save.", err=True)
        raise typer.Exit(REFUSED)
    write_json(save, found["proposal"] and found["proposal"]["assumptions"])


@app.command()
def bound(
    log: o.Log,
    start: o.Start,
    actions: Annotated[
        str, typer.Option(metavar="A,B,…", help="The sequence. Quote an action that has a comma.")
    ],
    assume: o.Assume = None,
    lipschitz: o.Pair = None,
    curvature: o.Pair = None,
    tolerance: o.Pair = None,
    disturbance: o.Pair = None,
    discount: o.Discount = None,
    method: o.Method = None,
    certificate: o.Saved = None,
    columns: o.Columns = None,
    lags: o.Lags = 0,
    action_lags: o.ActionLags = 0,
    float32: o.Float32 = False,
    time_limit: o.Seconds = _USUAL_SECONDS,
    url: o.Url = None,
    as_json: o.AsJson = False,
) -> None:
    """Bound the return of a sequence of actions, from below and above."""
    from cautio.commands.tables import show_bound

    request = o.question(
        start,
        time_limit,
        assume,
        discount,
        lipschitz=lipschitz,
        curvature=curvature,
        tolerance=tolerance,
        disturbance=disturbance,
    )
    with service_at(url, as_json) as service:
        dataset = service.upload(log, o.reading(columns, lags, action_lags, float32))
        request |= {"dataset": dataset["id"], "actions": o.actions_in(actions, dataset)}
        answer = service.ask(f"bounds/{method.value}" if method else "bounds", request)
    typer.echo(json.dumps(answer)) if as_json else show_bound(answer, dataset["coordinates"])
    write_json(certificate, answer["certificate"])


@app.command()
def best(
    log: o.Log,
    start: o.Start,
    horizon: Annotated[int, typer.Option(help="The number of steps.")] = 2,
    top: Annotated[int, typer.Option(help="How many sequences to rank.")] = 10,
    assume: o.Assume = None,
    lipschitz: o.Pair = None,
    curvature: o.Pair = None,
    tolerance: o.Pair = None,
    disturbance: o.Pair = None,
    discount: o.Discount = None,
    method: o.Method = None,
    certificate: o.Saved = None,
    columns: o.Columns = None,
    lags: o.Lags = 0,
    action_lags: o.ActionLags = 0,
    float32: o.Float32 = False,
    time_limit: o.Seconds = None,
    url: o.Url = None,
    as_json: o.AsJson = False,
) -> None:
    """Find the sequence whose worst case is best."""
    from cautio.commands.tables import show_ranking

    request = o.question(
        start,
        time_limit,
        assume,
        discount,
        lipschitz=lipschitz,
        curvature=curvature,
        tolerance=tolerance,
        disturbance=disturbance,
    )
    request |= {"horizon": horizon, "top": top, "method": method and method.value}
    with service_at(url, as_json) as service:
        dataset = service.upload(log, o.reading(columns, lags, action_lags, float32))
        answer = service.ask("best-sequence", request | {"dataset": dataset["id"]})
    typer.echo(json.dumps(answer)) if as_json else show_ranking(answer)
    write_json(certificate, answer["certificate"])


@app.command()
def verify(
    file: Annotated[
        Path,
        typer.Argument(
            exists=True,
            dir_okay=False,
            allow_dash=True,
            help="A certificate, or an answer that has one.",
        ),
    ],
    data: Annotated[
        Path | None,
        typer.Option(
            exists=True,
            dir_okay=False,
            help="Also check that this log holds the cited rows and fits the assumptions.",
        ),
    ] = None,
    columns: o.Columns = None,
    lags: o.Lags = 0,
    action_lags: o.ActionLags = 0,
    float32: o.Float32 = False,
    as_json: o.AsJson = False,
) -> None:
    """Check a certificate exactly, with no server. Exits with 0 if it is valid, and 1 if not."""
    content = o.json_in(file, "FILE")
    certificates, reason = claims.certificates_in(content), claims.objection(content)
    if data and not reason:
        with service_at(None, as_json) as service:
            dataset = service.upload(data, o.reading(columns, lags, action_lags, float32))
            asked = ({"dataset": dataset["id"], "certificate": found} for found in certificates)
            reason = next(
                filter(None, (service.ask("certificates/verify", q).get("reason") for q in asked)),
                None,
            )
    if as_json:
        more = {"reason": reason} if reason else {"unchecked": claims.unchecked(content)}
        typer.echo(json.dumps({"valid": not reason, **more}))
    elif reason:
        typer.echo(printable(f"Not valid. {reason}"))
    else:
        typer.echo("\n".join(map(claims.statement, certificates)))
        if others := claims.unchecked(content):
            typer.echo(f"No certificate covers the answer's other fields: {spelt(others)}.")
        typer.echo(
            "The log holds the cited rows."
            if data
            else "The cited rows were not checked: give --data."
        )
    raise typer.Exit(INVALID if reason else 0)
