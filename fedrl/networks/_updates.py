"""The compiled updates of a flat parameter vector."""

import math

from numba import float64, int64
from numpy import float32

from fedrl.networks._compile import MATRIX, VECTOR, helper, kernel
from fedrl.networks.base import BETA1, BETA2, CLIP_EPSILON, EPSILON, SMALLEST_MOMENT, Floats32


@helper(fastmath={"reassoc", "contract"})
def _sum_of_squares(vector: Floats32) -> float32:
    total = float32(0)
    for i in range(len(vector)):
        total += vector[i] * vector[i]
    return total


@helper()
def _flush(moment: float32) -> float32:
    return float32(0) if abs(moment) < float32(SMALLEST_MOMENT) else moment


@kernel(VECTOR, VECTOR, MATRIX, int64, float64, float64)
def adam(
    parameters: Floats32, gradient: Floats32, moments: Floats32, step: int, lr: float, max_norm: float
) -> None:
    """Adam's step number `step` (Kingma and Ba, 2015), with both bias corrections moved out of the loop."""
    clip = float32(1)
    if max_norm > 0:
        ratio = max_norm / (math.sqrt(_sum_of_squares(gradient)) + CLIP_EPSILON)
        clip = float32(1.0 if ratio > 1 else ratio)
    correction = math.sqrt(1 - BETA2 ** float(step))
    rate, epsilon = float32(lr * correction / (1 - BETA1 ** float(step))), float32(EPSILON * correction)
    firsts, seconds = moments[0], moments[1]
    for i in range(len(parameters)):
        slope = clip * gradient[i]
        first = _flush(float32(BETA1) * firsts[i] + float32(1 - BETA1) * slope)
        second = _flush(float32(BETA2) * seconds[i] + float32(1 - BETA2) * slope * slope)
        firsts[i], seconds[i] = first, second
        parameters[i] -= rate * first / (float32(math.sqrt(second)) + epsilon)


@kernel(VECTOR, VECTOR, float64)
def move_towards(parameters: Floats32, target: Floats32, tau: float) -> None:
    if len(parameters) != len(target):
        raise ValueError("A Polyak update needs two networks of the same shape.")
    if tau == 1:
        for i in range(len(parameters)):
            parameters[i] = target[i]
    else:
        for i in range(len(parameters)):
            parameters[i] += float32(tau) * (target[i] - parameters[i])
