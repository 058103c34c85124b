"""Sums what GPTQ needs to know about a matrix's inputs, one batch at a time."""

import torch

from fpgen.torch._gptq import Statistics

_CHUNK = 2048  # tokens
_MAX_NORM = 1
_MAX_RESIDUAL = 1

# A language model's first token is the attention sink, which every other token attends to.
_FIRST_TOKEN_SHARE = 0.04

_MAX_ERROR = 10  # times the median; a few wild tokens must not steer the regression


def _product_dtype(x: torch.Tensor) -> torch.dtype:
    """Where the CPU has bf16 dot products, they are several times as fast, and precise enough."""
    is_large = min(x.shape) >= 256
    has_bf16 = x.is_cpu and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.bfloat16 if has_bf16 and is_large else torch.float32


def _norms(x: torch.Tensor) -> torch.Tensor:
    norms: torch.Tensor = torch.linalg.vector_norm(x.float(), dim=1, keepdim=True)
    return norms


def _shrinkage(norms: torch.Tensor, limit: float) -> torch.Tensor:
    """Returns the factors that cut each norm to at most `limit` times the median."""
    longest = limit * norms.where(norms > 0, torch.nan).nanmedian()
    return (longest / norms).nan_to_num(1.0).clamp(max=1)


def fingerprint(x: torch.Tensor) -> list[float]:
    """Inputs with the same fingerprint are taken to be equal."""
    sums = x.sum(0, dtype=torch.float32)
    return [len(x), *sums.tolist()]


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
            factors = _shrinkage(norms, _MAX_NORM)
            if length:
                factors[-start % length :: length] *= (length * _FIRST_TOKEN_SHARE) ** 0.5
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


def residual_errors(original: torch.Tensor, residual: torch.Tensor) -> torch.Tensor:
    """The next normalisation will divide a massive token's error by its length, and so does this."""
    return (original - residual) * _shrinkage(_norms(original), _MAX_RESIDUAL)


def output_errors(original: torch.Tensor, x: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    """How far the outputs of these weights for the original inputs lie from those for `x`."""
    dtype = _product_dtype(x)
    return (original - x).to(dtype) @ rows.to(dtype).T
