"""Perplexity, and KL divergence from an original model, on windows of tokens."""

import copy
import math
from collections.abc import Callable
from typing import Any, NamedTuple
from unittest.mock import patch

import torch

# Tokens whose probabilities are in memory at once.
CHUNK = 64


class Quality(NamedTuple):
    perplexity: float
    kl_divergence: float  # in nats for each token
    same_top_token: float  # the share of tokens at which both models rank the same one first


def sharing_copy(model: Any) -> Any:
    """A copy whose layers can be packed, and whose parameters take no more memory."""
    twins = {id(p): torch.nn.Parameter(p.data, False) for p in model.parameters()}
    return copy.deepcopy(model, twins)


def _logits(model: Any, window: torch.Tensor) -> torch.Tensor:
    logits: torch.Tensor = model(input_ids=window, use_cache=False).logits[0, :-1]
    return logits


class Reference:
    """The original model on some windows.

    Its logits would take gigabytes. So this keeps each window's last hidden states, and runs only
    the model's head again.
    """

    def __init__(self, model: Any, windows: list[torch.Tensor]) -> None:
        self.model, self.windows = model, windows
        self.tokens = sum(window.numel() - 1 for window in windows)
        self._hidden: dict[int, Any] = {}

    def _logits(self, index: int) -> torch.Tensor:
        body = self.model.base_model
        forward = body.forward

        def remembered(*arguments: Any, **keywords: Any) -> Any:
            if index not in self._hidden:
                self._hidden[index] = forward(*arguments, **keywords)
            return self._hidden[index]

        with patch.object(body, "forward", forward if body is self.model else remembered):
            return _logits(self.model, self.windows[index])

    @torch.no_grad()
    def compare(self, model: Any, report: Callable[[int, int], None]) -> Quality:
        """`report` is told how many of the windows are done."""
        sums = torch.zeros(3, dtype=torch.float64)
        for index, window in enumerate(self.windows):
            report(index, len(self.windows))
            original = self._logits(index)
            logits = original if model is self.model else _logits(model, window)
            if logits.shape != original.shape:
                raise ValueError(
                    f"{model.name_or_path} has a vocabulary of {logits.shape[-1]}, but the "
                    f"original has one of {original.shape[-1]}"
                )
            parts = (each.split(CHUNK) for each in (original, logits, window[0, 1:]))
            for chunk in zip(*parts, strict=True):
                sums += _sums(*chunk).cpu()
        loss, divergence, agreement = sums / self.tokens
        return Quality(float(loss.exp()), float(divergence), float(agreement))


def _sums(original: torch.Tensor, logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    p, q = original.float().log_softmax(-1), logits.float().log_softmax(-1)
    loss = -q.gather(-1, targets[:, None])
    divergence = (p.exp() * (p - q)).masked_fill_(p == -math.inf, 0).sum(-1)
    agreement = original.argmax(-1) == logits.argmax(-1)
    return torch.stack([each.double().sum() for each in (loss, divergence, agreement)])
