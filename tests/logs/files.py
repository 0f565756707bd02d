"""One log, written in every format that people have."""

import io
import json

import h5py
import numpy as np
import pandas as pd

from cautio.data.reading.read import read_files
from cautio.tables.options import Options
from cautio.tables.source import Limits
from tests.systems import wave

LIMITS = Limits(rows=10**7, unpacked_bytes=2**32, dimensions=256, actions=256, columns=2048)
SYSTEM = wave(np.random.default_rng(0), 2)
TABLE, LABELS = SYSTEM.log(np.random.default_rng(1), 20)
ARRAYS = {
    "observations": TABLE[:, :2],
    "actions": LABELS,
    "rewards": TABLE[:, 4],
    "next_observations": TABLE[:, 2:4],
}
FRAME = pd.DataFrame(TABLE, columns=["speed", "angle", "next_speed", "next_angle", "reward"])
FRAME.insert(2, "action", LABELS)
CSV = FRAME.to_csv(index=False)


def read(content, limits=LIMITS, **options):
    content = content.encode() if isinstance(content, str) else content
    return read_files([io.BytesIO(content)], Options.of(**options), limits)


def npz(save=np.savez, **arrays):
    save(file := io.BytesIO(), **arrays)
    return file.getvalue()


def hdf5(**members):
    with h5py.File(file := io.BytesIO(), "w") as root:
        for name, member in members.items():
            root[name] = member
    return file.getvalue()


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)
