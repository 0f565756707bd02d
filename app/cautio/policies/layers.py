"""A feed-forward network, as plain layers."""

from typing import Literal, NamedTuple

from cautio.numerics.arrays import Floats

Activation = Literal["relu", "tanh", "sigmoid", "none"]


class Layer(NamedTuple):
    weights: Floats  # outputs × inputs
    bias: Floats
    activation: Activation
