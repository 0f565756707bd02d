"""Everything that is stored, as one owner sees it."""

from dataclasses import dataclass, replace

from sqlalchemy import Engine

from cautio.settings import Settings
from cautio.store.database import LOCAL, connect
from cautio.store.datasets import Datasets, new_cache
from cautio.store.files import sweep
from cautio.store.jobs import Jobs


@dataclass(frozen=True)
class Store:
    engine: Engine
    datasets: Datasets
    jobs: Jobs

    @classmethod
    def open(cls, settings: Settings) -> "Store":
        """As the local owner sees it, with no quota."""
        folder = settings.data_dir.expanduser().absolute()
        for name in ("datasets", "jobs"):
            (folder / name).mkdir(mode=0o700, parents=True, exist_ok=True)
        sweep(folder / "datasets")
        engine = connect(settings.database_url, folder)
        datasets = Datasets(engine, folder / "datasets", new_cache(settings.cache_bytes), LOCAL)
        return cls(engine, datasets, Jobs(engine, folder / "jobs", LOCAL))

    def owned_by(self, owner: str, quota: int | None) -> "Store":
        datasets = replace(self.datasets, owner=owner, quota=quota)
        return Store(self.engine, datasets, replace(self.jobs, owner=owner, quota=quota))

    def close(self) -> None:
        self.engine.dispose()
