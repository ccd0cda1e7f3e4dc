"""Runs a function under torch.export so that the graph does what the function does, or else fails.

By itself, export silently drops some of what decides a gradient or changes the model.
"""

import inspect
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn
from torch._subclasses.fake_tensor import is_fake
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree
from torch.utils.checkpoint import CheckpointFunction

from ._process import Error

PLAIN = (bool, int, float, str, type(None))


def settings(module: nn.Module) -> dict[str, Any]:
    """The attributes that export fixes in the graph, such as the mode and a dropout's rate."""
    return {key: value for key, value in vars(module).items() if isinstance(value, PLAIN)}


def _refuse_custom_gradient() -> None:
    """Export keeps the `forward` of an autograd.Function and drops its `backward`."""
    frame = inspect.currentframe()
    while frame is not None:
        function = frame.f_locals.get("cls") if frame.f_code.co_name == "apply" else None
        if isinstance(function, type) and issubclass(function, torch.autograd.Function) and not (
                function.__module__.startswith("torch.")):
            raise Error(f"{function.__module__}.{function.__name__} has a backward of its own, which torch.export "
                        "drops: write it with operators, and x + (f(x) - x).detach() for a straight-through gradient")
        frame = frame.f_back


def _without_checkpoint(function: Callable[..., Any], preserve_rng_state: bool, *args: Any) -> Any:
    """A reentrant checkpoint would be exported without its gradient. The planner decides what is recomputed."""
    return function(*args)


class Tracing(TorchFunctionMode):
    """Sees each call of an operator before export does. Make it before the export, and enter `of_model` there."""

    def __init__(self, model: nn.Module, training: bool) -> None:
        super().__init__()
        self._model, self._training = model, training
        # While it runs, export puts stand-ins into these places.
        self._places = {id(tensor): (holder, key) for module in model.modules()
                        for holder in (module._parameters, module._buffers)
                        for key, tensor in holder.items() if tensor is not None}
        self._read: dict[int, Tensor] = {}
        self._writes: list[tuple[Tensor, Tensor]] = []  # a buffer, and the value that it was assigned

    def __torch_function__(self, func: Callable[..., Any], types: object, args: tuple[Any, ...] = (),
                           kwargs: dict[str, Any] | None = None) -> Any:
        args, kwargs = pytree.tree_map_only(Tensor, self._stand_in, (args, kwargs or {}))
        if func == Tensor.data.__get__:
            return args[0].detach()
        if func == Tensor.data.__set__:
            args[0].detach().copy_(args[1].detach())
            return None
        if torch.is_inference_mode_enabled():  # export does not record it, as it does no_grad
            args, kwargs = pytree.tree_map_only(Tensor, lambda x: x.detach() if x.requires_grad else x, (args, kwargs))
        elif self._training and func is Tensor.register_hook:
            raise Error("the loss puts a backward hook on a tensor, which cannot run in a compiled step")
        elif self._training and not torch._C._is_fwd_grad_enabled():  # as in an autograd.Function's `forward`
            _refuse_custom_gradient()
        return func(*args, **kwargs)

    def _stand_in(self, tensor: Tensor) -> Tensor:
        """A parameter that is not reached through its module, such as one in a list, would become a constant."""
        if id(tensor) in self._places:
            holder, key = self._places[id(tensor)]
            tensor = holder[key]
        self._read[id(tensor)] = tensor
        return tensor

    def outside_tensors(self) -> list[Tensor]:
        """The tensors that were read, and whose values the graph holds as constants."""
        attributes = [x for module in self._model.modules() for x in vars(module).values() if isinstance(x, Tensor)]
        return [x for x in [*self._read.values(), *attributes] if not is_fake(x) and not x.is_inference()]

    @contextmanager
    def of_model(self) -> Iterator[None]:
        """For training, the modules stay as they are. Otherwise they are in eval mode."""
        with ExitStack() as stack:
            for name, module in self._model.named_modules(prefix="model"):
                if self._training and (module._backward_hooks or module._backward_pre_hooks or any(
                        p._backward_hooks for p in module.parameters(recurse=False))):
                    raise Error(f"{name} has a backward hook, which cannot run in a compiled step")
                stack.enter_context(self._assignments(name, module))
            if not self._training:
                self._model.eval()
            stack.enter_context(mock.patch.object(CheckpointFunction, "apply", _without_checkpoint))
            # These checks branch on values, which export cannot.
            stack.enter_context(mock.patch.object(torch.distributions.Distribution, "_validate_args", False))
            with self:
                yield
        for buffer, value in [(buffer, value.detach().clone()) for buffer, value in self._writes]:
            buffer.copy_(value)

    @contextmanager
    def _assignments(self, name: str, module: nn.Module) -> Iterator[None]:
        """Export drops an assignment to a module's attribute. One to a buffer becomes a write here."""
        buffers, plain = dict(module._buffers), settings(module)
        tensors = {key: x for key, x in vars(module).items() if isinstance(x, Tensor)}
        try:
            yield
            for key, old in buffers.items():
                if (new := module._buffers[key]) is old or old is None:
                    continue
                if new is None or (new.shape, new.dtype) != (old.shape, old.dtype):
                    raise Error(f"the buffer {name}.{key} is given another shape or type, which a step cannot keep")
                self._writes.append((old, new))
                module._buffers[key] = old
            for key, old in tensors.items():
                if id(old) in self._read and vars(module).get(key) is not old:
                    raise Error(f"{name}.{key} is read and then replaced, which a step would forget: make it a buffer")
            for key, old in plain.items():
                if type(old) in (int, float) and type(new := vars(module).get(key)) in (int, float) and new != old:
                    warnings.warn(f"{name}.{key} goes from {old} to {new} in a call, but every step will start from "
                                  f"{old}: make it a buffer", stacklevel=1)
        finally:
            for key in settings(module).keys() - plain.keys():
                del vars(module)[key]
            vars(module).update(plain)
