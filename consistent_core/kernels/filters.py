"""Training two one-layer networks whose outputs are added.

A row of `theta` is one hidden unit of each: the first network's taps, up to column `split`, the
second's taps, and the two output weights. A unit gives weight * max(x, leak * x), for x = taps . f.
Example e has the features f = features[e]. Its loss is (output - targets[e])^2 / 2; or, if
there are `rivals`, -ln sigmoid(output - the output for rivals[e]).
"""

import numpy as np

from consistent_core.kernels.jit import kernel
from consistent_core.runtime.arrays import Array

Examples = tuple[Array, Array, Array]  # features, targets, rivals

_DECAY, _SQUARE_DECAY, _EPSILON = 0.9, 0.999, 1e-8  # Adam's usual constants


@kernel
def _output(features: Array, e: int, theta: Array, split: int, leak: float, slopes: Array) -> float:
    """The output for example e. Its derivatives by `theta` go to `slopes`."""
    width, output = features.shape[1], 0.0
    for unit in range(len(theta)):
        for branch in range(2):
            taps, x = range(split if branch else 0, width if branch else split), 0.0
            for k in taps:
                x += theta[unit, k] * features[e, k]
            gate, weight = 1.0 if x > 0 else leak, theta[unit, width + branch]
            for k in taps:
                slopes[unit, k] = weight * gate * features[e, k]
            slopes[unit, width + branch] = gate * x
            output += weight * gate * x
    return output


@kernel
def descend(
    examples: Examples,
    order: Array,
    batch_size: int,
    theta: Array,
    split: int,
    leak: float,
    penalties: Array,
    rates: Array,
    moments: Array,
    steps: int,
) -> int:
    """Take a step for each batch of `order`, on its mean loss plus sum(penalties * theta^2) / 2.

    Each column has its own penalty and rate. The steps are Adam's if it has its two `moments`, and
    else plain. Returns the count of `steps`, with these.
    """
    features, targets, rivals = examples
    gradient, slopes = np.zeros(theta.shape), np.zeros(theta.shape)
    rival_slopes = np.zeros(theta.shape)
    faded, squares_faded = _DECAY**steps, _SQUARE_DECAY**steps
    for first in range(0, order.size, batch_size):
        last = min(first + batch_size, order.size)
        for at in range(first, last):
            e = order[at]
            output = _output(features, e, theta, split, leak, slopes)
            if rivals.size:
                lead = output - _output(rivals, e, theta, split, leak, rival_slopes)
                error = -1 / (1 + np.exp(lead))
            else:
                error = output - targets[e]
            for unit in range(len(theta)):
                for k in range(theta.shape[1]):
                    gradient[unit, k] += error * (slopes[unit, k] - rival_slopes[unit, k])
        steps += 1
        faded, squares_faded = max(faded * _DECAY, 1e-99), max(squares_faded * _SQUARE_DECAY, 1e-99)
        for unit in range(len(theta)):
            for k in range(theta.shape[1]):
                step = gradient[unit, k] / (last - first) + penalties[k] * theta[unit, k]
                if moments.size:
                    moments[0, unit, k] += (1 - _DECAY) * (step - moments[0, unit, k])
                    moments[1, unit, k] += (1 - _SQUARE_DECAY) * (step**2 - moments[1, unit, k])
                    size = np.sqrt(moments[1, unit, k] / (1 - squares_faded)) + _EPSILON
                    step = moments[0, unit, k] / ((1 - faded) * size)
                theta[unit, k] -= rates[k] * step
                gradient[unit, k] = 0
    return steps
