"""Episodes as people save them."""

import io
import json

import numpy as np
import pandas as pd
import pytest

from cautio.errors import CautioError, UnreadableFileError
from tests.helpers import stored_content, stored_episodes, stored_model
from tests.pomdp.models import TIGER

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


def steps_of(content, **options):
    episodes = stored_content(stored_episodes(content, **options))
    return episodes.starts.tolist(), episodes.rows.tolist()


@pytest.mark.parametrize("name", ["round", "Time (s)", "k", "trial"])
def test_a_step_column_counts_whatever_it_is_called(name):
    rows = [f"{step},a{step % 2},o{step % 3}" for step in [1, 2, 3, 4, 5, 6] * 3]
    assert steps_of("\n".join([f"{name},action,observation", *rows]))[0] == [0, 6, 12, 18]


def test_rows_that_run_newest_first_are_turned_round():
    rows = [f"2024-03-01 10:0{minute},a{minute % 2},o" for minute in range(5, -1, -1)]
    assert steps_of("\n".join(["when,action,observation", *rows]))[1] == [5, 4, 3, 2, 1, 0]


def test_sorted_keys_say_nothing_of_what_came_first():
    rows = [{"episode": 0, "observation": "o", "action": f"a{i}"} for i in range(3)]
    with pytest.raises(UnreadableFileError, match=r"alphabetical order.*observes_first"):
        stored_episodes(json.dumps(rows, sort_keys=True))
    assert steps_of(json.dumps(rows, sort_keys=True), observes_first=True)[0] == [0, 3]
