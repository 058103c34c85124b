"""Every private name of PyTorch that fpgen uses, with the reason why no public one will do.

Check these first when a new release of PyTorch breaks the package. Besides them, fpgen's modules
override `_save_to_state_dict`, `_load_from_state_dict` and `_apply`, as PyTorch's own layers do,
and handle the operators `aten._to_copy` and `aten._grouped_mm`.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

import torch
from torch._C import _are_functorch_transforms_active, _len_torch_dispatch_stack
from torch._C._dynamo.guards import _empty_strided_cpu  # type: ignore[attr-defined]
from torch._guards import CompileContext
from torch.autograd import forward_ad
from torch.utils._python_dispatch import TorchDispatchMode

T = TypeVar("T", bound=torch.Tensor)

# Nothing public says whether a dispatch mode (make_fx, fake tensors) or a torch.func transform is
# active. Always going through the dispatcher instead would make small calls several times slower.
count_dispatch_modes = _len_torch_dispatch_stack
is_in_func_transform = _are_functorch_transforms_active

# It is documented as the way to intercept operators, but has no public name.
DispatchMode = TorchDispatchMode

# The allocator of Inductor's generated code. torch.empty takes twice as long, which a small cast
# would notice.
empty_strided_cpu = _empty_strided_cpu

# It is -1 outside forward-mode AD. The public `unpack_dual` must be asked about each tensor, which
# every call would pay for.
forward_ad_level = partial(getattr, forward_ad, "_current_level")


def is_this_thread_compiling() -> bool:
    """The public `torch.compiler.is_compiling` is also true while another thread compiles."""
    return CompileContext.try_get() is not None


def make_wrapper(cls: type[T], shape: Any, **keywords: Any) -> T:
    """This is the only way to make a tensor subclass that has no memory of its own."""
    return torch.Tensor._make_wrapper_subclass(cls, shape, **keywords)


def refuse_memory_access(tensor: torch.Tensor, message: str) -> None:
    """Nothing public makes a kernel raise, instead of crash, when it reads an absent storage.

    Only PyTorch's CUDA builds have the first function. The second guards only against writes.
    """
    if hasattr(torch._C, "_set_storage_data_ptr_access_error_msg"):
        storage = torch.Tensor.untyped_storage(tensor)
        torch._C._set_storage_data_ptr_access_error_msg(storage._cdata, message)
    else:
        torch._C._set_throw_on_mutable_data_ptr(tensor)


def count_storage_users(tensor: torch.Tensor) -> int:
    """Nothing public says whether a tensor has views."""
    return torch._C._storage_Use_Count(tensor.untyped_storage()._cdata)


def written_arguments(operator: Any, args: Any, kwargs: Any) -> Iterator[Any]:
    """Yields the arguments that an operator writes. Only its private schema says which they are."""
    schema = operator._schema
    for index, each in enumerate(schema.arguments if schema.is_mutable else ()):
        if each.alias_info and each.alias_info.is_write:
            yield args[index] if index < len(args) else kwargs.get(each.name)


def buffers_of(module: torch.nn.Module) -> dict[str, torch.Tensor | None]:
    """Reading a buffer as an attribute takes ten times as long, which matters at batch size 1."""
    return module._buffers


def stored_parameter(module: torch.nn.Module, name: str) -> torch.Tensor | None:
    """Returns None for a parametrised weight, which reading the attribute would compute."""
    return module._parameters.get(name)


def put_parameter(module: torch.nn.Module, name: str, parameter: torch.nn.Parameter) -> None:
    """accelerate may patch `register_parameter` to rebuild parameters, which breaks packed ones."""
    module._parameters[name] = parameter


def has_loading_hook(module: torch.nn.Module, hook: Callable[..., None]) -> bool:
    """Nothing public lists a module's hooks, and an unpickled module may already have ours."""
    hooks = module._load_state_dict_pre_hooks.values()
    return any(getattr(each, "hook", None) is hook for each in hooks)


def without_compile_wrapper(module: torch.nn.Module) -> torch.nn.Module:
    """The wrapper that torch.compile returns has no public way to reach its module."""
    return getattr(module, "_orig_mod", module)
