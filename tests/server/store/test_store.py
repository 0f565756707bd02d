import shutil
import sqlite3
from contextlib import closing, contextmanager

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text
from sqlalchemy.exc import SQLAlchemyError

from cautio.assumptions.declared import Assumptions, Mode, OutputLimits
from cautio.audit import lipschitz as audit
from cautio.errors import ContradictionError, NotFoundError, StorageError
from cautio.numerics.deadlines import deadline_in
from cautio.operations.context import Context
from cautio.server.settings import Settings
from cautio.server.store.cache import Cache
from cautio.server.store.database import connect, locked, metadata
from cautio.server.store.store import Store
from tests.helpers import ROOT
from tests.logs.files import FRAME, read


@contextmanager
def opened(folder, url):
    with closing(Store.open(Settings(data_dir=folder, database_url=url))) as store:
        yield store.datasets


def added(store, reward):
    log = read(FRAME.assign(reward=reward).to_csv()).log
    store.add(log.digest(), log, {})
    return log.digest()


def audited(store, id, dynamics, reward):
    sample = store.sample(id)
    assumptions = Assumptions(dict.fromkeys(sample.actions, Mode(dynamics, reward)))
    context = Context(sample, assumptions, 1.0, deadline_in(9), Settings())
    context.problem(np.zeros(sample.dimension), sample.actions[:1])


def test_the_migrations_give_the_declared_tables(tmp_path, database_url):
    engine = connect(database_url, tmp_path)
    with engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
    engine.dispose()


def test_a_second_server_shares_data_audits_and_deletions(tmp_path, database_url, monkeypatch):
    audits, loosen = [], audit.loosen
    monkeypatch.setattr(audit, "loosen", lambda *arguments: audits.append(1) or loosen(*arguments))
    with (
        opened(tmp_path, database_url) as one,
        opened(tmp_path, database_url) as two,
    ):
        id = added(one, 1.0)
        assert one.sample(id) is one.sample(id)
        audited(one, id, OutputLimits(1.0), OutputLimits(1.0))
        first = len(audits)
        audited(two, id, OutputLimits(2.0), OutputLimits(1.0, 0.1))
        assert len(audits) == first > 0
        with pytest.raises(ContradictionError):
            audited(two, id, OutputLimits(0.1), OutputLimits(1.0))
        one.delete(id)
        with pytest.raises(NotFoundError):
            two.sample(id)


def test_a_damaged_file_is_never_used_and_a_partial_one_is_swept(tmp_path, database_url):
    with opened(tmp_path, database_url) as store:
        id = added(store, 2.0)
        (path,) = store.folder.iterdir()
        content = bytearray(path.read_bytes())
        content[500] ^= 1
        path.write_bytes(content)
        with pytest.raises(StorageError, match="damaged"):
            store.sample(id)
        (store.folder / "killed.partial").write_bytes(content)
    with opened(tmp_path, database_url) as store:
        assert list(store.folder.iterdir()) == [path]


def test_a_data_folder_of_format_1_opens_whole(tmp_path):
    shutil.copytree(ROOT / "tests/data/format_1", tmp_path, dirs_exist_ok=True)
    with opened(tmp_path, None) as store:
        (dataset,), _ = store.page(None, 9)
        log = store.read(dataset["id"])
        assert np.array_equal(log.table, [[0, 0.5, 1], [0.5, 0.25, 2], [0.25, 0.25, 3]])
        assert ([log.actions[c] for c in log.codes], log.coordinates) == (["a", 2, "a"], ["x"])
        assert len(store.sample(dataset["id"]).rows) == dataset["rows"] == 2


@pytest.mark.parametrize("terminal_rows", [0, 1])
def test_audits_of_format_1_are_kept_as_far_as_they_were_made(tmp_path, terminal_rows):
    shutil.copytree(ROOT / "tests/data/format_1", tmp_path, dirs_exist_ok=True)
    with closing(sqlite3.connect(tmp_path / "cautio.db")) as database, database:
        database.execute(
            "UPDATE datasets SET audits = ?, description = json_set(description, ?, ?)",
            ["[[[[1, 0], [2, 0.5]]], []]", "$.terminal_rows", terminal_rows],
        )
    with opened(tmp_path, None) as store:
        passes = store.sample(store.page(None, 1)[0][0]["id"]).passes
        passes.refresh()
    assert passes.holds("0:reward", (2, 0.5))
    assert not passes.holds("0:reward", (2, 0.4))
    assert not passes.holds("1:reward", (2, 0.5))
    assert passes.holds("0:dynamics", (1, 0)) == (terminal_rows == 0)


def test_the_cache_drops_the_least_recently_used():
    cache, loads = Cache(10, len), []
    for key in "abacab":
        cache.get(key, lambda key=key: loads.append(key) or "12345")
    assert loads == list("abcb")


@pytest.mark.slow
def test_a_lock_whose_holder_has_frozen_is_given_up(tmp_path, postgres):
    engine = connect(postgres.new_database(), tmp_path)
    with pytest.raises(SQLAlchemyError), locked(engine, "alice"), locked(engine, "alice") as second:
        was_taken = second.scalar(text("SELECT true"))
    assert was_taken
    engine.dispose()
