"""Sums what GPTQ needs to know about a matrix's inputs, one batch at a time."""

from typing import NamedTuple

import torch

from fpgen.torch._gptq import Statistics

_CHUNK = 2048  # tokens
_MAX_ERROR = 10  # times the median; a few wild tokens must not steer the regression

# A text's first token is the attention sink, so it counts as this share of all the text's tokens.
_FIRST_TOKEN_SHARE = 0.04

# A layer that adds to the residual stream takes on this much of the error that the stream carries.
_RESIDUAL_SHARE = 0.3


class Pair(NamedTuple):
    """The same activations in the two models."""

    original: torch.Tensor
    quantised: torch.Tensor


def _product_dtype(x: torch.Tensor) -> torch.dtype:
    """Where the CPU has bf16 dot products, they are several times as fast, and precise enough."""
    is_large = min(x.shape) >= 256
    has_bf16 = x.is_cpu and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.bfloat16 if has_bf16 and is_large else torch.float32


def _norms(x: torch.Tensor) -> torch.Tensor:
    norms: torch.Tensor = torch.linalg.vector_norm(x.float(), dim=1, keepdim=True)
    return norms


def _shrinkage(norms: torch.Tensor, limit: float = 1) -> torch.Tensor:
    """Returns the factors that cut each norm to at most `limit` times the median."""
    longest = limit * norms.where(norms > 0, torch.nan).nanmedian()
    return (longest / norms).nan_to_num(1.0).clamp(max=1)


def fingerprint(x: torch.Tensor) -> list[float]:
    """Inputs with the same fingerprint are taken to be equal."""
    sums = x.sum(0, dtype=torch.float32)
    return [len(x), float(_norms(x).sum()), *sums.tolist()]


class Sums:
    """A transformer has a few tokens with massive activations, which would be most of a plain sum.

    So no token counts for more than one of median length.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._hessian: torch.Tensor | None = None
        self._drift: torch.Tensor | None = None
        self._tokens = 0

    def add(
        self,
        x: torch.Tensor,
        errors: torch.Tensor | None = None,
        has_hessian: bool = True,
        length: int | None = None,
    ) -> None:
        """`x` is tokens x inputs, and `errors` is what the outputs lack for those tokens.

        `length` says that `x` is sequences of that length, whose first tokens count for more.
        """
        for start in range(0, len(x), _CHUNK):
            rows = x[start : start + _CHUNK].float()
            norms, dtype = _norms(rows), _product_dtype(rows)
            if not norms.isfinite().all():
                raise ValueError(
                    f"the inputs of `{self._name}` hold NaN or Inf during calibration; check the "
                    "model's other weights, or load it in a dtype with more range than float16"
                )
            factors = _shrinkage(norms)
            if length:
                factors[-start % length :: length] *= max(length * _FIRST_TOKEN_SHARE, 1) ** 0.5
            rows = (rows * factors).to(dtype)
            self._tokens += len(rows)
            if has_hessian:
                self._hessian = _plus(self._hessian, rows.T @ rows)
            if errors is not None:
                lacking = errors[start : start + _CHUNK] * factors
                lacking *= _shrinkage(_norms(lacking), _MAX_ERROR)
                self._drift = _plus(self._drift, lacking.to(dtype).T @ rows)

    def statistics(self) -> Statistics | None:
        """Returns None if the inputs say nothing: there were none, or only zeros."""
        if self._hessian is None:
            return None
        hessian, self._hessian = self._hessian.div_(self._tokens), None
        is_usable = hessian.isfinite().all() and 1e-30 < hessian.diagonal().mean() < 1e30
        return Statistics(hessian, self._tokens) if is_usable else None

    def drift(self) -> torch.Tensor | None:
        if self._drift is None or not self._drift.isfinite().all():
            return None
        return self._drift / self._tokens


def _plus(total: torch.Tensor | None, term: torch.Tensor) -> torch.Tensor:
    return term.float() if total is None else total.add_(term)


def output_errors(rows: torch.Tensor, inputs: Pair, residuals: Pair | None = None) -> torch.Tensor:
    """Returns what a layer's outputs lack in the quantised model, even with its original `rows`."""
    dtype, difference = _product_dtype(inputs.quantised), inputs.original - inputs.quantised
    errors = difference.to(dtype) @ rows.to(dtype).T
    if residuals is not None:
        # The next normalisation divides a massive token's error by its length, and so does this.
        shares = _RESIDUAL_SHARE * _shrinkage(_norms(residuals.original))
        errors += (residuals.original - residuals.quantised) * shares
    # Rows that differ this much are two different tokens, in a model that sorts them by a score.
    return errors.mul_(_norms(difference) < _norms(inputs.original))
