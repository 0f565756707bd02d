"""Store a table of episodes, and describe it."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import BinaryIO

from typing_extensions import TypedDict

from cautio.operations.datasets import LONGEST_NAME, limits_of
from cautio.pomdp.operations.models import model_limits
from cautio.pomdp.reading.episodes import read_episodes
from cautio.server.settings import Settings
from cautio.server.store.database import storage_errors
from cautio.server.store.store import Store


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


class EpisodesPage(TypedDict):
    """Pass `next` as `cursor` for the following page. It is null on the last."""

    episodes: list[EpisodesDescription]
    next: int | None


def store_episodes(
    store: Store,
    settings: Settings,
    file: BinaryIO,
    name: str,
    columns: Mapping[str, str],
    observes_first: bool | None,
    model: str | None,
) -> EpisodesDescription:
    """With a model, the rows must be possible in it, and take on all its names."""
    found = store.models.get(model, "model") if model is not None else None
    with storage_errors():
        episodes, roles, format = read_episodes(
            file, columns, observes_first, limits_of(settings), model_limits(settings)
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
    store.episodes.add(description["id"], episodes, description)
    return description
