"""design, filter and export. Each imports what it needs, so that `--help` is instant."""

import json
from pathlib import Path
from typing import Annotated

import typer

from cautio.cli import options as o
from cautio.cli.running import INVALID, service_at, write_json, write_text
from cautio.interface.text import printable, spelt

app = typer.Typer()

Written = Annotated[
    Path | None, typer.Option("--python", dir_okay=False, help="Write it here as a function.")
]


@app.command()
def design(
    log: o.Log,
    horizon: o.Horizon,
    start: o.Start = None,
    history: o.History = None,
    form: Annotated[str | None, typer.Option(metavar="sequence|feedback|parameters")] = None,
    policy: o.Policy = None,
    formulas: o.Formulas = None,
    tune: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=LOW..HIGH", help="A free parameter of the policy."),
    ] = None,
    baseline: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="A policy to do no worse than.")
    ] = None,
    seed: int = 0,
    sensor_error: o.SensorError = None,
    constraints: o.Constraints = None,
    goal: o.Goal = None,
    goal_reward: o.GoalReward = None,
    assume: o.Assume = None,
    reward: o.Reward = None,
    action_space: o.ActionSpace = None,
    discount: o.Discount = None,
    episodes_end: o.EpisodesEnd = None,
    save: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Write the policy here, for --policy.")
    ] = None,
    python: Written = None,
    certificate: o.Saved = None,
    columns: o.Columns = None,
    reading: o.Reading = None,
    time_limit: o.Seconds = None,
    url: o.Url = None,
    as_json: o.AsJson = False,
) -> None:
    """Search for the policy whose guarantee is best, and prove it."""
    from cautio.cli.tables import say, show_bound

    request = o.question(start, history, time_limit, assume, discount, episodes_end)
    request |= o.given(reward, action_space) | o.requiring(constraints, goal, goal_reward)
    request |= o.controlling(policy, formulas, horizon, sensor_error)
    request |= {"form": form, "seed": seed, "parameters": o.ranges(tune, "name", "--tune")}
    request |= {"baseline": baseline and o.policy_in(baseline, "--baseline")}
    with service_at(url, as_json) as service:
        dataset = service.read(log, **o.reading(columns, 0, 0, False, reading))
        answer = service.design(dataset, **request)
    if as_json:
        typer.echo(json.dumps(answer))
    else:
        values = [f"{name} = {value!r}" for name, value in answer.get("parameters", {}).items()]
        say(
            f"The best of {answer['candidates']} policies has "
            f"{spelt(values) or f'the form {answer.form}'}."
        )
        show_bound(answer, dataset["coordinates"])
    write_json(save, answer["policy"])
    write_text(python, answer["python"])
    write_json(certificate, answer["certificate"])


@app.command("filter")
def safety_filter(
    log: o.Log,
    state: Annotated[str, typer.Option(metavar="X,Y,…")],
    action: Annotated[str, typer.Option(help="The proposed one. Spaces part its inputs.")],
    horizon: o.Horizon,
    constraints: o.Constraints,
    policy: o.Policy = None,
    formulas: o.Formulas = None,
    sensor_error: o.SensorError = None,
    assume: o.Assume = None,
    action_space: o.ActionSpace = None,
    episodes_end: o.EpisodesEnd = None,
    certificate: o.Saved = None,
    columns: o.Columns = None,
    reading: o.Reading = None,
    time_limit: o.Seconds = None,
    url: o.Url = None,
    as_json: o.AsJson = False,
) -> None:
    """Give the nearest action after which the policy is proved safe.

    Exits with 1 if there is none.
    """
    request = o.assumed(assume, None, episodes_end) | o.given(None, action_space)
    request |= o.controlling(policy, formulas, horizon, sensor_error)
    request |= o.requiring(constraints, None, None) | {"backup": request.pop("policy", None)}
    request |= {"time_limit": time_limit, "certificate": bool(certificate)}
    with service_at(url, as_json) as service:
        dataset = service.read(log, **o.reading(columns, 0, 0, False, reading))
        if len(proposed := o.actions_in(action, dataset)) != 1:
            raise typer.BadParameter("give one action", param_hint="--action")
        answer = service.ask(
            "safety-filter",
            dataset,
            state=o.numbers(state, "--state"),
            action=proposed[0],
            **request,
        )
    said = {
        "passed": f"{action} is proved safe.",
        "changed": f"Take {json.dumps(answer['action'])} instead, which is proved safe.",
        "none": "No action was found that is proved safe.",
    }
    typer.echo(json.dumps(answer) if as_json else printable(said[answer["verdict"]]))
    if answer["verdict"] == "none":
        raise typer.Exit(INVALID)
    write_json(certificate, answer.get("certificate"))


@app.command()
def export(
    coordinates: Annotated[
        str, typer.Option(metavar="A,B,…", help="The names of a state's numbers.")
    ],
    policy: o.Policy = None,
    formulas: o.Formulas = None,
    assume: o.Assume = None,
    action_space: o.ActionSpace = None,
    url: o.Url = None,
    as_json: o.AsJson = False,
) -> None:
    """Print a policy as a Python function. Give the proof's action space, which clips it."""
    known = o.assumed(assume, None, None) | o.given(None, action_space)
    setting = {name: known[name] for name in ("action_space", "angles") if name in known}
    with service_at(url, as_json) as service:
        answer = service.ask(
            "policies/export",
            coordinates=coordinates.split(","),
            **setting | o.controlling(policy, formulas, None, None),
        )
    typer.echo(json.dumps(answer) if as_json else answer["python"], nl=as_json)
