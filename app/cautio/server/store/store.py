"""Everything that is stored, as one owner sees it."""

from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import Engine

from cautio.pomdp.learning.episodes import Episodes
from cautio.pomdp.model import Model
from cautio.server.settings import Settings
from cautio.server.store.database import LOCAL, connect, episodes, models
from cautio.server.store.datasets import Datasets
from cautio.server.store.files import sweep
from cautio.server.store.jobs import Jobs
from cautio.server.store.repository import Repository, new_cache


class Models(Repository[Model]):
    table, noun, path, content = models, "model", "models", Model


class EpisodeTables(Repository[Episodes]):
    table, noun, path, content = episodes, "table of episodes", "episodes", Episodes


@dataclass(frozen=True)
class Store:
    engine: Engine
    datasets: Datasets
    models: Models
    episodes: EpisodeTables
    jobs: Jobs

    @classmethod
    def open(cls, settings: Settings) -> "Store":
        """As the local owner sees it, with no quota."""
        folder = settings.data_dir.expanduser().absolute()
        for name in ("datasets", "jobs"):
            (folder / name).mkdir(mode=0o700, parents=True, exist_ok=True)
        sweep(folder / "datasets")
        engine = connect(settings.database_url, folder)
        repository = engine, folder / "datasets", new_cache(settings.cache_bytes), LOCAL
        return cls(
            engine,
            Datasets(*repository),
            Models(*repository),
            EpisodeTables(*repository),
            Jobs(engine, folder / "jobs", LOCAL),
        )

    @property
    def repositories(self) -> dict[str, Repository[Any]]:
        """By their paths after /v1/."""
        return {
            repository.path: repository
            for repository in (self.datasets, self.models, self.episodes)
        }

    def owned_by(self, owner: str, quota: int | None) -> "Store":
        parts: list[Any] = [*self.repositories.values(), self.jobs]
        return Store(self.engine, *(replace(part, owner=owner, quota=quota) for part in parts))

    def close(self) -> None:
        self.engine.dispose()
