"""The torch module that a stored run names. It must keep its parameters' names and shapes."""

from torch import nn


class Line(nn.Linear):
    def __init__(self, input_shape, outputs):
        super().__init__(input_shape[0], outputs)
