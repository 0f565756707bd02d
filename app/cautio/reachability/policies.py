"""What chooses the action at each step."""

from collections.abc import Sequence
from typing import Protocol

from cautio.assumptions.declared import Action
from cautio.reachability.plant import Label
from cautio.reachability.zonotope import Zonotope

# A label, or a value for each input.
Choice = Action | Sequence[float]


class Policy(Protocol):
    def enclose(self, state: Zonotope, step: int) -> tuple[Label, Zonotope]:
        """The mode, and the set with the inputs in it."""


class Fixed:
    """One action, whatever the state. A sequence is one of these for each step."""

    def __init__(self, choice: Choice, inputs: slice) -> None:
        self._choice, self._inputs = choice, inputs

    def enclose(self, state: Zonotope, step: int) -> tuple[Label, Zonotope]:
        if isinstance(self._choice, Action):
            return self._choice, state
        forms, box = state.forms.copy(), state.box.copy()
        forms[self._inputs, 0] = box[:, self._inputs] = self._choice
        return None, Zonotope(forms, box)
