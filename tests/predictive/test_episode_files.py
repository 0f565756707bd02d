"""Episodes as people save them."""

import io
import json

import numpy as np
import pandas as pd
import pytest

from cautio.errors import CautioError
from tests.helpers import stored_content, stored_episodes, stored_model
from tests.predictive.models import TIGER

FRAME = pd.DataFrame(
    {
        "episode": [7, 7, 7, 8, 8],
        "step": [0, 1, 2, 0, 1],
        "action": ["listen", "listen", "open", "listen", "open"],
        "observation": [1, 1, None, 0, None],
        "reward": [-1, -1, 10, -1, -100.5],
        "probability": [0.5, 0.5, 0.25, 0.5, 0.25],
    }
)
CSV = FRAME.to_csv(index=False)
EARLIER = FRAME.assign(observation=[None, 1, 1, None, 0])


def parquet(frame):
    frame.to_parquet(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        FRAME.to_csv(sep=";", decimal=","),
        FRAME.to_json(orient="records"),
        FRAME.to_json(orient="records", lines=True),
        json.dumps(FRAME.astype(object).where(FRAME.notna(), None).to_dict("list")),
        parquet(FRAME),
        parquet(FRAME.astype({"action": "category", "observation": "Int64"})),
        {name: np.array(FRAME[name].tolist()) for name in FRAME},
        FRAME.iloc[[4, 1, 3, 0, 2]].sort_values("episode").to_csv(),
        FRAME.sort_values("step").drop(columns="step").to_csv(),
        FRAME.drop(columns="episode").to_csv(),
        FRAME.drop(columns=["episode", "step"])
        .assign(done=[False, False, True, False, True])
        .to_csv(),
        EARLIER.to_csv(),
        EARLIER.assign(next_obs=FRAME.observation).to_csv(),
        FRAME.rename(
            columns={"probability": "Behavior Prob", "observation": "Obs", "episode": "Trial ID"}
        ).to_csv(),
    ],
    ids=lambda _: "",
)
def test_every_form_gives_the_same_episodes(content):
    read = stored_content(stored_episodes(content))
    assert read.names == {"action": ("listen", "open"), "observation": ("0", "1")}
    assert [own.tolist() for own in read.tracks()] == [[0, 3, 5], [2, 1, 1, 2, 0], [0, 0, 1, 0, 1]]
    assert (read.rewards.tolist(), read.chances.tolist()) == (
        FRAME.reward.tolist(),
        FRAME.probability.tolist(),
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CSV.replace("10.0,0.25", "10,0"), r"'probability', row 2 \(line 4\) is 0"),
        (CSV.replace("7,1,listen,1.0", "7,1,listen,"), r"'observation', row 1 \(line 3\) is empty"),
        (CSV.replace("7,2,", "7,1,"), "row 2 .* repeats a step"),
        ("episode,state,action,next_state\n0,a,go,b\n0,c,go,a\n", "row 1 .* not the next state"),
        (CSV.replace("7,2,", "7,3,"), "row 2 .* skips a step"),
        (CSV.replace("-100.5", "lost"), "row 4 .* not a number"),
        (CSV.replace("-1.0", "(1.0)"), "row 0 .* in brackets"),
        (CSV.replace("8,1,open", "8,1,Open"), "row 4 .* Spell them"),
        (CSV.replace("action", "move"), "is the action"),
        ("obs,action\nred,stop\ngreen,go\n", "observes_first"),
        ("action,observation\n", "no rows"),
        (b"\x89HDF", "HDF5"),
    ],
)
def test_faults_are_named_with_their_row(content, message):
    with pytest.raises(CautioError, match=message):
        stored_episodes(content)


def test_a_bare_table_of_transitions_ends_an_episode_at_each_break():
    rows = ",state,action,next_state\n0,a,u,b\n1,b,r,c\n2,a,u,b\n"
    assert stored_content(stored_episodes(rows)).starts.tolist() == [0, 2, 3]


def test_a_model_refuses_unknown_names_and_impossible_observations():
    rows = "action,observation\nlisten,hear-left\n"
    sure = stored_model(TIGER.replace("0.85", "1").replace("0.15", "0")).split("/")[1]
    assert len(stored_content(stored_episodes(rows, model=sure)).names["action"]) == 3
    for row, message in (
        ("lisen,hear-left", "Did you mean 'listen'"),
        ("listen,hear-right", "cannot be observed"),
    ):
        with pytest.raises(CautioError, match=f"Row 1: .*{message}"):
            stored_episodes(rows + row, model=sure)
