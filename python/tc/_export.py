"""Exports a function of a model and a batch as a .pt2 archive that has no weights."""

import inspect
import keyword
import os
import re
import traceback
import types
import warnings
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from ._process import DTYPE_NAMES, Error
from ._tracing import PLAIN, Tracing

Function = Callable[..., Any]


def _is_other_mapping(value: object) -> bool:
    return isinstance(value, Mapping) and type(value) not in pytree.SUPPORTED_NODES


def _with_dicts(tree: Any) -> Any:
    """Replaces a mapping that PyTorch cannot look into, such as a tokenizer's result, by a dict."""
    return pytree.tree_map_only(Mapping, lambda m: _with_dicts(dict(m)), tree, is_leaf=_is_other_mapping)


def _takes(function: Function, /, *args: Any, **kwargs: Any) -> bool:
    try:
        inspect.signature(function).bind("model", *args, **kwargs)
    except TypeError:
        return False
    return True


class Batch:
    """The arguments that a function takes after the model."""

    def __init__(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
        self.leaves, self.spec = pytree.tree_flatten(_with_dicts((args, dict(sorted(kwargs.items())))))
        self.tensors = [leaf for leaf in self.leaves if isinstance(leaf, Tensor)]
        for leaf in self.leaves:
            if not (leaf.dtype in DTYPE_NAMES if isinstance(leaf, Tensor) else isinstance(leaf, PLAIN)):
                kind = leaf.dtype if isinstance(leaf, Tensor) else type(leaf).__name__
                raise Error(f"a batch holds real tensors, numbers and strings, in tuples, lists and dicts; not {kind}")

    @classmethod
    def of(cls, example: Any, function: Function) -> "Batch":
        """A tuple or a list is the arguments, and a mapping the keyword arguments, if the function takes them so."""
        if isinstance(example, Mapping) and _takes(function, **example):
            return cls((), example)
        if isinstance(example, (tuple, list)) and (_takes(function, *example) or not _takes(function, example)):
            return cls(tuple(example), {})
        return cls((example,), {})

    def key(self) -> Hashable:
        """What a graph depends on."""
        return str(self.spec), *((x.dtype, x.shape) if isinstance(x, Tensor) else repr(x) for x in self.leaves)

    def holding(self, tensors: list[Tensor]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        rest = iter(tensors)
        leaves = [next(rest) if isinstance(x, Tensor) else x for x in self.leaves]
        args, kwargs = pytree.tree_unflatten(leaves, self.spec)
        return args, kwargs

    def names(self, function: Function) -> list[str]:
        """A name for each tensor in reports: its argument's, or its key in a dict."""
        parameters = list(inspect.signature(function).parameters)[1:]
        names: list[str] = []
        for (kind, first, *rest), leaf in pytree.tree_leaves_with_path(self.holding(self.tensors)):
            if isinstance(leaf, Tensor):
                position = first.idx if kind.idx == 0 else len(parameters)
                keys = [key.key for key in [first, *rest] if isinstance(key, pytree.MappingKey)]
                name = re.sub(r"\W", "_", str(["x", *parameters[position:][:1], *keys][-1]))
                is_free = name.isidentifier() and not keyword.iskeyword(name) and name not in [*names, "self"]
                names.append(name if is_free else f"x_{name}_{len(names)}")
        return names


def _as_forward(function: Function) -> Function:
    """Export records the lines of only those functions that are called `forward`, so this is a copy of that name."""
    if isinstance(function, types.MethodType):
        return types.MethodType(_as_forward(function.__func__), function.__self__)
    if not isinstance(function, types.FunctionType):
        return function
    code = function.__code__.replace(co_name="forward")
    copy = types.FunctionType(code, function.__globals__, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


class _Applied(nn.Module):
    def __init__(self, model: nn.Module, apply: Callable[[nn.Module, list[Tensor]], list[Tensor]]) -> None:
        super().__init__()
        self.model, self.call = model, apply

    def _run(self, **tensors: Tensor) -> list[Tensor]:
        return self.call(self.model, list(tensors.values()))

    forward = _run  # under another name, so that no line of this file is recorded


@dataclass
class Export:
    """An archive, and the structure of what its function returned."""

    path: Path
    function: Function  # kept alive, since a key may hold the ids of what it refers to
    spec: pytree.TreeSpec
    leaves: list[Any]  # with its dtype in place of each tensor
    constants: list[tuple[Tensor, int]] = field(default_factory=list)  # each with the version that the archive has

    @property
    def is_stale(self) -> bool:
        return any(tensor._version != version for tensor, version in self.constants)

    @property
    def outputs(self) -> int:
        return sum(isinstance(leaf, torch.dtype) for leaf in self.leaves)

    def result(self, tensors: list[Tensor]) -> Any:
        rest = iter(tensors)
        leaves = [next(rest).to(leaf) if isinstance(leaf, torch.dtype) else leaf for leaf in self.leaves]
        return pytree.tree_unflatten(leaves, self.spec)


def _scalars(result: object) -> dict[str, Tensor]:
    """Checks what a loss function has returned, and puts the loss first."""
    values = dict(result) if isinstance(result, Mapping) else {"loss": result}
    if not isinstance(values.get("loss"), Tensor):
        raise Error('the loss function must return a tensor, or a dict with one called "loss"')
    for name, value in values.items():
        if isinstance(value, (torch.SymFloat, torch.SymInt)):  # from item()
            values[name] = torch.scalar_tensor(value)
        elif not isinstance(value, (Tensor, int, float)) or isinstance(value, Tensor) and value.numel() != 1:
            shown = f"of shape {list(value.shape)}" if isinstance(value, Tensor) else f"a {type(value).__name__}"
            raise Error(f'the loss function may return only scalars, but "{name}" is {shown}')
    return {"loss": values["loss"], **values}


def _place_of(error: Exception) -> str:
    """The innermost line outside PyTorch and this package that led to an error."""
    ours = tuple(str(Path(file).parent) + os.sep for file in (torch.__file__, __file__))
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith((*ours, "<"))]
    return f" at {frames[-1].filename}:{frames[-1].lineno}" if frames else ""


def export(model: nn.Module, function: Function, batch: Batch, training: bool, path: Path) -> Export:
    """For training, the function is a loss, and the archive's first output is its value."""
    traced, tracing, made = _as_forward(function), Tracing(model, training), []

    def apply(model: nn.Module, tensors: list[Tensor]) -> list[Tensor]:
        args, kwargs = batch.holding(tensors)
        with tracing.of_model():
            result = traced(model, *args, **kwargs)
        leaves, spec = pytree.tree_flatten(_scalars(result) if training else _with_dicts(result))
        kept = [x.dtype if isinstance(x, Tensor) else x if isinstance(x, PLAIN) else None for x in leaves]
        made.append(Export(path, function, spec, kept))
        return [x for x in leaves if isinstance(x, Tensor)]

    # New tensors, since export would take one that is given twice, as in labels=input_ids, for one input.
    device = next(model.parameters(), torch.empty(0)).device
    inputs = {name: torch.empty(x.shape, dtype=x.dtype, device=device)
              for name, x in zip(batch.names(function), batch.tensors)}
    with torch.enable_grad(), torch.compiler.set_stance("force_eager"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The tensor attributes .*_flat_weights")
        try:
            program = torch.export.export(_Applied(model, apply), (), inputs, strict=False)
        except Error:
            raise
        except Exception as error:
            raise Error(f"torch.export cannot trace this function{_place_of(error)}: {error}") from error
    _drop_values(program)
    torch.export.save(program, path)
    made[-1].constants = [(tensor, tensor._version) for tensor in tracing.outside_tensors()]
    return made[-1]


def _drop_values(program: torch.export.ExportedProgram) -> None:
    """Leaves the weights out. All parameters count as trainable, since the program says which of them are trained."""
    program._example_inputs = None
    for name, tensor in program.state_dict.items():
        if type(tensor.data) is not Tensor and not torch._subclasses.fake_tensor.is_fake(tensor):
            raise Error(f"{name} is a {type(tensor.data).__name__}: use plain tensors, and `store` to make them small")
        empty = torch.empty(tensor.shape, dtype=tensor.dtype, device="meta")
        is_parameter = isinstance(tensor, nn.Parameter)
        program.state_dict[name] = nn.Parameter(empty, tensor.is_floating_point()) if is_parameter else empty
    for name in program.graph_signature.non_persistent_buffers:
        program.constants[name] = torch.empty_like(program.constants[name], device="meta")
