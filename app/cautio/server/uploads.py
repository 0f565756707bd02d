"""Read uploads and store them, and let questions find them."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace
from typing import Any, BinaryIO

from cautio.numerics.deadlines import Deadline, deadline_in
from cautio.operations import datasets
from cautio.pomdp.operations import episodes, models
from cautio.questions.call import Call
from cautio.server.bodies import read_model_file
from cautio.server.settings import Settings
from cautio.server.store.database import storage_errors
from cautio.server.store.store import Store


def call_in(store: Store, settings: Settings, following: Deadline | None = None) -> Call:
    """Its time counts from now."""

    def find(kind: str, id: str, field: str) -> Any:
        if kind == "datasets":
            return SimpleNamespace(within=partial(store.datasets.within, id))
        return store.repositories[kind].get(id, field)

    return Call(settings, find, deadline_in(0.0, following), audits=store.jobs.passes)


def keep_log(
    store: Store, settings: Settings, files: list[BinaryIO], name: str, fields: dict[str, Any]
) -> datasets.Dataset:
    with storage_errors():
        reading = datasets.read_log(files, fields, settings)
    dataset = datasets.description_of(reading, store.datasets.id_for(reading.log), name)
    # Writing mostly waits for the disk, so the index is built meanwhile.
    with ThreadPoolExecutor(1) as pool:
        stored = pool.submit(store.datasets.add, dataset["id"], reading.log, dataset)
        sample = reading.log.sample()
    stored.result()
    store.datasets.sample(dataset["id"], sample)
    return dataset


def keep_model(
    store: Store, settings: Settings, content: bytes, name: str
) -> models.ModelDescription:
    model = read_model_file(content, settings)
    description = models.description_of(model, name)
    store.models.add(description["id"], model, description)
    return description


def keep_episodes(
    store: Store, settings: Settings, file: BinaryIO, name: str, fields: dict[str, Any]
) -> episodes.EpisodesDescription:
    with storage_errors():
        table, description = episodes.read_table(file, name, fields, call_in(store, settings))
    store.episodes.add(description["id"], table, description)
    return description
