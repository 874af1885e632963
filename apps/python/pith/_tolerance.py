"""How far a result is from the expected one, and how far it may be. The native command has the same rules."""

import contextlib
from typing import NamedTuple

import numpy as np

from pith._arrays import Array
from pith._library import Error
from pith._session import InferenceSession


class Errors(NamedTuple):
    """Sizes below 0.01 count as 0.01."""

    worst: float  # The largest difference, as a share of the largest expected value.
    mean: float  # The mean difference, as a share of the mean expected size, or of a fifth of the largest.
    bias: float  # How far the mean value or the mean size has moved, as a share of the mean expected size.

    def within(self, bounds: "Errors") -> bool:
        return all(error <= bound for error, bound in zip(self, bounds, strict=True))


_INT8 = Errors(8e-2, 5e-2, 5e-2)
_TRIALS, _STRIDE, _MARGIN = 8, 997, 1.5  # As in apps/cli/noise.cc, which has the reasons.


def errors_of(actual: Array, expected: Array) -> Errors:
    """Infinite for any difference that no tolerance excuses."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return Errors(np.inf, np.inf, np.inf)
    finite = np.isfinite(expected) & (expected.dtype.kind not in "iub")
    if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True) or not np.isfinite(actual[finite]).all():
        return Errors(np.inf, np.inf, np.inf)
    got, wanted = actual[finite].astype(float), expected[finite].astype(float)
    if not wanted.size:
        return Errors(0.0, 0.0, 0.0)
    largest, size = np.abs(wanted).max(initial=0.01), max(np.abs(wanted).mean(), 0.01)
    distances = np.abs(got - wanted)
    drift = max(abs((got - wanted).mean()), abs((np.abs(got) - np.abs(wanted)).mean()))
    return Errors(
        float(distances.max() / largest), float(distances.mean() / max(size, largest / 5)), float(drift / size)
    )


def _nudged(array: Array, trial: int) -> Array:
    """With a few elements moved one 8-bit step toward the middle."""
    if array.dtype.name not in ("float32", "uint8", "int8") or not array.size or array.min() == array.max():
        return array
    least, most = float(array.min()), float(array.max())
    step = (most - least) / 255 if array.dtype.kind == "f" else 1
    result = array.copy()
    chosen = result.reshape(-1)[trial * min(array.size, _STRIDE) // _TRIALS :: _STRIDE]
    chosen[:] = chosen + np.where(chosen > (least + most) / 2, -step, step)
    return result


def _rounding_noise(session: InferenceSession, feed: dict[str, Array], results: list[Array]) -> list[Errors]:
    """For each output, the most that it moves."""
    noises = [Errors(0.0, 0.0, 0.0)] * len(results)
    for trial in range(_TRIALS):
        session.seed(0)
        with contextlib.suppress(Error):
            moved = session.run(None, {name: _nudged(array, trial) for name, array in feed.items()})
            for i, errors in enumerate(map(errors_of, moved, results)):
                if np.isfinite(errors.worst):
                    noises[i] = Errors(*map(max, noises[i], errors))
    return noises


def _widened(noise: Errors, errors: Errors) -> Errors:
    share = errors.mean / noise.mean if errors.mean < noise.mean else 1  # Less noise has less bias too.
    return Errors(*map(max, _INT8, (_MARGIN * noise.worst, _MARGIN * noise.mean, _MARGIN * noise.bias * share)))


def judge(
    session: InferenceSession, feed: dict[str, Array], expected: list[Array], tolerance: float
) -> list[tuple[Errors, Errors]]:
    """Runs a new session, and gives each output's errors and their bounds. `tolerance` is the packer's.

    An untrained int8 network magnifies each rounding that goes the other way, past any fixed bound. So where one fails,
    its bounds are widened to what a few such roundings do to Pith's own result.
    """
    results = session.run(None, feed)
    errors = list(map(errors_of, results, expected))
    if tolerance < _INT8.worst:
        return [(error, Errors(tolerance, np.inf, np.inf)) for error in errors]
    if all(error.within(_INT8) for error in errors):
        return [(error, _INT8) for error in errors]
    noises = _rounding_noise(session, feed, results)
    return [(error, _widened(noise, error)) for error, noise in zip(errors, noises, strict=True)]
