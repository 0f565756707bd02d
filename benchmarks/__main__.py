import sys

from benchmarks import (
    audit,
    bounds,
    controllers,
    decisions,
    deployment,
    derivatives,
    designs,
    hidden_state,
    interfaces,
    learning,
    limits,
    linear,
    measured,
    real_systems,
    scaling,
    start,
    stopping,
    uploads,
    user_path,
)
from cautio.warm_up import warm_up

SUITES = {
    "bounds": bounds,
    "decisions": decisions,
    "interfaces": interfaces,
    "scaling": scaling,
    "start": start,
    "audit": audit,
    "uploads": uploads,
    "hidden-state": hidden_state,
    "learning": learning,
    "real-systems": real_systems,
    "derivatives": derivatives,
    "linear": linear,
    "controllers": controllers,
    "user-path": user_path,
    "measured": measured,
    "designs": designs,
    "deployment": deployment,
    "limits": limits,
    "stopping": stopping,
}

TIMING_COLUMNS = ["Work", "Cautio", "Peer", "Its time", "Ratio", "Target"]

names = sys.argv[1:] or list(SUITES)
if unknown := set(names) - set(SUITES):
    sys.exit(f"No benchmark is called {', '.join(unknown)}. There are {', '.join(SUITES)}.")
warm_up()
for name in names:
    columns = getattr(SUITES[name], "COLUMNS", TIMING_COLUMNS)
    print(f"\n## {name}\n\n| {' | '.join(columns)} |\n" + "|---" * len(columns) + "|")
    SUITES[name].run()
