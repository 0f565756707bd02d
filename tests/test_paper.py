import numpy as np
import pytest

from cautio.client import Client
from experiments.paper import draw_all, findings, measure


def test_the_papers_experiment_runs_and_its_theorems_hold(server, tmp_path):
    with Client(str(server.base_url)) as cautio:
        grids, drawn = measure(cautio, [1, 2, 6], 20)
    found = findings(grids, drawn)
    assert found["out of order by more than 1e-6"] == found["bounds above the true return"] == 0
    # The smallest grid's one state is on the start's diagonal, so staying is bounded exactly.
    assert grids[0, :, 0] == pytest.approx(4 * 0.5772, abs=1e-5)
    assert (np.diff(drawn[..., 0].mean(axis=1), axis=0) > 0).all()
    draw_all(tmp_path, grids, drawn, [1, 2, 6])
    assert [path.read_text().count("Lagrangian") for path in tmp_path.glob("*.svg")] == [1] * 4
