"""Reads the user's calibration batches, and takes the padding out of them."""

import inspect
import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from fpgen.torch._modules import pretrained_models
from fpgen.torch._wrappers import find_instances, map_instances

MAX_BATCHES = 4096  # each one waits in two threads
_IGNORED_LABEL = -100

Calibration = Iterable[Any] | torch.Tensor | Mapping[str, Any]


class Batch(NamedTuple):
    """The arguments of one forward pass, with no padding."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def run(self, model: Callable[..., Any]) -> Any:
        """The model gets copies, since it may write into its inputs."""
        args, kwargs = map_instances(torch.Tensor, torch.Tensor.clone, (self.args, self.kwargs))
        return model(*args, **kwargs)


def _as_batch(given: Any, forward: inspect.Signature) -> Batch:
    """Names the arguments where it can. Items that `forward` has no place for are labels."""
    if isinstance(given, Mapping):
        return Batch((), dict(given))
    items = tuple(given) if isinstance(given, list | tuple) else (given,)
    if items and isinstance(items[0], Mapping) and "input_ids" in items[0]:
        return Batch((), dict(items[0]))
    kinds = [(name, parameter.kind) for name, parameter in forward.parameters.items()]
    names = [name for name, kind in kinds if kind is inspect.Parameter.POSITIONAL_OR_KEYWORD]
    unnamed = inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.POSITIONAL_ONLY
    if any(kind in unnamed for _, kind in kinds):
        return Batch(items, {})
    return Batch((), dict(zip(names, items, strict=False)))


def _for_model(batch: Batch, model: torch.nn.Module) -> Batch:
    """Copies the tensors to the model's device and dtype. A generator may reuse its own."""
    like = next(p for p in model.parameters() if p.is_floating_point())

    def moved(tensor: torch.Tensor) -> torch.Tensor:
        dtype = like.dtype if tensor.is_floating_point() else tensor.dtype
        return tensor.detach().to(like.device, dtype, copy=True)

    arguments = map_instances(np.ndarray, torch.tensor, tuple(batch))
    return Batch(*map_instances(torch.Tensor, moved, arguments))


def _with_batch_axis(batch: Batch) -> Batch:
    """A lone sequence of tokens becomes a batch of one."""
    tokens = batch.kwargs.get("input_ids")
    if not isinstance(tokens, torch.Tensor) or tokens.ndim != 1:
        return batch
    return Batch(*map_instances(torch.Tensor, lambda tensor: tensor[None], tuple(batch)))


def _without_labels(batch: Batch, number: int) -> Batch:
    """Reads a tuple for a model of transformers, where labels would land on some other argument."""
    (main, first), *others = batch.kwargs.items()
    kept = {main: first}
    for name, item in others:
        if not isinstance(item, torch.Tensor) or name == "labels" or item.ndim == 1:
            continue
        is_mask = item.shape == first.shape[:2] and ((item == 0) | (item == 1)).all()
        if name != "attention_mask" or not is_mask:
            raise TypeError(
                f"calibration batch {number} is a tuple, and one of its items would be taken for "
                f'`{name}`; name the items in a dict, such as {{"{main}": ..., "labels": ...}}'
            )
        kept[name] = item
    return Batch((), kept)


def _takes_use_cache(forward: inspect.Signature) -> bool:
    """Some models of transformers take it among their `**kwargs`."""
    kinds = {parameter.kind for parameter in forward.parameters.values()}
    passes_it_on = "cache" in forward.parameters and inspect.Parameter.VAR_KEYWORD in kinds
    return "use_cache" in forward.parameters or passes_it_on


def _for_transformers(batch: Batch, given: Any, forward: inspect.Signature, number: int) -> Batch:
    batch = _with_batch_axis(batch)
    if batch.kwargs and isinstance(given, list | tuple) and not isinstance(given[0], Mapping):
        batch = _without_labels(batch, number)
    if _takes_use_cache(forward):
        batch.kwargs["use_cache"] = False  # it would keep every layer's keys and values
    return batch


def _is_for_decoder(name: str, is_encoder_decoder: bool) -> bool:
    return name.startswith(("decoder_", "tgt")) or (name == "labels" and is_encoder_decoder)


def _padding_masks(tensors: dict[str, torch.Tensor], is_encoder_decoder: bool) -> dict[bool, Any]:
    """Returns a mask of the real tokens for the encoder (False) and the decoder (True)."""
    masks = {}
    if is_encoder_decoder and "labels" in tensors:  # only ignored labels at the end are padding
        masks[True] = (tensors["labels"] != _IGNORED_LABEL).flip(1).cumsum(1).flip(1) > 0
    for name, tensor in tensors.items():
        if tensor.ndim == 2 and name.endswith(("attention_mask", "key_padding_mask")):
            marks_real = name.endswith("attention_mask") and not (tensor < 0).any()
            masks[_is_for_decoder(name, is_encoder_decoder)] = (tensor != 0) == marks_real
    return {side: mask for side, mask in masks.items() if not mask.all()}


