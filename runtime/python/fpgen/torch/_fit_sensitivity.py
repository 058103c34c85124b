"""Estimates how much each weight's errors change the model's outputs, from backward passes.

Take the gradient G of a random loss, whose covariance is the Fisher information. For small errors
E in a weight, the KL divergence from the original model is the mean of <G, E>^2 / 2. The errors of
different rows are independent, and alike but for their size. So a few real rows of errors, the
probes, stand for those of every row. They carry what error feedback has done: it moves the errors
into directions that the inputs rarely take.

Only gradients of weights are used, so it does not matter how a model applies them.
"""

import math
import statistics
import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import torch

from fpgen._tensors._library import PLAIN_TYPES
from fpgen.torch._batches import Batch
from fpgen.torch._fit_errors import row_norms
from fpgen.torch._gptq import rows_of_weight
from fpgen.torch._progress import Progress
from fpgen.torch._selection import Weight
from fpgen.torch._snapshot import with_seed

# One odd sequence can have thousands of times the usual gradient, where the loss is far from
# quadratic. A batch counts for at most this many times the median.
_MAX_BATCH_LOSS = 3


def _float_tensors(output: Any) -> list[torch.Tensor]:
    if isinstance(output, torch.Tensor):
        return [output] if output.requires_grad and output.is_floating_point() else []
    if isinstance(output, Mapping):
        output = list(output.values())
    members = output if isinstance(output, list | tuple) else getattr(output, "__dict__", {})
    if isinstance(members, dict):
        members = [each for each in members.values() if isinstance(each, torch.Tensor)]
    return [tensor for member in members for tensor in _float_tensors(member)]


def _signs(like: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    bits = torch.randint(2, like.shape, generator=generator, dtype=torch.int8, device="cpu")
    return (2 * bits - 1).to(like.device)


def _logits_gradient(logits: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    """Has the covariance that labels sampled from the model would give, without their long tail."""
    probabilities = logits.detach().softmax(-1, dtype=torch.float32)
    noise = probabilities.sqrt().mul_(_signs(logits, generator))
    return noise.sub_(probabilities.mul_(noise.sum(-1, keepdim=True)))


def _projection_gradient(output: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    """Makes the loss the squared error in the output, relative to its mean square."""
    rms = float(output.detach().double().nan_to_num(0, 0, 0).square().mean().sqrt())
    return _signs(output, generator) / (rms or 1)


def _backward(output: Any, leaves: list[torch.Tensor], generator: torch.Generator) -> None:
    logits = getattr(output, "logits", None)
    if isinstance(logits, torch.Tensor) and logits.ndim > 1 and logits.shape[-1] > 1:
        outputs = _float_tensors(logits)
        gradients = [_logits_gradient(each, generator).to(each.dtype) for each in outputs]
    else:
        outputs = _float_tensors(output)
        gradients = [_projection_gradient(each, generator).to(each.dtype) for each in outputs]
    if not outputs:
        raise RuntimeError("the model's output has no gradient")
    torch.autograd.backward(outputs, gradients, inputs=leaves)


class _Meter:
    """Stands in for a weight, and reduces each gradient to one number as soon as it is complete."""

    def __init__(self, weight: Weight, probes: torch.Tensor) -> None:
        self._is_transposed, self._probes = weight.is_transposed, probes
        self._norms = row_norms(rows_of_weight(weight))
        self._losses: list[float] = []

    def leaf_for(self, tensor: torch.Tensor) -> torch.Tensor:
        leaf = tensor.detach().requires_grad_()
        leaf.register_post_accumulate_grad_hook(self._take_gradient)
        return leaf

    def _take_gradient(self, leaf: torch.Tensor) -> None:
        gradient, leaf.grad = leaf.grad, None
        assert gradient is not None
        rows = (gradient.mT if self._is_transposed else gradient).to_dense()
        loss = 0.0
        for matrix, norms in zip(rows if rows.ndim == 3 else [rows], self._norms, strict=True):
            changes = (matrix.float() @ self._probes.T).double() * norms[:, None]
            loss += float(changes.square().mean(1).sum()) / 2
        self._losses.append(loss)

    def loss(self) -> float | None:
        losses = [loss for loss in self._losses if 0 < loss < math.inf]
        if not losses:
            return None
        limit = _MAX_BATCH_LOSS * statistics.median(losses)
        return sum(min(loss, limit) for loss in losses)


def _for_autograd(model: torch.nn.Module) -> dict[str, torch.Tensor]:
    """Aliases the tensors that were made in inference mode, which autograd refuses."""
    tensors = (*model.named_parameters(), *model.named_buffers())
    refused = ((name, t) for name, t in tensors if type(t) in PLAIN_TYPES and t.is_inference())
    return {
        name: t.new_empty(0).set_(t.untyped_storage(), t.storage_offset(), t.shape, t.stride())
        for name, t in refused
    }


def _run(
    model: torch.nn.Module, meters: dict[str, _Meter], batch: Batch, generator: torch.Generator
) -> None:
    """The model's own parameters get no gradient, and their hooks do not run."""
    aliases = _for_autograd(model)
    tensors = dict(model.named_parameters()) | aliases
    with torch.enable_grad():
        leaves = {name: meter.leaf_for(tensors[name]) for name, meter in meters.items()}

        def forward(*args: Any, **kwargs: Any) -> Any:
            return torch.func.functional_call(model, aliases | leaves, args, kwargs)

        _backward(batch.run(forward), list(leaves.values()), generator)


def estimate_losses(
    model: torch.nn.Module,
    weights: Sequence[Weight],
    probes: Sequence[torch.Tensor],
    batches: Sequence[Batch],
    progress: Progress,
) -> list[float | None]:
    """Returns the loss from errors like each weight's probes, or None if it has no gradient."""
    names = {id(parameter): name for name, parameter in model.named_parameters()}
    meters = {names[id(w.tensor)]: _Meter(w, p) for w, p in zip(weights, probes, strict=True)}
    generator = torch.Generator().manual_seed(0)
    for done, batch in enumerate(batches, 1):
        try:
            with_seed(done, partial(_run, model, meters, batch, generator))
        except RuntimeError as error:
            warnings.warn(
                f"every layer counts as equally sensitive, since a backward pass failed: {error}",
                stacklevel=2,
            )
            return [None] * len(weights)
        progress("measuring sensitivity", done, len(batches))
    return [meter.loss() for meter in meters.values()]
