"""Lets a causal language model write its own calibration text."""

import math
from typing import Any

import torch

from fpgen.torch._modules import pretrained_models
from fpgen.torch._progress import Progress, as_progress
from fpgen.torch._selection import select_weights, unwrapped
from fpgen.torch._snapshot import in_eval_mode

_SAMPLED_TOKENS = 16384  # at once, which bounds the cache of keys and values
_MIN_TOKENS, _TOKENS_PER_INPUT = 8192, 4  # by default, for the widest layer
_BATCH_TOKENS = 1024


def _is_causal_language_model(model: Any) -> bool:
    if model not in pretrained_models(model)[:1] or not model.can_generate():
        return False
    is_encoder_decoder = getattr(model.config, "is_encoder_decoder", False)
    return model.main_input_name == "input_ids" and not is_encoder_decoder


def _next_tokens(logits: torch.Tensor, uniform: torch.Tensor) -> torch.Tensor:
    """Samples at temperature 1, by inverting the cumulative distribution."""
    cumulative = logits.float().softmax(-1).cumsum(-1)
    if not cumulative[:, -1].isfinite().all():
        raise ValueError("the model's logits hold NaN or Inf, so it cannot sample calibration text")
    thresholds = uniform.to(logits.device)[:, None] * cumulative[:, -1:]
    return torch.searchsorted(cumulative, thresholds)[:, 0]


def _prompts(model: Any, count: int, generator: torch.Generator) -> torch.Tensor:
    """A random token sets the topic. Text may or may not start with BOS, so half of these do.

    The result has two columns, with -1 where the model is to choose.
    """
    config = model.config.get_text_config()
    tokens = torch.randint(config.vocab_size, (count, 2), generator=generator, device="cpu")
    tokens[:, 1] = -1
    bos = getattr(config, "bos_token_id", None)
    if isinstance(bos, int) and 0 <= bos < config.vocab_size:
        tokens[1::2, 1] = tokens[1::2, 0]
        tokens[1::2, 0] = bos
    return tokens


def _sample(model: Any, sequences: int, length: int, seed: int, progress: Progress) -> torch.Tensor:
    generator = torch.Generator().manual_seed(seed)
    tokens = torch.full((sequences, max(length, 2)), -1, device=model.device)
    tokens[:, :2] = _prompts(model, sequences, generator)
    uniform = torch.rand(length, sequences, generator=generator, dtype=torch.float32, device="cpu")
    count = min(math.ceil(sequences * length / _SAMPLED_TOKENS), sequences)
    groups, draws = tokens.tensor_split(count), uniform.tensor_split(count, 1)
    for index, (group, draw) in enumerate(zip(groups, draws, strict=True)):
        cache: dict[str, Any] = {}
        for end in range(1, length):
            start = end - 1 if cache else 0
            output = model(input_ids=group[:, start:end], use_cache=True, **cache)
            cache = {} if output.get("cache") is None else {"cache": output.cache}
            chosen = _next_tokens(output.logits[:, -1], draw[end]).to(group.device)
            group[:, end] = torch.where(group[:, end] < 0, chosen, group[:, end])
            progress("sampling text", index * (length - 1) + end, count * (length - 1))
    return tokens[:, :length].cpu()


def _default_tokens(model: torch.nn.Module) -> int:
    weights = select_weights(model, (), ())
    widest = max((w.tensor.shape[-2 if w.is_transposed else -1] for w in weights), default=0)
    return max(_MIN_TOKENS, _TOKENS_PER_INPUT * int(widest))


def sample_calibration(
    model: torch.nn.Module,
    sequences: int | None = None,
    length: int = 256,
    *,
    seed: int = 0,
    progress: bool | Progress = True,
) -> list[torch.Tensor]:
    """Returns batches of tokens that a causal language model of transformers has sampled.

    With the defaults, they are what `quantize` uses if it is given no `calibration`: four tokens
    for each input of the widest layer, and at least 8192. `length` is cut to the model's context.
    The model and PyTorch's global generator stay as they were.
    """
    inner: Any = unwrapped(model)
    if not _is_causal_language_model(inner):
        raise ValueError(
            f"{type(inner).__name__} is not a causal language model of transformers, so it cannot "
            "sample its own inputs; pass some batches of them as `calibration`"
        )
    if (sequences is not None and sequences < 1) or length < 1:
        raise ValueError("`sequences` and `length` must be at least 1")
    context = getattr(inner.config.get_text_config(), "max_position_embeddings", None)
    length = min(length, context) if context and context > 0 else length
    count = sequences or math.ceil(_default_tokens(inner) / length)
    report = as_progress(progress)
    tokens = in_eval_mode(inner, lambda: _sample(inner, count, length, seed, report))
    return list(tokens.split(max(_BATCH_TOKENS // length, 1)))
