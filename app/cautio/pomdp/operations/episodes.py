"""Read a table of episodes, and describe it."""

from datetime import UTC, datetime
from typing import Any, BinaryIO, Literal

from typing_extensions import TypedDict

from cautio.pomdp.learning.episodes import Episodes
from cautio.pomdp.operations.models import model_limits
from cautio.pomdp.operations.requests import Id
from cautio.pomdp.reading.episodes import read_episodes
from cautio.questions.call import Call
from cautio.questions.fields import Request
from cautio.questions.parsing import parse
from cautio.values import LONGEST_NAME

EpisodeRole = Literal[
    "action",
    "observation",
    "next_observation",
    "state",
    "next_state",
    "reward",
    "probability",
    "step",
    "episode",
]


class EpisodesOptions(Request):
    columns: dict[EpisodeRole, str] = {}
    """For each role, its column, where that has none of the usual names."""
    observes_first: bool | None = None
    """Whether a row's observation came before its action. By default it came after."""
    model: Id | None = None
    """A model in which every row must be possible."""


class EpisodesDescription(TypedDict):
    """`columns` is by role. With `observes_first`, a row's observation came before its action."""

    id: str
    name: str
    created_at: str
    format: str
    rows: int
    episodes: int
    columns: dict[str, str]
    observes_first: bool
    actions: list[str]
    observations: list[str]


def read_table(
    file: BinaryIO, name: str, fields: dict[str, Any], call: Call
) -> tuple[Episodes, EpisodesDescription]:
    """With a model, the rows must be possible in it, and take on all its names."""
    options, limits = parse(EpisodesOptions, fields), call.limits
    found = None if options.model is None else call.find("models", options.model, "model")
    columns: dict[str, str] = {role: column for role, column in options.columns.items()}  # noqa: C416
    episodes, roles, format = read_episodes(
        file, columns, options.observes_first, limits.of_tables, model_limits(limits)
    )
    episodes = episodes.within(found) if found else episodes
    description: EpisodesDescription = {
        "id": episodes.digest(),
        "name": name[:LONGEST_NAME],
        "created_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "format": format,
        "rows": len(episodes.rows),
        "episodes": len(episodes.starts) - 1,
        "columns": {role: column[:LONGEST_NAME] for role, column in roles.items()},
        "observes_first": episodes.observes_first,
        "actions": [*episodes.names["action"]],
        "observations": [*episodes.names.get("observation", ())],
    }
    return episodes, description
