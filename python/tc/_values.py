"""Keeps the model's and the optimizer's tensors in a file while tc has them in its arena.

PyTorch's tensors become views of that file. So they stay valid, and take no memory until something reads them. The
file has no name, and goes away with the last of them.
"""

import ctypes
import mmap
import os
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from ._process import DTYPE_NAMES, DTYPES, Error, Json, bytes_of, plain
from ._program import Place, Program

ALIGNMENT = 64

# For each type that tc may keep a changing variable in: those that hold all of its values.
HOLDERS = {
    "F32": ["F32", "F64"], "BF16": ["BF16", "F32", "F64"], "I32": ["I32", "I64"], "U8": ["U8"], "BOOL": ["BOOL"],
}


def _folder() -> Path:
    """One that is on a disk, as /tmp may not be."""
    folder = os.environ.get("TC_CACHE") or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tc")
    os.makedirs(folder, mode=0o700, exist_ok=True)
    return Path(folder)


@dataclass
class Slot:
    """One variable's part of the file."""

    name: str
    offset: int
    view: Tensor
    place: Place | None  # None if only tc knows of it, as of a sum of gradients
    is_optimizers: bool
    is_behind: bool = False  # tc has a later value than the file
    seen: tuple[Tensor, int, int] | None = None  # PyTorch's tensor, its version and its address, when they last agreed

    def json(self) -> Json:
        return {"name": self.name, "dtype": DTYPE_NAMES[self.view.dtype], "offset": self.offset}

    def note(self, tensor: Tensor | None) -> None:
        self.seen = None if tensor is None else (tensor, tensor._version, tensor.data_ptr())

    def has_seen(self, tensor: Tensor | None) -> bool:
        if tensor is None or self.seen is None:
            return tensor is self.seen
        return tensor is self.seen[0] and (tensor._version, tensor.data_ptr()) == self.seen[1:]

    def is_overtaken_in(self, tensor: Tensor | None) -> bool:
        """Whether this is the tensor that was seen, and tc has a later value of it."""
        return self.is_behind and self.seen is not None and tensor is self.seen[0]


class Values:
    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile(dir=_folder(), buffering=0)  # noqa: SIM115 (it lasts as the step does)
        self.slots: dict[str, Slot] = {}
        self._maps: list[mmap.mmap] = []

    def add(self, variables: list[Json], program: Program) -> None:
        """Gives a slot to each variable that lacks one."""
        start = end = os.fstat(self.file.fileno()).st_size
        wanted = []
        for variable in variables:
            name, elements = variable["name"], torch.Size(variable["shape"]).numel()
            place, is_models = program.place_of(name), name.startswith("model.")
            if is_models and place is None and not program.place_of(name.removesuffix(".grad")):
                raise Error(f"the loss changes a tensor that is not the model's parameter or buffer ({name}, of shape "
                            f"{variable['shape']}): register it as a buffer, or put its module into the model")
            own = place.get() if place and is_models else None
            dtype = DTYPES[variable["dtype"]] if own is None else own.dtype
            if variable.get("changed_by") and DTYPE_NAMES[dtype] not in HOLDERS[variable["dtype"]]:
                raise Error(f"{name} is {dtype}, which cannot hold what tc computes for it: call model.float() first")
            if name not in self.slots and elements > 0:
                wanted.append((name, end, dtype, variable["shape"], elements, place, not is_models))
                end += -(-elements * dtype.itemsize // ALIGNMENT) * ALIGNMENT
        if not wanted:
            return
        end += -end % mmap.ALLOCATIONGRANULARITY
        self.file.truncate(end)
        self._maps.append(mmap.mmap(self.file.fileno(), end - start, offset=start))
        for name, offset, dtype, shape, elements, place, is_optimizers in wanted:
            view = torch.frombuffer(self._maps[-1], dtype=dtype, count=elements, offset=offset - start).view(shape)
            self.slots[name] = Slot(name, offset, view, place, is_optimizers)

    def write(self, slot: Slot, tensor: Tensor) -> None:
        """Writes past the mapping, which would make the pages count as this process's."""
        source = plain(tensor).to(slot.view.dtype)
        data, done = bytes_of(source), 0
        while done < len(data):
            done += os.pwrite(self.file.fileno(), data[done:], slot.offset + done)

    def _changed(self) -> list[tuple[Slot, Tensor | None]]:
        return [(slot, slot.place.get()) for slot in self.slots.values()
                if slot.place and not slot.has_seen(slot.place.get())]

    def has_conflict(self) -> bool:
        """Whether the user has changed a tensor of which tc has a later value."""
        return any(slot.is_overtaken_in(x) for slot, x in self._changed())

    def take_changes(self) -> set[str]:
        """Moves into the file each tensor that is new, or that the user has changed, and returns their names."""
        changed = self._changed()
        stale = [(slot, x) for slot, x in changed if slot.is_overtaken_in(x)]
        for slot, tensor in stale:
            slot.note(tensor)
        if stale:
            raise Error(f"{stale[0][0].name} was changed while tc had a later value of it, so tc has kept its own: "
                        "call step.sync() before changing the model or the optimizer")
        for slot, tensor in changed:
            self._take(slot, torch.zeros((), dtype=slot.view.dtype).expand_as(slot.view) if tensor is None else tensor)
            slot.note(tensor)
            slot.is_behind = False
        if changed:
            self.release()
        return {slot.name for slot, _ in changed}

    def _take(self, slot: Slot, tensor: Tensor) -> None:
        if tensor.shape != slot.view.shape or tensor.dtype != slot.view.dtype and not slot.is_optimizers:
            raise Error(f"{slot.name} has changed its shape or its type: call tc.compile again")
        if tensor.data_ptr() != slot.view.data_ptr():
            self.write(slot, tensor)
        if tensor.dtype == slot.view.dtype:
            tensor.data = slot.view

    def publish(self, slots: Iterable[Slot], program: Program) -> None:
        """Gives the optimizer the states that tc has saved. The model's tensors are views of the file already."""
        for slot in slots:
            if slot.is_optimizers and slot.place:
                parameter = program.place_of(slot.name.partition(".")[2].rpartition(".")[0])
                own = parameter.get() if parameter and slot.place.key != "step" else None
                state = slot.view.detach()
                slot.place.holder()[slot.place.key] = state if own is None else state.to(own.dtype)
                slot.note(slot.place.get())

    def release(self) -> None:
        """Gives back the pages that PyTorch has read, and the memory that its tensors had."""
        for mapping in self._maps:
            mapping.madvise(mmap.MADV_DONTNEED)
        if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
            trim(0)
