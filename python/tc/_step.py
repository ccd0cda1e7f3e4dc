"""`compile`, and the step that it returns."""

import warnings
import weakref
from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from typing_extensions import Self

from ._export import Batch, Export, Function
from ._process import DTYPE_NAMES, Error, Process
from ._program import Options, Program, flags
from ._values import Values

if TYPE_CHECKING:
    from typing_extensions import Unpack

MANY_VARIANTS = 8

_steps: "weakref.WeakSet[Step]" = weakref.WeakSet()


class Loss(float):
    """A step's loss. `value["name"]` is any of the scalars that the loss function has returned."""

    scalars: dict[str, float]

    def __getitem__(self, name: str) -> float:
        return self.scalars[name]

    def item(self) -> float:
        return float(self)


class Step:
    """One training step. Call it with what the loss function takes after the model."""

    def __init__(self, program: Program, loss: Function, example: Batch, run_flags: Mapping[str, object]) -> None:
        self.arena_bytes = 0
        """The size of the arena: all the tensors of all variants."""
        self._process: Process | None = None
        self._program, self._loss, self._flags = program, loss, flags(run_flags)
        self._values = Values()
        self._tensors = {id(place.get()) for place in program.places.values()}
        self._text = ""  # of the program that the process runs
        self._changes: dict[str, list[str]] = {}  # for each of its variables that has a slot: the blocks that change it
        self._unloaded: set[str] = set()  # variables of which the file has a later value than the arena
        self._numbers: dict[str, float] = {}  # as the file has them
        self._was_synced = False
        self._accumulate = program.options.get("accumulate", 1)
        self._batches = 0
        self._prepare(loss, example, True)
        _steps.add(self)

    def __call__(self, *args: Any, **kwargs: Any) -> Loss:
        batch = Batch(args, kwargs)
        key, export = self._prepare(self._loss, batch, True)
        self._program.optimizer._opt_called = True  # or a scheduler warns that it comes first
        self._batches += 1
        try:
            results = self._run("fit", list(self._program.trains).index(key), self._batches - 1, batch)
        except Error:
            self._batches -= 1
            raise
        scalars = {name: float(value) for name, value in export.result(results).items()}
        loss = Loss(scalars["loss"])
        loss.scalars = scalars
        return loss

    def evaluate(self, function: Function, /, *args: Any, **kwargs: Any) -> Any:
        """Returns function(model, *args, **kwargs), computed in eval mode in the step's arena."""
        batch = Batch(args, kwargs)
        key, export = self._prepare(function, batch, False)
        block = f"evaluate{list(self._program.evals).index(key)}"
        return export.result(self._run(block, 0, self._batches - self._batches % self._accumulate, batch))

    def sync(self) -> None:
        """Gives the model and the optimizer the values that have been trained."""
        self._take_changes()
        self._save()
        self._was_synced = True

    def close(self) -> None:
        """Syncs, and frees the arena. Another step would take it again."""
        try:
            self.sync()
        finally:
            self._stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        self._hand_over()

    def _hand_over(self) -> None:
        """Syncs, so that training is not lost, unless the user has since given the model other values."""
        is_ahead = self._process and self._process.is_ours and any(s.is_behind for s in self._values.slots.values())
        if is_ahead and not self._values.has_conflict():
            self.sync()

    def _take_changes(self) -> None:
        taken = self._values.take_changes()
        self._unloaded |= taken
        if any(name.endswith(".updates") for name in taken):
            # The count of steps selects the random numbers, so it goes on from a resumed optimizer's.
            steps = max((int(state.get("step", 0)) for state in self._program.optimizer.state.values()), default=0)
            self._batches = steps * self._accumulate + self._batches % self._accumulate

    def _save(self) -> None:
        behind = [slot for slot in self._values.slots.values() if slot.is_behind]
        if behind and self._process:
            self._process.ask({"save": [slot.json() for slot in behind]})
            self._values.publish(behind, self._program)
        for slot in behind:
            slot.is_behind = False

    def _stop(self) -> None:
        process, self._process, self._text = self._process, None, ""
        if process:
            process.kill()

    def _prepare(self, function: Function, batch: Batch, training: bool) -> tuple[Hashable, Export]:
        """Makes sure that the running program has a variant for the batch, and the optimizer's present options."""
        for other in list(_steps):
            if other is not self and not other._tensors.isdisjoint(self._tensors):
                other._hand_over()
        self._take_changes()
        exports = self._program.trains if training else self._program.evals
        known = len(exports)
        key, export = self._program.variant(function, batch, training)
        try:
            if (text := self._program.text()) != self._text:
                self._start(text)
        except BaseException:
            if len(exports) > known:  # so that the batches which did fit still run
                del exports[key]
            raise
        if known == MANY_VARIANTS < len(exports):
            warnings.warn(f"over {MANY_VARIANTS} kinds of batch have been compiled: pad to a few lengths, and pass "
                          "numbers that change as tensors", stacklevel=3)
        return key, export

    def _start(self, text: str) -> None:
        """Replaces the process. The old one is kept until the new program is planned, and ends before its arena."""
        file = self._values.file.fileno()
        process = Process(["serve", *self._program.arguments(text), f"--values={file}", *self._flags], [file])
        try:
            variables = process.ask(None)[0]["variables"]
            self._save()
            self._stop()
            self._values.add(variables, self._program)
            self._take_changes()
            self._changes = {v["name"]: v.get("changed_by", []) for v in variables if v["name"] in self._values.slots}
            load = [self._values.slots[name].json() for name in self._changes]
            self.arena_bytes = process.ask({"open": True, "load": load})[0]["arena_bytes"]
        except BaseException:
            process.kill()
            raise
        self._process, self._text, self._unloaded, self._was_synced = process, text, set(), False

    def _run(self, block: str, alternative: int, number: int, batch: Batch) -> list[Tensor]:
        assert self._process
        if self._was_synced:
            # PyTorch does not count all writes: not those through `.data`, nor a batch norm's or a fused optimizer's.
            self._unloaded.update(self._changes)
            self._values.release()
            self._was_synced = False
        for name, value in self._program.numbers.items():
            if self._numbers.get(name) != value and name in self._changes:
                self._values.write(self._values.slots[name], torch.tensor(value, device="cpu"))
                self._unloaded.add(name)
                self._numbers[name] = value
        if load := [self._values.slots[name].json() for name in self._changes if name in self._unloaded]:
            self._process.ask({"load": load})
        self._unloaded.clear()
        step, position = divmod(number, self._accumulate)
        inputs = [{"dtype": DTYPE_NAMES[x.dtype], "shape": list(x.shape)} for x in batch.tensors]
        run = {"block": block, "alternative": alternative, "step": step, "position": position, "inputs": inputs}
        for name, blocks in self._changes.items():
            self._values.slots[name].is_behind |= block in blocks
        return self._process.ask({"run": run}, batch.tensors)[1]


def compile(model: nn.Module, loss: Function, optimizer: torch.optim.Optimizer, example: Any, *,
            seed: int | None = None, threads: int | None = None, **options: "Unpack[Options]") -> Step:
    """Compiles loss(model, *example), its gradients and the optimizer's update into one step.

    The seed of dropout and other random numbers is by default that of torch.manual_seed.
    """
    if any(tensor.is_meta for tensor in [*model.parameters(), *model.buffers()]):
        raise Error("a model on the meta device has no values to train; tc.plan takes one")
    run_flags = {"seed": torch.initial_seed() if seed is None else seed % 2**64, "threads": threads}
    return Step(Program(model, optimizer, options), loss, Batch.of(example, loss), run_flags)
