"""Gives each weight one of several formats, for the least total loss within a number of bytes.

This is a multiple-choice knapsack. `losses` and `sizes` have a row for each weight and a column for
each format. A price for a byte is found by bisection, each weight takes the format that is best at
that price, and the bytes that are left go where they save the most.
"""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

MAX_FORMATS = 6  # a GPU compiles kernels for each
_WORTH_A_FORMAT = 1.005  # without a format, the loss must grow by this factor


def _total(table: Floats | Integers, choices: Integers) -> float:
    return float(table[np.arange(len(choices)), choices].sum())


def _at_best_price(losses: Floats, sizes: Integers, budget: int) -> Integers:
    choices: Integers = sizes.argmin(1)
    losses = losses / (losses.max() or 1)
    low, high = -300.0, 1.0  # the price's logarithm; at the top, no format is worth a byte
    for _ in range(32):
        middle = (low + high) / 2
        tried = (losses + 2**middle * sizes).argmin(1)
        if _total(sizes, tried) <= budget:
            choices, high = tried, middle
        else:
            low = middle
    return choices


def _solve(losses: Floats, sizes: Integers, budget: int) -> Integers:
    choices, rows = _at_best_price(losses, sizes, budget), np.arange(len(sizes))
    while True:
        costs = sizes - sizes[rows, choices, None]
        savings = losses[rows, choices, None] - losses
        is_affordable = costs <= budget - _total(sizes, choices)
        worth = np.where(is_affordable, savings / np.maximum(costs, 1), 0)
        if not worth.max() > 0:
            return choices
        row, column = np.unravel_index(worth.argmax(), worth.shape)
        choices[row] = column


def _without_one_format(
    losses: Floats, sizes: Integers, budget: int, choices: Integers
) -> Integers | None:
    """Returns the best choices that leave out one of the formats in use, if any fit."""
    used = np.unique(choices)
    subsets = [np.delete(used, index) for index in range(len(used))]
    solutions = [
        kept[_solve(losses[:, kept], sizes[:, kept], budget)]
        for kept in subsets
        if len(kept) and sizes[:, kept].min(1).sum() <= budget
    ]
    return min(solutions, key=lambda solution: _total(losses, solution), default=None)


def allocate(losses: Floats, sizes: Integers, budget: int) -> Integers:
    """Returns a column for each row. The rows' smallest sizes must add up to at most `budget`."""
    choices = _solve(losses, sizes, budget)
    while (fewer := _without_one_format(losses, sizes, budget, choices)) is not None:
        is_worse = _total(losses, fewer) > _WORTH_A_FORMAT * _total(losses, choices)
        if is_worse and len(np.unique(choices)) <= MAX_FORMATS:
            break
        choices = fewer
    return choices
