"""inspect, bound, best and verify. Each imports what it needs, so that `--help` is instant."""

import json
import math
import time
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from cautio import checker
from cautio.cli import options as o
from cautio.cli.running import INVALID, REFUSED, service_at, write_json
from cautio.interface import claims
from cautio.interface.text import printable, spelt

app = typer.Typer()

# On a server, the exact method would otherwise have a job's whole hour.
_USUAL_SECONDS = 30.0
_LIMITS = checker.Limits()


@app.command()
def inspect(
    log: o.Log,
    save: Annotated[
        Path | None,
        typer.Option(dir_okay=False, help="Write the proposed assumptions here, for --assume."),
    ] = None,
    horizon: Annotated[int, typer.Option(help="The number of steps to tune the proposal for.")] = 5,
    episodes_end: o.EpisodesEnd = None,
    action_space: o.ActionSpace = None,
    actions_before: Annotated[
        str | None, typer.Option(metavar="U,…", help="The inputs that were held before each run.")
    ] = None,
    exogenous: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=LOW..HIGH", help="A state column that nobody controls."),
    ] = None,
    columns: o.Columns = None,
    lags: o.Lags = 0,
    action_lags: o.ActionLags = 0,
    float32: o.Float32 = False,
    reading: o.Reading = None,
    time_limit: o.Seconds = 120.0,
    url: o.Url = None,
    as_json: o.AsJson = False,
) -> None:
    """Show how a log is read, which constants it allows, and a proposal for the assumptions."""
    from cautio.cli.tables import show_inspection

    with service_at(url, as_json) as service:
        dataset = service.read(log, **o.reading(columns, lags, action_lags, float32, reading))
        found = service.diagnose(
            dataset,
            horizon=horizon,
            time_limit=time_limit,
            episodes_end=episodes_end,
            actions_before=actions_before and o.numbers(actions_before, "--actions-before"),
            exogenous=o.ranges(exogenous, "of", "--exogenous"),
            **o.given(None, action_space),
        )
    typer.echo(json.dumps({"dataset": dataset, **found})) if as_json else show_inspection(
        dataset, found
    )
    if save and not found["proposal"]:
        _refuse("There is no proposal to save.")
    write_json(save, found["proposal"] and found["proposal"]["assumptions"])


@app.command()
def bound(
    log: o.Log,
    start: o.Start = None,
    history: o.History = None,
    actions: Annotated[
        str | None,
        typer.Option(
            metavar="A,B,…",
            help="Quote an action that has a comma. Spaces part inputs, and A*9 repeats.",
        ),
    ] = None,
    policy: o.Policy = None,
    formulas: o.Formulas = None,
    horizon: o.Horizon = None,
    sensor_error: o.SensorError = None,
    constraints: o.Constraints = None,
    goal: o.Goal = None,
    goal_reward: o.GoalReward = None,
    assume: o.Assume = None,
    reward: o.Reward = None,
    action_space: o.ActionSpace = None,
    lipschitz: o.Pair = None,
    curvature: o.Pair = None,
    tolerance: o.Pair = None,
    disturbance: o.Pair = None,
    discount: o.Discount = None,
    episodes_end: o.EpisodesEnd = None,
    method: o.Method = None,
    certificate: o.Saved = None,
    columns: o.Columns = None,
    lags: o.Lags = 0,
    action_lags: o.ActionLags = 0,
    float32: o.Float32 = False,
    reading: o.Reading = None,
    time_limit: o.Seconds = _USUAL_SECONDS,
    url: o.Url = None,
    as_json: o.AsJson = False,
) -> None:
    """Bound the return of actions or a policy. Exits with 1 unless all that is asked is proved."""
    from cautio.cli.tables import show_bound

    request = o.question(
        start,
        history,
        time_limit,
        assume,
        discount,
        episodes_end,
        lipschitz=lipschitz,
        curvature=curvature,
        tolerance=tolerance,
        disturbance=disturbance,
    )
    with service_at(url, as_json) as service:
        dataset = service.read(log, **o.reading(columns, lags, action_lags, float32, reading))
        request |= o.given(reward, action_space)
        request |= o.controlling(policy, formulas, horizon, sensor_error) | o.requiring(
            constraints, goal, goal_reward
        )
        request |= {
            "actions": actions and o.actions_in(actions, dataset),
            "method": method and method.value,
        }
        answer = service.bound(dataset, **request)
    typer.echo(json.dumps(answer)) if as_json else show_bound(answer, dataset["coordinates"])
    write_json(certificate, answer["certificate"])
    if not answer.is_proved:
        raise typer.Exit(INVALID)


