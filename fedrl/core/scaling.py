"""Input scaling from what is observed. Declared bounds play no part, and agents pool it by adding sums.

A column is centred on its mean, or on 0 if it is mostly 0, and divided by its spread. The spread is the
standard deviation of a bell-shaped column, and the size of the jump in one that seldom moves. A column
that has never varied has scale 0, so the network does not see it. One value far from all others, such as
-999 for a missing reading, is a sentinel: the others set the scale, and its input is clipped.
"""

import math
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedrl.compiling import lean
from fedrl.core.features import Features
from fedrl.core.spaces import Layout

Sums = NDArray[np.float64]

MAX_PASSES = 8
"""Of `input_sums` and `refitted` over the same observations. Two or three are usual."""
_NEAR, _FAR = 0.25, 8.0  # in spreads from the centre: the borders of three bands
_OUTLIERS = 0.03  # a smaller share of a column's moving values does not set its scale
_SPARSE = 0.8  # a column with a larger share of zeros keeps them
_GROWN, _SHRUNK = 4.0, 8.0  # the factors by which a spread must be off to be replaced
_SENTINEL = 30.0  # in spreads of the other values
_GLITCH = 100.0  # in spreads: the limit of a column that has no sentinel
_DRIFT, _DRIFTS = 2.0, 3  # a centre that moves by this many spreads, in this many fits in a row, is a clock's
_FLICKER = 8.0  # a pixel's spread is at least the image's largest over this, or this many levels
_ROUNDING = 1e-13
_LARGEST = 1e38


def initial_features(layout: Layout) -> Features:
    """Before anything is seen: one-hot columns, and scale 0 for all others."""
    limit = np.where(layout.categorical, np.inf, _GLITCH).astype(np.float32)
    return replace(Features.unscaled(layout), scale=layout.categorical.astype(np.float32), limit=limit)


def input_sums(observations: NDArray[Any], features: Features) -> Sums:
    """(26, columns) sums over (rows, columns) raw observations, relative to `features`.

    They add up over batches and agents, and any positive multiple of them means the same. Row 0 counts the
    zeros. Then come the powers 0 to 4 of the scaled values: of all, within `_FAR`, and within `_NEAR`.
    Last come those of the values below the centre and of the others, both scaled but not centred.
    """
    sums, shift = np.zeros((observations.shape[1], 26)), features.shift.astype(float)
    _add_sums(np.ascontiguousarray(observations), shift, _units(features), features.scale != 0, sums)
    sums[:, 6:11] += sums[:, 11:16]
    sums[:, 1:6] += sums[:, 6:11]
    return np.ascontiguousarray(sums.T)


@lean
def _add_sums(observations: Any, shift: Any, scale: Any, awake: Any, sums: Any) -> None:
    """A row of `sums` for each column, where a value counts only in the narrowest band that holds it."""
    for column in range(len(sums)):
        for row in range(len(observations)):
            raw = np.float64(observations[row, column])
            value = min(max((raw - shift[column]) * scale[column], -_LARGEST), _LARGEST)
            uncentred = min(max(raw * scale[column], -_LARGEST), _LARGEST)
            distance = abs(value) * awake[column]
            band, side = 1 + 5 * (distance <= _FAR) + 5 * (distance <= _NEAR), 16 + 5 * (value >= 0)
            sums[column, 0] += raw == 0
            of_value = of_uncentred = 1.0
            for power in range(5):
                sums[column, np.uint64(band + power)] += of_value
                sums[column, np.uint64(side + power)] += of_uncentred
                of_value, of_uncentred = of_value * value, of_uncentred * uncentred


