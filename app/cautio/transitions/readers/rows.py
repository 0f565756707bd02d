"""Read the planned columns of every batch into a log."""

import numpy as np

from cautio.transitions.log import Log
from cautio.transitions.readers.actions import Actions
from cautio.transitions.readers.episodes import Episodes
from cautio.transitions.readers.plan import Roles
from cautio.transitions.readers.source import Limits, Source, unreadable
from cautio.transitions.readers.table import Table


def read_rows(source: Source, roles: Roles, limits: Limits) -> Log:
    """Each "unplaced" column is moved to the role that it turns out to have."""
    (action,) = roles["action"]
    actions = Actions(source, action, limits.actions)
    episodes, table = Episodes(source, roles), Table(source, roles, limits)
    wanted = {name: None for role, names in roles.items() if role != "ignore" for name in names}
    count, codes = 0, []
    for batch in source.batches(list(wanted)):
        batch.first_row, count = count, count + len(batch)
        limits.require("rows", count)
        table.add(batch, episodes.add(batch))
        codes.append(batch.read(action, actions.encode))
    if count == 0:
        raise unreadable("The file has no rows.")
    flags = episodes.finish(table.without_successor)
    labels, renumbered = actions.finish(np.concatenate(codes))
    return Log(table.finish(count), renumbered, flags, labels, table.coordinates(), table.bits())
