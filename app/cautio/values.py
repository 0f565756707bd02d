"""The numbers and the actions that Cautio takes."""

from typing import Literal

LONGEST_NAME = 200
Method = Literal["cgrl", "trust-region", "lagrangian", "exact", "curvature"]


# Products of a few such numbers, squared, are still finite.
LARGEST_NUMBER = 1e50
# Beyond 2⁵³, a client in another language could not tell neighbouring whole numbers apart.
ACTION_RULE = "an action is a string of at most 256 characters or a number within ±2^53"


def is_action(value: object) -> bool:
    if type(value) is str:
        return len(value) <= 256
    return (type(value) is int or type(value) is float) and abs(value) <= 2**53
