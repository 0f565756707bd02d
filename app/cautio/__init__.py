"""Certified worst-case returns from logged transitions of an unknown system.

    log = cautio.read("log.csv")
    answer = cautio.bound(log, initial_state=[0.2, 0], actions=[1, 0], **log.propose().assumptions)
    cautio.verify(answer.certificate, log).valid

Every function answers in this process. `cautio.client.Client` has the same ones for a server.
"""

from cautio.errors import (
    CautioError,
    ContradictionError,
    EpisodesEndError,
    InvalidInputError,
    LeavesRegionError,
    NoDesignError,
    NotFoundError,
    TimeLimitError,
    TooLargeError,
    UnknownActionError,
    UnreadableFileError,
)
from cautio.interface.answers import (
    Answer,
    BestSequence,
    BestSequences,
    Bound,
    Bounds,
    Comparison,
    Design,
    Diagnostics,
    Dispersion,
    Exported,
    Filtered,
    Measurements,
    Plan,
    Proposal,
    Sensitivity,
    Verdict,
)
from cautio.interface.uploads import Episodes, Log, Model
from cautio.library import HERE as _HERE

# No function may share its name with a subpackage, since importing that would replace it.
read, read_model, read_episodes = _HERE.read, _HERE.read_model, _HERE.read_episodes
diagnose, propose, verify = _HERE.diagnose, _HERE.propose, _HERE.verify
check_assumptions = _HERE.check_assumptions
bound, bounds = _HERE.bound, _HERE.bounds
design, safety_filter, export = _HERE.design, _HERE.safety_filter, _HERE.export
compare, sensitivity = _HERE.compare, _HERE.sensitivity
best_sequence, best_sequences = _HERE.best_sequence, _HERE.best_sequences
next_measurements, dispersion = _HERE.next_measurements, _HERE.dispersion

psr, predict, plan, compress = _HERE.psr, _HERE.predict, _HERE.plan, _HERE.compress
act, evaluate, simulate = _HERE.act, _HERE.evaluate, _HERE.simulate
policy_gradient, imitate, departures = _HERE.policy_gradient, _HERE.imitate, _HERE.departures
minimise, soft_homomorphism, transfer = _HERE.minimise, _HERE.soft_homomorphism, _HERE.transfer
inverse_reinforcement, reward_features = _HERE.inverse_reinforcement, _HERE.reward_features

__all__ = [
    "Answer",
    "BestSequence",
    "BestSequences",
    "Bound",
    "Bounds",
    "CautioError",
    "Comparison",
    "ContradictionError",
    "Design",
    "Diagnostics",
    "Dispersion",
    "Episodes",
    "EpisodesEndError",
    "Exported",
    "Filtered",
    "InvalidInputError",
    "LeavesRegionError",
    "Log",
    "Measurements",
    "Model",
    "NoDesignError",
    "NotFoundError",
    "Plan",
    "Proposal",
    "Sensitivity",
    "TimeLimitError",
    "TooLargeError",
    "UnknownActionError",
    "UnreadableFileError",
    "Verdict",
    "act",
    "best_sequence",
    "best_sequences",
    "bound",
    "bounds",
    "check_assumptions",
    "compare",
    "compress",
    "departures",
    "design",
    "diagnose",
    "dispersion",
    "evaluate",
    "export",
    "imitate",
    "inverse_reinforcement",
    "minimise",
    "next_measurements",
    "plan",
    "policy_gradient",
    "predict",
    "propose",
    "psr",
    "read",
    "read_episodes",
    "read_model",
    "reward_features",
    "safety_filter",
    "sensitivity",
    "simulate",
    "soft_homomorphism",
    "transfer",
    "verify",
]