@app.command()
def best(
    log: o.Log,
    start: o.Start = None,
    history: o.History = None,
    horizon: Annotated[int, typer.Option(help="The number of steps.")] = 2,
    top: Annotated[int, typer.Option(help="How many sequences to rank.")] = 10,
    constraints: o.Constraints = None,
    goal: o.Goal = None,
    goal_reward: o.GoalReward = None,
    assume: o.Assume = None,
    reward: o.Reward = None,
    lipschitz: o.Pair = None,
    curvature: o.Pair = None,
    tolerance: o.Pair = None,
    disturbance: o.Pair = None,
    discount: o.Discount = None,
    episodes_end: o.EpisodesEnd = None,
    method: o.Method = None,
    certificate: o.Saved = None,
    regret_certificate: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Certify the regret, and write that here.")
    ] = None,
    columns: o.Columns = None,
    lags: o.Lags = 0,
    action_lags: o.ActionLags = 0,
    float32: o.Float32 = False,
    reading: o.Reading = None,
    time_limit: o.Seconds = None,
    url: o.Url = None,
    as_json: o.AsJson = False,
) -> None:
    """Find the sequence whose worst case is best."""
    from cautio.cli.tables import show_ranking

    request = o.question(
        start,
        history,
        time_limit,
        assume,
        discount,
        episodes_end,
        lipschitz=lipschitz,
        curvature=curvature,
        tolerance=tolerance,
        disturbance=disturbance,
    )
    request |= o.given(reward) | o.requiring(constraints, goal, goal_reward)
    request |= {"horizon": horizon, "top": top, "method": method and method.value}
    request |= {"certify_regret": True} if regret_certificate else {}
    with service_at(url, as_json) as service:
        dataset = service.read(log, **o.reading(columns, lags, action_lags, float32, reading))
        answer = service.best_sequence(dataset, **request)
    typer.echo(json.dumps(answer)) if as_json else show_ranking(answer)
    write_json(certificate, answer["certificate"])
    if regret_certificate and not answer["regret_certificate"]:
        _refuse("The regret is not known, so it has no certificate.")
    write_json(regret_certificate, answer.get("regret_certificate"))


def _refuse(reason: str) -> NoReturn:
    typer.echo(printable(reason), err=True)
    raise typer.Exit(REFUSED)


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
        list[Path] | None,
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
    reading: o.Reading = None,
    time_limit: Annotated[float | None, typer.Option(help="Seconds for each check.")] = None,
    max_horizon: Annotated[
        int, typer.Option(envvar="CAUTIO_MAX_HORIZON", help="Take certificates of this many steps.")
    ] = _LIMITS.steps,
    max_dimensions: Annotated[
        int, typer.Option(envvar="CAUTIO_MAX_DIMENSIONS", help="And of this many coordinates.")
    ] = _LIMITS.dimensions,
    as_json: o.AsJson = False,
) -> None:
    """Check a certificate exactly, with no server. Exits with 0 if it is valid, and 1 if not."""
    limits = checker.Limits(*map(max, _LIMITS, (max_horizon, max_dimensions, max_horizon)))
    try:
        content = o.json_in(file, "FILE")
    except typer.BadParameter as error:
        if not isinstance(error.__cause__, checker.RepeatedKeyError):
            raise
        _reject(str(error.__cause__), as_json)
    verdicts = claims.check(content, partial(_checked, limits=limits, seconds=time_limit))
    if reason := verdicts[0].reason:
        _reject(reason, as_json)
    if data:
        with service_at(None, as_json) as service:
            dataset = service.read(data, **o.reading(columns, lags, action_lags, float32, reading))
            reasons = (
                service.verify(found, dataset, time_limit=time_limit).reason
                for found in claims.distinct(content)
            )
            reason = next(filter(None, reasons), None)
        if reason:
            _reject(reason, as_json)
    others = claims.unchecked(content)
    if as_json:
        proved = [{"claim": found.claim, "question": found.question} for found in verdicts]
        typer.echo(json.dumps({"valid": True, "proved": proved, "unchecked": others}))
        return
    typer.echo(
        "\n".join({claims.statement(found.claim, found.question): None for found in verdicts})
    )
    if others:
        typer.echo(f"No certificate covers the answer's other fields: {spelt(others)}.")
    typer.echo(
        "The log holds the cited rows." if data else "The cited rows were not checked: give --data."
    )


def _checked(certificate: Any, limits: checker.Limits, seconds: float | None) -> checker.Verdict:
    """A check that could not be made is a refusal, not a verdict."""
    end = time.monotonic() + (math.inf if seconds is None else seconds)

    def tick() -> None:
        if time.monotonic() >= end:
            _refuse("The check did not end in time. Raise --time-limit.")

    verdict = checker.verify(certificate, limits=limits, tick=tick)
    if verdict.limit is not None:
        _refuse(f"Not checked. {verdict.reason}")
    return verdict


def _reject(reason: str, as_json: bool) -> NoReturn:
    shown = printable(f"Not valid. {reason}")
    typer.echo(json.dumps({"valid": False, "reason": reason}) if as_json else shown)
    raise typer.Exit(INVALID)
