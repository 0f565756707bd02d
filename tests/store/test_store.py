import shutil
from contextlib import closing

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from cautio.compiled import deadline_in
from cautio.errors import ContradictionError, NotFoundError, StorageError
from cautio.store.cache import Cache
from cautio.store.database import connect, metadata
from cautio.store.datasets import Store
from cautio.transitions import audit
from cautio.transitions.sample import Assumptions, Rule
from tests.helpers import ROOT
from tests.transitions.files import FRAME, read


def added(store, reward):
    log = read(FRAME.assign(reward=reward).to_csv()).log
    store.add(log.digest(), log, {})
    return log.digest()


def test_the_migrations_give_the_declared_tables(tmp_path, database_url):
    engine = connect(database_url, tmp_path)
    with engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
    engine.dispose()


def test_a_second_server_shares_data_audits_and_deletions(tmp_path, database_url, monkeypatch):
    audits, loosen = [], audit.loosen
    monkeypatch.setattr(audit, "loosen", lambda *arguments: audits.append(1) or loosen(*arguments))
    with (
        closing(Store(tmp_path, database_url, 10**9)) as one,
        closing(Store(tmp_path, database_url, 10**9)) as two,
    ):
        id = added(one, 1.0)
        assert one.sample(id) is one.sample(id)
        audit.audit(one.sample(id), Assumptions(Rule(1.0), Rule(1.0)), deadline_in(9))
        first = len(audits)
        audit.audit(two.sample(id), Assumptions(Rule(2.0), Rule(1.0, 0.1)), deadline_in(9))
        assert len(audits) == first > 0
        with pytest.raises(ContradictionError):
            audit.audit(two.sample(id), Assumptions(Rule(0.1), Rule(1.0)), deadline_in(9))
        one.delete(id)
        with pytest.raises(NotFoundError):
            two.sample(id)


def test_a_damaged_file_is_never_used_and_a_partial_one_is_swept(tmp_path, database_url):
    with closing(Store(tmp_path, database_url, 10**9)) as store:
        id = added(store, 2.0)
        (path,) = store.folder.iterdir()
        content = bytearray(path.read_bytes())
        content[500] ^= 1
        path.write_bytes(content)
        with pytest.raises(StorageError, match="damaged"):
            store.sample(id)
        (store.folder / "killed.partial").write_bytes(content)
    with closing(Store(tmp_path, database_url, 10**9)) as store:
        assert list(store.folder.iterdir()) == [path]


def test_a_data_folder_of_format_1_opens_whole(tmp_path):
    shutil.copytree(ROOT / "tests/data/format_1", tmp_path, dirs_exist_ok=True)
    with closing(Store(tmp_path, None, 10**9)) as store:
        (dataset,), _ = store.page(None, 9)
        log = store.log(dataset["id"])
        assert np.array_equal(log.table, [[0, 0.5, 1], [0.5, 0.25, 2], [0.25, 0.25, 3]])
        assert ([log.actions[c] for c in log.codes], log.coordinates) == (["a", 2, "a"], ["x"])
        assert len(store.sample(dataset["id"]).rows) == dataset["rows"] == 2


def test_the_cache_drops_the_least_recently_used():
    cache, loads = Cache(10, len), []
    for key in "abacab":
        cache.get(key, lambda key=key: loads.append(key) or "12345")
    assert loads == list("abcb")
