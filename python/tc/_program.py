"""Writes the short .tl program that trains a model's exports, and the flags to compile it with."""

import fnmatch
import json
import operator
import os
import tempfile
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, TypedDict

import torch
from torch import Tensor, nn

from ._export import Batch, Export, Function, export
from ._process import Error
from ._tracing import settings


class Options(TypedDict, total=False):
    """The keywords of `plan` and `compile`. Each means what the flag, or the argument in .tl, of that name does."""

    budget: str | int | None
    precision: str | None
    offload: str | os.PathLike[str] | None
    offload_budget: str | int | None
    offload_bandwidth: str | int | None
    target: str | None
    device: int | None
    arch: str | None
    store: str | Mapping[str, str] | None
    clip_norm: float | None
    accumulate: int
    operators: str  # .tl source, with definitions of operators that tc lacks


FLAGS = ["budget", "precision", "offload", "offload_budget", "offload_bandwidth", "target", "device", "arch"]

# What each optimizer calls its state for a parameter, by the name in stdlib/optim.tl.
STATE_KEYS = {"exp_avg": "exp_avg", "exp_avg_sq": "exp_avg_sq", "updates": "step", "momentum_buffer": "momentum_buffer"}


def flags(options: Mapping[str, object]) -> list[str]:
    return [f"--{name.replace('_', '-')}={value}" for name, value in options.items() if value is not None]


def quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


@dataclass
class Place:
    """Where a module or an optimizer keeps a tensor. Looking there also finds one that has replaced it."""

    holder: Callable[[], dict[str, Any]]
    key: str

    def get(self) -> Tensor | None:
        return self.holder().get(self.key)


def _places(model: nn.Module) -> Iterator[tuple[str, Place]]:
    for holders in "_parameters", "_buffers":
        for path, module in model.named_modules(remove_duplicate=False):
            for key, tensor in getattr(module, holders).items():
                if tensor is not None:
                    yield f"{path}.{key}".lstrip("."), Place(partial(getattr, module, holders), key)


