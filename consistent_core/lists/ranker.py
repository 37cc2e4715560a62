"""The second stage: fixed weights on a candidate's features, plus a small network.

The network is fitted by a softmax over each user's candidates to their held-out items. It starts at
0 and decays toward it, so with little data the fixed weights decide.
"""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from consistent_core.lists.signals import features as columns
from consistent_core.lists.signals.features import Signals
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.progress import report
from consistent_core.runtime.threads import run_slices
from consistent_core.storage.state import Axes

_HIDDEN = 32
_USERS_PER_STEP = 32
_EPOCHS = 5
_STEPS = 200, 1500
_RATE = 0.02
_PENALTY = 15.0
# By feature column: the weights that the ranker starts from.
_FIXED = {
    columns.LINKS: 1.0,
    columns.LINKS + 1: 1.5,
    columns.LOW_RANK: 0.3,
    columns.POPULARITY: 0.1,
    columns.LIKED: 0.3,
}
_FIXED_WITH_TIME = {
    columns.FOLLOWING + 1: 0.5,
    columns.FOLLOWING + 5: 0.5,
    columns.RECENT_LINKS + 9: 1.0,
    columns.POPULARITY: 0.2,
}


class Examples(NamedTuple):
    """Users' candidates, and how much of what each user went on to like each candidate is."""

    features: Array  # [user, candidate, feature]
    offsets: Array  # the log of how many items a candidate stands for
    targets: Array


@dataclass(frozen=True, eq=False)
class Ranker:
    """Scores x by x . linear + max(x @ hidden, thresholds) . output."""

    linear: Annotated[Array, Axes("features", dtype=np.float32)]
    hidden: Annotated[Array, Axes("features", "units", dtype=np.float32)]
    thresholds: Annotated[Array, Axes("units", dtype=np.float32)]
    output: Annotated[Array, Axes("units", dtype=np.float32)]

    def __call__(self, features: Array) -> Array:
        # One product for each user, and no BLAS after it, so that no batch rounds differently.
        units = features @ self.hidden
        np.maximum(units, self.thresholds, out=units)
        return np.einsum("ucf,f->uc", features, self.linear) + np.einsum(
            "uch,h->uc", units, self.output
        )

    @classmethod
    def learn(cls, parts: list[Examples], width: int) -> "Ranker":
        """The ranker that fits these examples, which have `width` features."""
        fixed = np.zeros(width, np.float32)
        weights = _FIXED_WITH_TIME if width == Signals.width_for(timed=True) else _FIXED
        fixed[list(weights)] = list(weights.values())
        if not any(part.targets.any() for part in parts):
            return cls(fixed, np.zeros((width, 1), np.float32), *np.zeros((2, 1), np.float32))
        features, offsets, targets = (
            map(np.concatenate, zip(*parts, strict=True)) if len(parts) > 1 else parts[0]
        )
        sample = features[:: 1 + len(features) // 200].reshape(-1, width)
        means, gains = sample.mean(axis=0), 1 / (sample.std(axis=0) + np.float32(0.05))

        def prepare(users: slice) -> None:
            for first in range(users.start, users.stop, _USERS_PER_STEP):
                rows = slice(first, min(first + _USERS_PER_STEP, users.stop))
                offsets[rows] += features[rows] @ fixed
                flat = features[rows].reshape(-1, means_by_user.size)
                flat -= means_by_user
                flat *= gains_by_user

        means_by_user, gains_by_user = (np.tile(x, features.shape[1]) for x in (means, gains))
        run_slices(prepare, len(features), features[0].size)
        linear, hidden, thresholds, output = _fit(features, offsets, targets)
        hidden = gains[:, None] * hidden
        return cls(fixed + gains * linear, hidden, thresholds + means @ hidden, output.copy())


def _fit(features: Array, offsets: Array, targets: Array) -> list[Array]:
    """Adam on the penalised cross-entropy, with a rate that falls to 0."""
    useful, rng = np.flatnonzero(targets.any(axis=1)), np.random.default_rng(0)
    users, (places, width) = useful.size, features.shape[1:]
    parameters, slope, mean, square = np.zeros((4, (width + 2) * _HIDDEN + width), np.float32)
    linear, hidden, thresholds, output = _parts(parameters, width)
    by_linear, by_hidden, by_thresholds, by_output = _parts(slope, width)
    hidden[:] = rng.normal(0, width**-0.5, hidden.shape)
    totals = targets.sum(axis=1, keepdims=True)
    batch = min(_USERS_PER_STEP, users)
    steps = int(np.clip(_EPOCHS * users // batch, min(_STEPS[0], users), _STEPS[1]))
    share, decay = np.float32(users / batch / totals.sum()), np.float32(_PENALTY / totals.sum())

    order = np.concatenate([rng.permutation(useful) for _ in range(1 + steps * batch // users)])
    for step in range(steps):
        if step % 100 == 0:
            report("ranker", step, steps)
        rows = order[step * batch : (step + 1) * batch]
        x = features[rows].reshape(-1, width)
        units = x @ hidden
        active = (units > thresholds).astype(np.float32)
        np.maximum(units, thresholds, out=units)
        scores = (units @ output + x @ linear).reshape(batch, places) + offsets[rows]
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        odds *= totals[rows] / odds.sum(axis=1, keepdims=True)
        errors = share * (odds - targets[rows]).ravel()
        by_linear[:], by_output[:] = errors @ x, errors @ units
        by_thresholds[:] = -(errors @ active) * output
        active *= errors[:, None]
        np.multiply(x.T @ active, output, out=by_hidden)
        slope += decay * parameters
        mean += 0.1 * (slope - mean)
        square += max(0.01, 1 / (step + 1)) * (slope * slope - square)
        parameters -= _RATE * (1 - step / steps) * mean / (np.sqrt(square) + 1e-6)
    report("ranker", steps, steps)
    return [linear, hidden, thresholds, output]


def _parts(flat: Array, width: int) -> list[Array]:
    linear, hidden, thresholds, output = np.split(flat, [width, -2 * _HIDDEN, -_HIDDEN])
    return [linear, hidden.reshape(width, _HIDDEN), thresholds, output]
