"""Runs one batch through a model, to learn in which order its weights can be quantised."""

from dataclasses import dataclass
from functools import partial

import torch

from fpgen.torch._batches import Batch
from fpgen.torch._matmul_inputs import Finder, Use
from fpgen.torch._selection import Weight
from fpgen.torch._snapshot import with_cleanup
from fpgen.torch._watched_pass import WatchedPass


@dataclass
class Step:
    """One weight, or all the experts of one layer."""

    weights: list[Weight]
    # One plain matmul uses the weight, so the passes can wait there until it is quantised.
    is_sequential: bool
    last: int  # the weights are not used again once the step after this one has begun
    input_group: int  # steps that multiply the same input share this number
    has_residual: bool  # the next operator adds another tensor to the outputs


def _group_of(weight: Weight) -> tuple[str, bool]:
    """Returns a name that the experts of a layer share, and whether the weight is one of them."""
    before, word, _ = f".{weight.name}".partition(".experts.")
    return (before, True) if word else (weight.name, weight.tensor.ndim == 3)


class _Scout:
    def __init__(self, weights: list[Weight]) -> None:
        self._members: dict[tuple[str, bool], list[Weight]] = {}
        for weight in weights:
            self._members.setdefault(_group_of(weight), []).append(weight)
        self.steps: dict[tuple[str, bool], Step] = {}
        self._previous: tuple[torch.Tensor, int] | None = None  # an input, and its group

    def note(self, use: Use, has_residual: bool) -> None:
        key = _, is_expert = _group_of(use.weight)
        if key in self.steps:
            self.steps[key].is_sequential = False
        else:
            group = self._input_group(use.x)
            is_sequential = use.is_plain and not is_expert
            self.steps[key] = Step(self._members[key], is_sequential, 0, group, has_residual)
        self.steps[key].last = len(self.steps) - 1

    def _input_group(self, x: torch.Tensor) -> int:
        before, group = self._previous or (None, 0)
        if before is None or before.device != x.device or not before.equal(x):
            group = len(self.steps)
        self._previous = x, group
        return group


def find_steps(model: torch.nn.Module, weights: list[Weight], batch: Batch) -> list[Step]:
    """The steps leave out the weights that this batch does not reach."""
    scout = _Scout(weights)
    forward = WatchedPass(partial(batch.run, model), Finder(weights))

    def run() -> None:
        forward.start()
        while use := forward.run_until(lambda use: True):
            result = forward.step()
            scout.note(use, forward.pending is not None and forward.residual_of(result) is not None)

    with_cleanup(run, forward.close)
    return list(scout.steps.values())
