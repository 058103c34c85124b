"""A forward pass that can be paused before any operator, so that many can advance layer by layer.

The model's Python code runs in a thread of its own, which serves only as a coroutine: it hands
each operator to the caller's thread, and waits for the result. So one thread runs at a time, all
arithmetic uses the caller's OpenMP team and CUDA stream, and the model needs no hook or change.

    forward = Pass(lambda: model(x))
    forward.start()
    while forward.pending:
        forward.step()
    forward.close()
"""

import random
import threading
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from typing import Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode

from fpgen._tensors._private import DispatchMode
from fpgen.torch._snapshot import Attribute, with_seed

aten = torch.ops.aten


class Call(NamedTuple):
    operator: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def run(self) -> Any:
        return self.operator(*self.args, **self.kwargs)


class _Raise(NamedTuple):
    error: BaseException


class _Closed(BaseException):
    """Unwinds the model's code. It is no `Exception`, so that the model does not catch it."""


class _NoFusedLayers(TorchFunctionMode):
    """Under any such mode, PyTorch's transformer layers do not run as one fused kernel."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return func(*args, **(kwargs or {}))


class Pass(DispatchMode):
    """Close passes in the reverse order of their starts, as PyTorch's modes must be left.

    Each pass keeps its own values of the `attributes`, which the model assigns as it runs. Passes
    with the same `seed` draw the same random numbers, however they are interleaved.
    """

    def __init__(
        self, forward: Callable[[], Any], attributes: Sequence[Attribute] = (), seed: int = 0
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._attributes = [(table, key, table.get(key)) for table, key in attributes]
        self._seeds = random.Random(seed)
        self.pending: Call | None = None  # the next operator, or None at the end
        self._calls: SimpleQueue[Call | _Raise | None] = SimpleQueue()
        self._results: SimpleQueue[Any] = SimpleQueue()
        self._is_closed = False
        self._thread = threading.Thread(target=self._work, args=[forward], daemon=True)

    def start(self) -> None:
        self._assign_attributes()
        self._thread.start()
        self._wait()

    def step(self) -> Any:
        """Runs the pending operator, and returns its result."""
        assert self.pending is not None
        try:
            result = self._run(self.pending)
        except Exception as error:  # the model may handle it, and otherwise adds its traceback
            result = _Raise(error)
        self.resume(result)
        return result

    def resume(self, result: Any) -> None:
        """Goes on with this as the pending operator's result."""
        self.pending = None
        self._assign_attributes()
        self._results.put(result)
        self._wait()

    def close(self) -> None:
        self._is_closed = True
        self._results.put(None)
        if self._thread.is_alive():
            self._thread.join()
        self.pending = None

    def _run(self, call: Call) -> Any:
        is_random = torch.Tag.nondeterministic_seeded in call.operator.tags
        return with_seed(self._seeds.getrandbits(32), call.run) if is_random else call.run()

    def _assign_attributes(self) -> None:
        for table, key, value in self._attributes:
            table[key] = value

    def _wait(self) -> None:
        call = self._calls.get()
        if isinstance(call, _Raise):
            raise call.error
        self.pending = call
        self._attributes = [(table, key, table.get(key)) for table, key, _ in self._attributes]

    # The rest runs in the pass's own thread.

    def _work(self, forward: Callable[[], Any]) -> None:
        if self._is_closed:
            return
        with torch.no_grad(), _NoFusedLayers(), self:
            try:
                forward()
                self._calls.put(None)
            except BaseException as error:
                self._calls.put(None if self._is_closed else _Raise(error))
            while not self._is_closed:
                self._results.get()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        call = Call(func, args, kwargs or {})
        if torch.is_inference_mode_enabled():  # operators such as `linear` then arrive whole
            with self:
                if (result := func.decompose(*args, **call.kwargs)) is not NotImplemented:
                    return result
        if self._is_closed:
            raise _Closed
        if func.is_view or func is aten._unsafe_view.default:
            return call.run()
        self._calls.put(call)
        result = self._results.get()
        if self._is_closed:  # an exception in a variable would keep the activations in a cycle
            raise _Closed
        if isinstance(result, _Raise):
            raise result.error
        return result
