"""Takes the calibration batches through a model together, and visits each weight on the way.

Every batch waits before a layer, the layer is quantised for those inputs, and the batches go on
through the quantised layer. A second copy of each batch goes through the original weights, which
shows how far the earlier layers' errors have moved this layer's outputs.

    original    x ---> W1 ---> x  ---> W2 --->
    quantised   x ---> Q1 ---> x' ---> Q2 --->     Q2 x' should be near W2 x, and not W2 x'

Experts, and weights that a pass uses more than once, cannot be waited for in that way. The batches
go through their original values, and they are visited after their last use.
"""

import threading
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch

from fpgen.torch._batches import Batch
from fpgen.torch._gptq import Statistics, rows_of_weight
from fpgen.torch._matmul_inputs import Finder, Use, count_matrices
from fpgen.torch._schedule import Step, find_steps
from fpgen.torch._selection import Weight
from fpgen.torch._snapshot import Snapshot, with_cleanup
from fpgen.torch._statistics import Pair, Sums, fingerprint, output_errors
from fpgen.torch._watched_pass import WatchedPass

# PyTorch notes in a global whether a dispatch mode is active. Two calibrations that overlapped
# would leave it set, and torch.compile would no longer compile.
_ONE_AT_A_TIME = threading.RLock()


class Layer(NamedTuple):
    weight: Weight
    statistics: list[Statistics | None]  # for each matrix; None if no input has reached it
    siblings: list[Weight]  # the weights with the same input, this one included
    drift: torch.Tensor | None = None


# It may return the quantised outputs x inputs of a single matrix, for the batches to go through.
Visitor = Callable[[Layer], torch.Tensor | None]


def _sequence_length(batch: Batch, use: Use) -> int | None:
    """Returns None unless the matmul has a row for each of the batch's `input_ids`."""
    tokens = batch.kwargs.get("input_ids")
    is_text = isinstance(tokens, torch.Tensor) and tokens.numel() == len(use.x)
    return tokens.shape[-1] if tokens is not None and is_text else None


class _Walk:
    def __init__(
        self,
        weights: list[Weight],
        steps: list[Step],
        visit: Visitor,
        batches: list[Batch],
        passes: list[WatchedPass],
        originals: list[WatchedPass],
    ) -> None:
        self._steps, self._visit, self._batches = steps, visit, batches
        self._passes, self._originals = passes, originals
        self._position = {w.name: i for i, step in enumerate(steps) for w in step.weights}
        self._unvisited = {weight.name: weight for weight in weights}
        self._sums: dict[tuple[str, int], Sums] = {}
        self._previous: tuple[list[list[float]], Statistics | None] = [], None

    def run(self) -> None:
        for position, step in enumerate(self._steps):
            waits_at = partial(self._is_ahead, position)
            uses = [each.run_until(waits_at, self._collect) for each in self._passes]
            for earlier in self._steps[:position]:
                if earlier.last == position - 1:
                    self._visit_collected(earlier.weights)
            if step.is_sequential:
                self._visit_waiting(step, uses)
        if self._unvisited:
            for each in self._passes:
                each.run_until(lambda use: False, self._collect)
            self._visit_collected(list(self._unvisited.values()))

    def _is_ahead(self, position: int, use: Use) -> bool:
        return self._position.get(use.weight.name, -1) >= position

    def _siblings(self, weight: Weight) -> list[Weight]:
        own = self._steps[self._position[weight.name]] if weight.name in self._position else None
        if own is None or weight.tensor.ndim == 3:
            return [weight]
        if len(own.weights) > 1:  # an expert's gate and up have the same parent and shape
            key = weight.name.rsplit(".", 2)[0], weight.tensor.shape
            return [w for w in own.weights if (w.name.rsplit(".", 2)[0], w.tensor.shape) == key]
        alike = (step.weights for step in self._steps if step.input_group == own.input_group)
        return [w for w, *others in alike if not others and w.tensor.ndim == 2]

    def _collect(self, use: Use) -> None:
        name = use.weight.name
        for matrix, x in use.inputs if name in self._unvisited else ():
            self._sums.setdefault((name, matrix), Sums(name)).add(x)

    def _visit_collected(self, weights: list[Weight]) -> None:
        for weight in weights:
            if self._unvisited.pop(weight.name, None):
                keys = ((weight.name, matrix) for matrix in range(count_matrices(weight)))
                statistics = [self._sums.pop(key, Sums(weight.name)).statistics() for key in keys]
                self._visit(Layer(weight, statistics, self._siblings(weight)))

    def _errors(self, step: Step, index: int, use: Use) -> torch.Tensor | None:
        """Returns what a waiting batch's outputs would lack, even with the original weights."""
        original = self._originals[index]
        twin = original.run_until(partial(self._is_ahead, self._position[use.weight.name]))
        if not twin or twin.weight is not use.weight or twin.x.shape != use.x.shape:
            return None  # the data have taken the two passes different ways
        residuals = None
        if step.has_residual:
            wanted, found = original.residual_of(original.step()), self._passes[index].postpone(use)
            residuals = None if wanted is None or found is None else Pair(wanted, found)
        return output_errors(rows_of_weight(use.weight)[0], Pair(twin.x, use.x), residuals)

    def _visit_waiting(self, step: Step, uses: list[Use | None]) -> None:
        weight = self._unvisited.pop(step.weights[0].name)
        waiting = {i: u for i, u in enumerate(uses) if u and u.weight is weight and u.is_plain}
        prints = [fingerprint(use.x) for use in waiting.values()]
        is_new = prints != self._previous[0]  # q, k and v share a Hessian and its factors
        finds_drift = self._originals and len(weight.owners) == 1  # it may be an embedding too
        sums = Sums(weight.name)
        for index, use in waiting.items():
            errors = self._errors(step, index, use) if finds_drift else None
            length = None if step.has_residual else _sequence_length(self._batches[index], use)
            sums.add(use.x, errors, is_new, length)
        if is_new:
            self._previous = prints, sums.statistics()
        rows = self._visit(Layer(weight, [self._previous[1]], self._siblings(weight), sums.drift()))
        rows = rows_of_weight(weight)[0] if rows is None else rows
        for index, use in waiting.items() if self._unvisited else ():
            self._passes[index].multiply_by(use, rows)


def calibrate(
    model: torch.nn.Module,
    weights: list[Weight],
    batches: list[Batch],
    visit: Visitor,
    finds_drift: bool = False,
) -> None:
    """Visits each weight once, about in the order of their use. The model must be in eval mode."""
    snapshot = Snapshot(model)
    with _ONE_AT_A_TIME:
        steps = find_steps(model, weights, batches[0])
    new_pass = partial(WatchedPass, finder=Finder(weights), attributes=snapshot.changes())
    has_originals = finds_drift and sum(step.is_sequential for step in steps) > 1
    forwards = list(enumerate(partial(batch.run, model) for batch in batches))
    # A batch's two passes share their noise, as in a VAE, or it would be taken for an error.
    passes = [new_pass(forward, seed=index) for index, forward in forwards]
    originals = [new_pass(forward, seed=index) for index, forward in forwards if has_originals]

    def walk() -> None:
        for each in passes + originals:
            each.start()
        _Walk(weights, steps, visit, batches, passes, originals).run()

    def close() -> None:
        for each in reversed(passes + originals):
            each.close()

    with _ONE_AT_A_TIME:
        with_cleanup(walk, close)
