"""psr, plan, simulate and act: the commands about a model whose state is hidden."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, BadParameter, Option

from cautio.cli import options as o
from cautio.cli.running import service_at, write_json

app = typer.Typer()

_PANEL = "Hidden state"

ModelFile = Annotated[Path, Argument(exists=True, dir_okay=False, help=".POMDP, .dpomdp or JSON.")]
PolicyFile = Annotated[
    Path, Argument(exists=True, dir_okay=False, help="As `plan --policy` writes it.")
]
Horizon = Annotated[int | None, Option(help="The number of steps. By default, for ever.")]
Discount = Annotated[float | None, Option(help="By default, the model's.")]


class TeamMethod(StrEnum):
    SEARCH = "search"
    DYNAMIC_PROGRAMMING = "dynamic-programming"


class Fit(StrEnum):
    BELIEF = "belief"
    LINEAR_PROGRAM = "linear-program"


def _answer(model: Path, question: str, url: str | None, as_json: bool, **fields: Any) -> Any:
    from cautio.cli.model_tables import SHOW

    with service_at(url, as_json) as service:
        given = {name: value for name, value in fields.items() if value is not None}
        answer = service.read_model(model).ask(question, **given)
    typer.echo(json.dumps(answer)) if as_json else SHOW[question](answer)
    return answer


def _policy_in(file: Path) -> Any:
    """A whole answer will do too."""
    content = o.json_in(file, "POLICY")
    return content.get("policy", content) if isinstance(content, dict) else content


@app.command(rich_help_panel=_PANEL)
def psr(
    model: ModelFile,
    with_rewards: Annotated[
        bool, Option("--with-rewards", help="The form that carries the rewards.")
    ] = False,
    url: o.Url = None,
    as_json: o.AsJson = False,
) -> None:
    """Find the core tests of a model's predictive state representation."""
    _answer(model, "psr", url, as_json, with_rewards=with_rewards)


@app.command(rich_help_panel=_PANEL)
def plan(
    model: ModelFile,
    horizon: Horizon = None,
    discount: Discount = None,
    gap: Annotated[float | None, Option(help="Stop once the bounds are this close.")] = None,
    dimension: Annotated[
        int | None, Option(help="Plan in a model compressed to this many.")
    ] = None,
    fit: Annotated[Fit | None, Option(help="How to compress. By default, belief.")] = None,
    method: Annotated[
        TeamMethod | None, Option(help="For several agents. By default, search.")
    ] = None,
    policy: Annotated[Path | None, Option(dir_okay=False, help="Write the policy here.")] = None,
    time_limit: Annotated[float, Option(help="In seconds.")] = 30.0,
    url: o.Url = None,
    as_json: o.AsJson = False,
) -> None:
    """Find a policy, and bounds on the best value."""
    if fit and dimension is None:
        raise BadParameter("it needs --dimension", param_hint="--fit")
    if dimension and (gap is not None or method):
        raise BadParameter("it takes neither --gap nor --method", param_hint="--dimension")
    fields = {"horizon": horizon, "discount": discount, "gap": gap, "time_limit": time_limit}
    question = "plan" if dimension is None else "compress"
    answer = _answer(
        model, question, url, as_json, dimension=dimension, fit=fit, method=method, **fields
    )
    write_json(policy, answer["policy"])


@app.command(rich_help_panel=_PANEL)
def simulate(
    model: ModelFile,
    policy: PolicyFile,
    episodes: int = 1000,
    seed: int = 0,
    horizon: Annotated[int | None, Option(help="By default, the policy's.")] = None,
    discount: Annotated[float | None, Option(help="By default, the policy's.")] = None,
    url: o.Url = None,
    as_json: o.AsJson = False,
) -> None:
    """Run a policy in a model, and estimate its return."""
    fields = {"episodes": episodes, "seed": seed, "horizon": horizon, "discount": discount}
    _answer(model, "simulate", url, as_json, policy=_policy_in(policy), **fields)


@app.command(rich_help_panel=_PANEL)
def act(
    model: ModelFile,
    policy: PolicyFile,
    history: Annotated[
        list[str] | None, Argument(help="Actions and observations, in turn.")
    ] = None,
    state: Annotated[str | None, Option(help="For an MDP.")] = None,
    url: o.Url = None,
    as_json: o.AsJson = False,
) -> None:
    """Give a policy's next action after a history."""
    if len(words := history or []) % 2:
        raise BadParameter(
            "each action needs the observation that followed it", param_hint="HISTORY"
        )
    steps = [
        {"action": a, "observation": seen} for a, seen in zip(words[::2], words[1::2], strict=True)
    ]
    _answer(model, "act", url, as_json, policy=_policy_in(policy), history=steps, state=state)
