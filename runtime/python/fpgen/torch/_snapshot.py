"""Puts a model's modules back as they were, whenever the work on them is interrupted.

These are functions and not context managers, because a KeyboardInterrupt that arrives just as
`__exit__` is entered would skip it.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeVar

import torch

T = TypeVar("T")

Attribute = tuple[dict[str, Any], str]  # a module's table, and a key in it

_MAX_CLEANUPS = 10  # a user who keeps pressing Ctrl-C gets out of one that hangs


def _is_unchanged(table: Any, old: Any) -> bool:
    if isinstance(table, set):
        return bool(table == old)
    return list(table) == list(old) and all(map(operator.is_, table.values(), old.values()))


class Snapshot:
    """The class, attributes, parameters, buffers, children and hooks of each module.

    It holds references, so it copies no tensor, and would not undo a write into one.
    """

    def __init__(self, model: torch.nn.Module) -> None:
        modules = list(model.modules())
        self._classes = [(module, type(module)) for module in modules]
        tables: list[Any] = [vars(module) for module in modules]
        tables += [t for own in tables for t in own.values() if isinstance(t, dict | set)]
        self._tables = [(table, table.copy()) for table in tables]

    def changes(self) -> list[Attribute]:
        """Lists the attributes and buffers that have been assigned since."""
        tables = [(table, old) for table, old in self._tables if isinstance(table, dict)]
        return [(t, key) for t, old in tables for key in t if t[key] is not old.get(key)]

    def restore(self) -> None:
        for table, contents in self._tables:
            if not _is_unchanged(table, contents):
                table.clear()
                table.update(contents)
        for module, cls in self._classes:
            object.__setattr__(module, "__class__", cls)


def _finish(clean_up: Callable[[], None], tries: int = _MAX_CLEANUPS) -> None:
    try:
        clean_up()
    except KeyboardInterrupt:
        if tries > 1:
            _finish(clean_up, tries - 1)
        raise


def with_cleanup(work: Callable[[], T], clean_up: Callable[[], None]) -> T:
    """Like `finally`, but if `clean_up` is itself interrupted, it runs again."""
    try:
        result = work()
        clean_up()
    except BaseException:
        _finish(clean_up)
        raise
    return result


def all_or_nothing(model: torch.nn.Module, change: Callable[[], None]) -> None:
    snapshot = Snapshot(model)
    try:
        change()
    except BaseException:
        _finish(snapshot.restore)
        raise


def with_seed(seed: int, work: Callable[[], T]) -> T:
    """Seeds PyTorch's global generators while `work` runs."""
    states = [(g, g.get_state()) for g in (torch.default_generator, *torch.cuda.default_generators)]

    def seeded() -> T:
        for generator, _ in states:
            generator.manual_seed(seed)
        return work()

    def restore() -> None:
        for generator, state in states:
            generator.set_state(state)

    return with_cleanup(seeded, restore)


def in_eval_mode(model: torch.nn.Module, work: Callable[[], T]) -> T:
    """Runs `work` with no dropout, gradients or autocast, and undoes what it stores in modules."""

    def evaluate() -> T:
        for module in model.modules():  # `eval()` may be overridden to change weights
            module.training = False
        device = next(model.parameters()).device.type
        with torch.inference_mode(False), torch.no_grad(), torch.autocast(device, enabled=False):
            return work()

    snapshot, had_gradients = Snapshot(model), torch.is_grad_enabled()

    def restore() -> None:
        snapshot.restore()
        torch.set_grad_enabled(had_gradients)

    return with_cleanup(evaluate, restore)