def _function_key(function: Function) -> Hashable:
    """Equal for the functions that one `lambda` makes in a loop, unless what they refer to differs."""
    if not hasattr(function, "__closure__") or hasattr(function, "__self__"):
        return function
    held = [cell.cell_contents for cell in function.__closure__ or ()]
    held += [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    return function.__code__, *(repr(x) if isinstance(x, (int, float, str)) else id(x) for x in held)


class Settings:
    """Tells apart the values that a model's attributes have had. It runs before each step, so it has to be quick."""

    def __init__(self, model: nn.Module) -> None:
        self._model, self._modules = model, list(model.modules())
        self._sizes: list[int] = []  # of each module's attributes and children, at the last call
        self._seen: list[object] = []  # their names and values
        self._numbers: dict[Hashable, int] = {}  # for each set of values so far
        self._now: dict[bool, int] = {}  # for training, and for evaluation

    def number(self, training: bool) -> int:
        """Equal for two calls if export would fix the same attributes in the graph."""
        holders = [*map(vars, self._modules), *(module._modules for module in self._modules)]
        found = [*chain.from_iterable(holders), *chain.from_iterable(holder.values() for holder in holders)]
        sizes = [*map(len, holders)]
        # What export fixes is immutable, so nothing has changed if all are the very objects that they were.
        if sizes != self._sizes or not all(map(operator.is_, found, self._seen)):
            if list(self._model.modules()) != self._modules:
                raise Error("a module of the model has been added, removed or replaced: call tc.compile again")
            self._sizes, self._seen, self._now = sizes, found, {}
        if training not in self._now:
            fixed = tuple(item for module in self._modules for item in settings(module).items()
                          if training or item[0] != "training")
            self._now[training] = self._numbers.setdefault(fixed, len(self._numbers))
        return self._now[training]


class Program:
    """A model, its optimizer, and the exports that batches have needed so far."""

    def __init__(self, model: nn.Module, optimizer: torch.optim.Optimizer, options: Options) -> None:
        for name in options.keys() - Options.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {name!r}")
        if type(optimizer) not in (torch.optim.SGD, torch.optim.Adam, torch.optim.AdamW):
            raise Error(f"the optimizer must be torch.optim's SGD, Adam or AdamW, not {type(optimizer).__name__}")
        if not isinstance(options.get("offload"), (str, os.PathLike, type(None))):
            raise Error('`offload` must be a folder, or "host" on a GPU')
        self.model, self.optimizer, self.options = model, optimizer, options
        self.places = dict(_places(model))
        self.trains: dict[Hashable, Export] = {}
        self.evals: dict[Hashable, Export] = {}
        self.numbers: dict[str, float] = {}  # the options of the optimizer that are states of the program
        self._constants: dict[str, float] = {}  # the others, as they were at first
        self._settings = Settings(model)
        self._folder = tempfile.TemporaryDirectory(prefix="tc-")
        self._files = 0

    def variant(self, function: Function, batch: Batch, training: bool) -> tuple[Hashable, Export]:
        """Finds or makes the export for a batch."""
        fixed = self._settings.number(training)
        exports, key = self.trains if training else self.evals, (_function_key(function), batch.key(), fixed)
        if key not in exports or exports[key].is_stale:
            exports[key] = export(self.model, function, batch, training, self.new_file(".pt2"))
        return key, exports[key]

    def new_file(self, ending: str) -> Path:
        self._files += 1
        return Path(self._folder.name, f"{self._files}{ending}")

    def arguments(self, text: str) -> list[str]:
        """Writes a text of the program to a file, and returns tc's arguments for it."""
        path = self.new_file(".tl")
        path.write_text(text, encoding="utf-8")
        return [str(path), "--shown-as=<step>", *flags({name: self.options.get(name) for name in FLAGS})]

    def text(self) -> str:
        """The program for the optimizer and the frozen parameters as they are now. It also updates `numbers`."""
        names: dict[int, list[str]] = {}
        for name, place in self.places.items():
            names.setdefault(id(place.get()), []).append(name)
        trained = [[self._name(p, names) for p in group["params"] if p.requires_grad]
                   for group in self.optimizer.param_groups]
        if not any(trained):
            raise Error("none of the optimizer's parameters requires a gradient")
        paths = [str(x.path) for x in self.trains.values()]
        tied = [group for group in names.values() if len(group) > 1]
        lines = ["import optim", "import pytorch", self.options.get("operators", ""), f"graphs = {quoted(paths)}",
                 f'model = pytorch.model(graphs[0], prefix = "model.", tied = {quoted(tied)})']
        lines += self._stores([group[0] for group in names.values()], {name for group in trained for name in group})
        groups = [i for i, group in enumerate(trained) if group]
        for i in groups:
            lines += self._optimizer(i, trained[i])
        return "\n".join([*lines, *self._train_block(groups), *self._eval_blocks(), ""])

    def _name(self, parameter: Tensor, names: dict[int, list[str]]) -> str:
        if id(parameter) not in names:
            raise Error(f"the optimizer has a parameter of shape {list(parameter.shape)} that is not the model's: "
                        "put all that is trained into one nn.ModuleDict")
        return names[id(parameter)][0]

    def _stores(self, names: list[str], trained: set[str]) -> list[str]:
        if not (store := self.options.get("store")):
            return []
        shapes = {name: p.shape for name in names if isinstance(p := self.places[name].get(), nn.Parameter)}
        if isinstance(store, str):
            frozen_matrices = [name for name, shape in shapes.items() if name not in trained and len(shape) > 1]
            chosen = [(f"store={store!r}", frozen_matrices if store in ("int8", "nf4") else list(shapes), store)]
        else:
            chosen = [(f"the glob {glob!r}", fnmatch.filter(shapes, glob), form) for glob, form in store.items()]
        for what, found, form in chosen:
            if not found:
                raise Error(f"{what} finds no parameter to keep as {form}; int8 and nf4 are for frozen matrices")
        return [f"store(pytorch.named(model, {quoted(found)}), {quoted(form)})" for _, found, form in chosen]

    def _optimizer(self, i: int, names: list[str]) -> list[str]:
        group, lines = self.optimizer.param_groups[i], [f"parameters{i} = pytorch.named(model, {quoted(names)})"]
        for option in "amsgrad", "maximize", "dampening":
            if group.get(option):
                raise Error(f"the optimizer's `{option}` is not supported")

        def number(key: str, value: float | Tensor) -> str:
            """A constant until it changes, and from then on a state. The rate is one from the start."""
            name, value = f"{key}{i}", float(value)
            if key != "lr" and name not in self.numbers and self._constants.setdefault(name, value) == value:
                return repr(value)
            self.numbers[name] = value
            lines.append(f"state {name} = 0.0")
            return name

        keys = [key for key in ("lr", "weight_decay", "eps", "momentum") if key in group]
        given = [f"{key} = {number(key, group[key])}" for key in keys]
        if isinstance(self.optimizer, torch.optim.SGD):
            kind, more = "SGD", f"nesterov = {quoted(bool(group['nesterov']))}"
        else:
            kind = "AdamW" if group["decoupled_weight_decay"] else "Adam"
            more = f"betas = [{number('first_beta', group['betas'][0])}, {number('second_beta', group['betas'][1])}]"
        return [*lines, f"group{i} = optim.{kind}(parameters{i}, {', '.join(given)}, {more})"]

    def _train_block(self, groups: list[int]) -> list[str]:
        counts = {x.outputs for x in self.trains.values()}
        if len(counts) > 1:
            raise Error("the loss function must return the same scalars for every batch")
        clip = self.options.get("clip_norm")
        optimizers = ", ".join(f"group{i}" for i in groups)
        return [f"train fit(accumulate = {self.options.get('accumulate', 1)!r}) {{",
                "    values = pytorch.on_examples(model, graphs)",
                f"    report({', '.join(f'value{i} = values[{i}]' for i in range(counts.pop()))})",
                f"    minimize(values[0], [{optimizers}], clip_norm = {'none' if clip is None else float(clip)})", "}"]

    def _eval_blocks(self) -> Iterator[str]:
        for number, x in enumerate(self.evals.values()):
            yield f"eval evaluate{number} {{"
            yield f"    values = pytorch.on_examples(model, {quoted(str(x.path))})"
            yield f"    output({''.join(f'value{i} = values[{i}], ' for i in range(x.outputs))}last = true)"
            yield "}"

    def place_of(self, variable: str) -> Place | None:
        """Where PyTorch keeps one of the program's variables, if it has it."""
        owner, _, name = variable.partition("model.")
        if not owner:
            return self.places.get(name)
        parameter, _, key = name.rpartition(".")
        if parameter in self.places and key in STATE_KEYS:
            optimizer, tensor = self.optimizer, self.places[parameter].get()
            return Place(lambda: optimizer.state[tensor], STATE_KEYS[key])
        return None
