"""Limits on a certificate's size, which are checked before any work is done on it."""

from typing import NamedTuple

from cautio.checker.reading import Json, RejectedError

# The service stops branching at a fifth of this.
_MOST_WEIGHTS = 500_000
# Room for proofs that are less sparing than the service's own.
_SPARE = 1000
MOST_COVERING = 1024
# In one output's polynomial, with and without its remainder.
MOST_TERMS, MOST_UNKNOWNS = 4096, 256
MOST_SCHEDULED, MOST_MEMORY, MOST_RULES, MOST_CONSTRAINTS, MOST_LAYERS, MOST_UNITS = (
    256,
    32,
    64,
    64,
    64,
    1024,
)
# In all the tubes of one proof.
MOST_TUBE_STEPS = 500_000


class Limits(NamedTuple):
    """Those that a server can raise. The others follow from them."""

    steps: int = 1000
    dimensions: int = 256
    tube_steps: int = 2000  # of a zonotope proof, whose cost is linear


class OversizeError(RejectedError):
    def __init__(self, reason: str, limit: int) -> None:
        super().__init__(reason)
        self.limit = limit


def require_at_most(place: Json, count: int, limit: int, what: str) -> int:
    if count > limit:
        raise OversizeError(
            f"{place.place} has {count} {what}, and the checker takes {limit}.", limit
        )
    return count


def _length(listed: Json | None, limit: int, what: str = "entries") -> int:
    return require_at_most(listed, listed.length(), limit, what) if listed else 0


def require_small_tube(certificate: Json, limits: Limits) -> None:
    question, proof = certificate["question"], certificate["proof"]
    most = max(limits.steps, limits.tube_steps)
    _length(question.get("actions"), most, "steps")
    if "horizon" in question and type(horizon := question["horizon"].value) is int:
        require_at_most(question, horizon, most, "steps")
    steps = require_at_most(
        proof,
        sum(_length(own["steps"], 2 * most) + 1 for own in proof["tubes"]),
        MOST_TUBE_STEPS,
        "steps",
    )
    _length(proof["splits"], 2 * steps)
    start = (
        question["initial_set"]["low"] if "initial_set" in question else question["initial_state"]
    )
    d = _length(start, 2 * limits.dimensions, "coordinates")
    if "action_space" in question:
        _length(question["action_space"]["low"], limits.dimensions, "inputs")
    _length(question["assumptions"], most + _SPARE)
    _length(proof["lemmas"], 4 * steps * (d + 4) + _SPARE, "lemmas")
    citations = 0
    for lemma in proof["lemmas"]:
        size = _length(lemma["fit"], MOST_UNKNOWNS, "coefficients")
        citations += size * _length(lemma["bases"], 2 * size, "bases")
        require_at_most(
            lemma, sum(b["terms"].length() for b in lemma["bases"]), 2 * size, "rows of weights"
        )
    _length(certificate["transitions"], citations + _SPARE, "rows")
    for step in (step for tube in proof["tubes"] for step in tube["steps"]):
        _length(step.get("rules"), MOST_RULES)
        for entry in (step, *(step.get("rules") or ())):
            _length(entry.get("lemmas"), _SPARE)


def require_small(certificate: Json, limits: Limits) -> None:
    question, proof = certificate["question"], certificate["proof"]
    steps = _length(question["actions"], limits.steps, "steps")
    d = _length(question["initial_state"], limits.dimensions, "coordinates")
    _length(question["assumptions"], steps + _SPARE)
    # Each step's enclosure and reward may have a chain of balls to itself.
    citations = _length(proof.get("balls"), steps * steps + _SPARE) + steps

    weights = 0
    _length(proof.get("nodes"), _MOST_WEIGHTS)
    for node in proof.get("nodes") or ():
        for kind in ("rewards", "dynamics", "repeats", "anchors"):
            weights += _length(node.get(kind), _MOST_WEIGHTS)
        require_at_most(proof, weights, _MOST_WEIGHTS, "weights or more")

    # For the value and each axis: two blends for each output and a few more, of d + 2 rows each.
    most_blended = (d + 1) * (2 * d + 4) * (d + 2) + _SPARE
    _length(proof.get("steps"), limits.steps, "steps")
    for step in proof.get("steps") or ():
        for model in filter(None, map(step.get, ("model_reward", "next_model"))):
            _length(model["blends"], most_blended)
            blended = sum(blend["transitions"].length() for blend in model["blends"])
            citations += require_at_most(model, blended, most_blended, "rows in its blends")
    # Every pair of rows is tested, so rows that the proof has no use for are costly.
    _length(certificate["transitions"], citations + weights + _SPARE, "rows")