def _is_sequence_first(model: torch.nn.Module) -> bool:
    return not all(getattr(module, "batch_first", True) for module in model.modules())


def _refusal(number: int, cause: str) -> ValueError:
    return ValueError(
        f"calibration batch {number} is padded, but {cause}; pass the sequences one by one, "
        "without padding"
    )


def _real_tokens(batch: Batch, model: torch.nn.Module, number: int) -> dict[str, torch.Tensor]:
    """Maps each argument that has padding to a mask of its real tokens."""
    tensors = {n: t for n, t in batch.kwargs.items() if isinstance(t, torch.Tensor) and t.ndim > 1}
    is_encoder_decoder = getattr(getattr(model, "config", None), "is_encoder_decoder", False)
    found: dict[str, torch.Tensor] = {}
    for side, mask in _padding_masks(tensors, is_encoder_decoder).items():
        names = [n for n in tensors if _is_for_decoder(n, is_encoder_decoder) == side]
        names = [n for n in names if tensors[n].shape[:2] == mask.shape]
        if any(not name.endswith("_mask") for name in names):
            found |= dict.fromkeys(names, mask)
        # A square mask is a causal one, and Whisper works on all 30 s of audio, padded or not.
        elif mask.shape[0] != mask.shape[1] and "input_features" not in tensors:
            raise _refusal(number, "no input has its mask's shape, batch x tokens")
    if any(name.endswith("key_padding_mask") for name in found) and _is_sequence_first(model):
        raise _refusal(number, "the model is not `batch_first`")
    return found


def _without_padding(batch: Batch, model: torch.nn.Module, number: int) -> list[Batch]:
    """Cuts a padded batch into batches of sequences with the same mask, and drops the padding.

    Masking a layer's inputs would not do, since layers such as experts reorder the tokens.
    """
    masks = _real_tokens(batch, model, number)
    if not masks:
        return [batch]
    patterns, pattern_of_row = torch.cat([*masks.values()], 1).unique(dim=0, return_inverse=True)
    tensors = {n: t for n, t in batch.kwargs.items() if isinstance(t, torch.Tensor) and t.ndim}
    for name, tensor in tensors.items():
        if len(tensor) != len(pattern_of_row) or (name.endswith("_mask") and tensor.ndim > 2):
            raise _refusal(number, f"`{name}` does not have one row for each sequence")
    pieces = []
    for pattern in range(len(patterns)):
        rows = (pattern_of_row == pattern).nonzero()[:, 0]
        piece = {name: tensor[rows] for name, tensor in tensors.items()}
        piece |= {name: piece[name][:, mask[rows[0]]] for name, mask in masks.items()}
        if all(piece[name].numel() for name in masks):
            pieces.append(Batch(batch.args, batch.kwargs | piece))
    return pieces


def _check_finite(batch: Batch, number: int) -> None:
    inputs = [value for name, value in batch.kwargs.items() if "mask" not in name]  # may hold -inf
    for tensor in find_instances(torch.Tensor, (batch.args, inputs)):
        if tensor.is_floating_point() and not tensor.isfinite().all():
            raise ValueError(f"calibration batch {number} holds NaN or Inf; leave it out")


def _each_batch(model: torch.nn.Module, calibration: Iterable[Any]) -> Iterable[Batch]:
    forward = inspect.signature(model.forward)
    is_pretrained = model in pretrained_models(model)[:1]
    for number, given in enumerate(calibration):
        batch = _for_model(_as_batch(given, forward), model)
        needs_tensor = is_pretrained or isinstance(given, str | list | int)
        if needs_tensor and not find_instances(torch.Tensor, tuple(batch)):
            raise TypeError(
                f"calibration batch {number} holds no tensor; a batch is a tensor, a tuple or a "
                'dict, such as `tokenizer(text, return_tensors="pt")` gives'
            )
        if is_pretrained:
            batch = _for_transformers(batch, given, forward, number)
        for piece in _without_padding(batch, model, number):
            _check_finite(piece, number)
            yield piece


def read_batches(model: torch.nn.Module, calibration: Calibration) -> list[Batch]:
    """Goes through `calibration` once. A lone tensor or dict is one batch."""
    is_one = isinstance(calibration, torch.Tensor | np.ndarray | Mapping | str)
    each = _each_batch(model, [calibration] if is_one else calibration)
    batches = list(itertools.islice(each, MAX_BATCHES + 1))
    if not batches:
        raise ValueError("`calibration` is empty; it needs at least one batch of real inputs")
    if len(batches) > MAX_BATCHES:
        raise ValueError(
            f"`calibration` has more than {MAX_BATCHES} batches or padded sequences, and all of "
            "them are held in memory; take the first few hundred with itertools.islice"
        )
    return batches
