import sys

from benchmarks import audit, decisions, horizons, http, two_step, uploads
from cautio.services.warm_up import warm_up

SUITES = {
    "two-step": two_step,
    "audit": audit,
    "horizons": horizons,
    "decisions": decisions,
    "uploads": uploads,
    "http": http,
}

names = sys.argv[1:] or list(SUITES)
if unknown := set(names) - set(SUITES):
    sys.exit(f"No benchmark is called {', '.join(unknown)}. There are {', '.join(SUITES)}.")
warm_up()
for name in names:
    print(
        f"\n## {name}\n\n| Work | Cautio | Peer | Its time | Ratio | Target |\n" + "|---" * 6 + "|"
    )
    SUITES[name].run()
