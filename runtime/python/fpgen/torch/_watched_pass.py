"""A forward pass that pauses at the matmuls with weights, and can have their weights replaced."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from fpgen.torch._matmul_inputs import Finder, Source, Use
from fpgen.torch._passes import Call, Pass
from fpgen.torch._snapshot import Attribute

aten = torch.ops.aten


class WatchedPass(Pass):
    def __init__(
        self,
        forward: Callable[[], Any],
        finder: Finder,
        attributes: Sequence[Attribute] = (),
        seed: int = 0,
    ) -> None:
        super().__init__(forward, attributes, seed)
        self._finder = finder
        self._copy: Source | None = None
        self._postponed: tuple[Call, torch.Tensor] | None = None

    def run_until(
        self, waits_at: Callable[[Use], bool], note: Callable[[Use], None] | None = None
    ) -> Use | None:
        """Returns the use that it waits at, or None at the end. It notes the uses on the way."""
        while (call := self.pending) is not None:
            if use := self._finder.use_in(call, self._copy):
                if self._copy and self._copy.weight is not use.weight:
                    self._copy = None
                if waits_at(use):
                    return use
                if note:
                    note(use)
            self._copy = self._finder.copy_made(call, self.step()) or self._copy
        return None

    def residual_of(self, result: torch.Tensor) -> torch.Tensor | None:
        """Returns what the pending operator adds to a matmul's result, as tokens x outputs."""
        call = self.pending
        if call is None or call.operator not in (aten.add.Tensor, aten.add_.Tensor) or call.kwargs:
            return None
        a, b = call.args
        if type(a) is not torch.Tensor or type(b) is not torch.Tensor or a.shape != b.shape:
            return None
        for own, other in (a, b), (b, a):
            is_same = own.data_ptr() == result.data_ptr() and own.numel() == result.numel()
            if is_same and own.is_contiguous() and other.data_ptr() != own.data_ptr():
                return other.reshape(-1, result.shape[-1])
        return None

    def postpone(self, use: Use) -> torch.Tensor | None:
        """Lets the pass go on to the next operator, with the matmul's result still to be written.

        Returns the residual that the result is added to. Call `multiply_by` before it goes further.
        """
        assert self.pending is not None
        x, w = self.pending.args[use.argument - 1 : use.argument + 1]
        result = x.new_zeros(*x.shape[:-1], w.shape[-1])
        self._postponed = self.pending, result
        self.resume(result)
        return self.residual_of(result)

    def multiply_by(self, use: Use, rows: torch.Tensor) -> None:
        """Runs the waiting matmul, a plain one, with these outputs x inputs for its weight."""
        call, result = self._postponed or (self.pending, None)
        assert call is not None
        args = list(call.args)
        args[use.argument] = rows.T.expand_as(args[use.argument])
        values = call._replace(args=tuple(args)).run()
        self._postponed = None
        if result is None:
            self.resume(values)
        else:
            result.copy_(values)