def refitted(layout: Layout, features: Features, sums: Sums) -> Features | None:
    """Better features, or None while these are good enough. Columns that are good enough keep their scaling.

    Sums taken under the old features are of no use after a change: start them again. A first fit takes
    several passes, over the same observations or fresh ones: repeat until None, at most `MAX_PASSES` times.
    Give it to an untrained model with `set_features`, and any later one with `rescale`.
    """
    if not sums[1].any():
        return None
    unit, asleep = 1 / _units(features), features.scale == 0
    rounding = _ROUNDING * np.abs(features.shift) / unit
    every, within, near = (_Band(band, rounding) for band in sums[1:16].reshape(3, 5, -1))
    trimmed = every.count - within.count < _OUTLIERS * within.moving
    zoomed = every.count - near.count < _OUTLIERS / 2 * near.moving
    far, had_sentinel = _Band(sums[1:6] - sums[6:11], rounding), features.limits == _FAR
    found, others = _beside_sentinel(sums, every, features.shift / unit)
    kept = (within.fit[1] > 0) & np.where(
        had_sentinel, far.deviation <= np.abs(far.fit[0]) / 10, far.is_sentinel_of(within)
    )
    for image in _images(layout):
        found[image] = kept[image] = False
    mean, spread = np.select([found, zoomed, trimmed | kept], [others, near.fit, within.fit], every.fit)
    spread = np.where(spread > 0, np.maximum(spread, _floors(layout, spread * unit) / unit), 0)

    centre = features.shift + mean * unit
    centre[(sums[0] > _SPARSE * every.count) | (np.abs(centre) < 0.01 * spread * unit)] = 0
    single = centre.clip(-_LARGEST, _LARGEST).astype(np.float32)  # the encoder is faster where this will do
    centre = np.where(
        np.abs(single - centre) <= 1e-4 * spread * unit + _ROUNDING / 2 * np.abs(centre), single, centre
    )
    offset = np.abs(centre - features.shift) / unit
    # Far from the old centre, rounding spoils the higher powers: move now, and measure in the next pass.
    measured = (spread > 0) & (found | (np.abs(mean) < 300 * spread))
    outlying = zoomed & (every.fit[1] > 2 * spread)
    off = (np.hypot(spread, offset) > _GROWN) | (measured & (spread < 1 / _SHRUNK)) | outlying
    sentinel = kept | (found & (every.fit[1] > 0))
    off |= sentinel != had_sentinel
    changed = np.where(asleep, measured | (offset > rounding), off & (spread > 0)) & ~layout.categorical
    planes = asleep & _planes(layout, features, sums)
    if not (changed | planes).any():
        return None
    scale = np.where(asleep & ~measured, 0, 1 / (spread * unit).clip(1 / _LARGEST, _LARGEST))
    return replace(
        features,
        shift=np.select([planes, changed], [0, centre], features.shift),
        scale=np.select([planes, changed], [1, scale], features.scale).astype(np.float32),
        limit=np.where(changed, np.where(sentinel, _FAR, _GLITCH), features.limits).astype(np.float32),
    )


def fitted(layout: Layout, features: Features, observations: NDArray[Any]) -> Features:
    """All the passes over observations that are at hand. `features` itself, if they are good enough."""
    for _ in range(MAX_PASSES):
        better = refitted(layout, features, input_sums(observations, features))
        if better is None:
            break
        features = better
    return features


def only_woken(old: Features, new: Features) -> Features | None:
    """The part of a change that suits a network which cannot be rescaled, or None if there is none.

    A column that has begun to vary gets its scale and keeps its centre, so the outputs stay the same wherever
    it has its old value.
    """
    woken = (old.scale == 0) & ((new.scale != 0) | (new.shift != old.shift))
    if not woken.any():
        return None
    spread = np.hypot((new.scale != 0) / _units(new), new.shift - old.shift)
    return replace(old, scale=np.divide(1, spread, out=old.scale.copy(), where=woken))


def without_clocks(old: Features, new: Features, drifts: Sums | None) -> tuple[Features, Sums]:
    """`new` with scale 0 for each column that keeps leaving its range in one direction, as a timestamp does.

    A learner with no replay never sees such values twice. The network goes on as if the column had stayed
    where it began, until it comes to rest. `drifts` holds each column's signed count of moves in a row, and
    its centre before them. The new ones are returned.
    """
    before, origin = np.zeros((2, len(old.shift))) if drifts is None else drifts
    move = new.shift - old.shift
    left = np.sign(move) * ((np.abs(move) * new.scale > _DRIFT) | (new.scale == 0))
    untouched, going_on = (move == 0) & (new.scale == old.scale), left * before > 0
    count = np.select([untouched, going_on], [before, before + left], left)
    origin, clock = np.where(untouched | going_on, origin, old.shift), np.abs(count) >= _DRIFTS
    shift = np.where(clock & (old.scale != 0), origin, new.shift)
    return replace(new, shift=shift, scale=new.scale * ~clock), np.stack([count, origin])


