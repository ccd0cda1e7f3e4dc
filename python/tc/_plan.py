"""`plan`, and the report that it returns."""

import html
import json
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from ._export import Batch, Function
from ._process import Process
from ._program import Options, Program, flags

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Plan(Mapping[str, Any]):
    """What a step's arena holds. It prints as the report, has the keys of `tc plan --json`, and shows as the page."""

    def __init__(self, program: Program, more: list[str]) -> None:
        self._program = program  # which owns the files
        self._arguments = ["plan", *program.arguments(program.text()), *more]
        self.data: dict[str, Any] = json.loads(self._print("--json", "--with-text"))
        self._text: str = self.data.pop("text")

    def _print(self, *more: str) -> str:
        return Process([*self._arguments, *more]).output()

    def __getitem__(self, key: str) -> Any:
        return self.data[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.data)

    def __len__(self) -> int:
        return len(self.data)

    def __repr__(self) -> str:
        return self._text

    @property
    def arena_bytes(self) -> int:
        return int(self.data["arena_bytes"])

    def why(self, what: str) -> str:
        """Why the tensors of a line, such as "train.py:24", or of a module, such as "model.layers.0", are kept."""
        return self._print(f"--why={what}")

    def tradeoff(self) -> str:
        """A table of budgets against extra time."""
        return self._print("--tradeoff")

    def html(self) -> str:
        """The plan's page, which needs no network."""
        path = self._program.new_file(".html")
        self._print(f"--html={path}")
        return path.read_text(encoding="utf-8")

    def _repr_html_(self) -> str:
        return f'<iframe srcdoc="{html.escape(self.html())}" style="width: 100%; height: 60em; border: 0"></iframe>'


def plan(model: nn.Module, loss: Function, optimizer: torch.optim.Optimizer, example: Any, *, gpu: str | None = None,
         **options: "Unpack[Options]") -> Plan:
    """Plans the step that `compile` would make. It reads no weights, so the model may be on the meta device."""
    program = Program(model, optimizer, options)
    program.variant(loss, Batch.of(example, loss), True)
    return Plan(program, flags({"gpu": gpu}))