class _Band:
    """What the sums of the powers 0 to 4 say about each column."""

    def __init__(self, sums: Sums, rounding: NDArray[np.float64]) -> None:
        self.count = sums[0]
        mean, second, third, fourth = sums[1:] / np.where(self.count > 0, self.count, 1)
        variance = second - mean**2
        varied = variance > _ROUNDING * 1e3 * second + rounding**2
        variance = np.where(varied, variance, 1)
        fourth = fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4
        kurtosis = np.where(second < 1e6 * variance, fourth / variance / variance, 3).clip(3, None)
        self.fit = np.stack([mean, varied * np.sqrt(variance * (kurtosis - 2))])
        """The mean, and the spread. That is 0 for a constant."""
        self.deviation = varied * np.sqrt(variance)
        self.moving = varied * self.count * 3 / kurtosis
        """About how many values make up the variance: all in a bell-shaped column, few in a sparse one."""

    def is_sentinel_of(self, others: "_Band") -> NDArray[np.bool_]:
        far = np.abs(self.fit[0] - others.fit[0]) > _SENTINEL * others.fit[1]
        outnumbers = self.count > _SPARSE * (self.count + others.count)
        return np.asarray((self.count > 0) & (self.fit[1] == 0) & far & ~outnumbers)


def _beside_sentinel(sums: Sums, every: _Band, centre: Sums) -> tuple[NDArray[np.bool_], Sums]:
    """The columns whose scale a sentinel has set, on one side of the centre, and the fit of the other side.

    Once the sentinel has gone, the others are so far from the centre that they look constant.
    """
    below, above = (_Band(band, np.zeros(1)) for band in sums[16:].reshape(2, 5, -1))
    low, high = (
        (others.fit[1] > 0) & (side.is_sentinel_of(others) | ((side.count == 0) & (every.fit[1] == 0)))
        for side, others in ((below, above), (above, below))
    )
    mean, spread = np.where(low, above.fit, below.fit)
    return low | high, np.stack([mean - centre, spread])


def _planes(layout: Layout, features: Features, sums: Sums) -> NDArray[np.bool_]:
    """The columns of images that hold only 0 and 1. They need no scaling, and their cells stay alike."""
    zeros, _, mean, second = sums[:4] / sums[1]
    shift, unit = features.shift, 1 / _units(features)
    mean, second = shift + mean * unit, shift**2 + 2 * shift * mean * unit + second * unit**2
    binary = np.abs(np.stack([mean, second]) - (1 - zeros)).max(axis=0) < 1e-9
    planes = np.zeros(layout.size, np.bool_)
    for image in _images(layout):
        planes[image] = binary[image].all() and (zeros[image] < 1).any()
    return planes


def _floors(layout: Layout, spreads: NDArray[np.float64]) -> NDArray[np.float64]:
    """An image's pixels have one unit, so those that only flicker are not made as loud as those that move."""
    floors = np.zeros(layout.size)
    for image in _images(layout) if layout.dtype == "uint8" else []:
        floors[image] = min(spreads[image].max(initial=0) / _FLICKER, _FLICKER)
    return floors


def _images(layout: Layout) -> list[slice]:
    """The columns of each array of two or more dimensions."""
    ends = pairwise(accumulate(map(math.prod, layout.shapes), initial=0))
    return [slice(*own) for own, shape in zip(ends, layout.shapes, strict=True) if len(shape) > 1]


def _units(features: Features) -> NDArray[np.float64]:
    return np.where(features.scale == 0, 1.0, features.scale.astype(float))
