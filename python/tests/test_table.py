"""Export leaves out an argument that has its default, so each function of the table must have PyTorch's defaults."""

import ast
import re
from pathlib import Path

import torch

ROOT = Path(__file__).parents[2]
TABLE = (ROOT / "stdlib/pytorch.tl").read_text()
BUILT_IN = (ROOT / "stdlib/prelude.tl").read_text() + (ROOT / "docs/stdlib.md").read_text()
WORDS = {"none": None, "true": True, "false": False}


def listed(name: str) -> list[str]:
    return list(ast.literal_eval(re.findall(rf"^{name} = (\[.*?\])", TABLE, re.MULTILINE | re.DOTALL)[0]))


def defaults(parameters: str) -> dict[str, object]:
    pairs = re.findall(r'(\w+)(?: = (\[\]|[^,\s]+))?', parameters)
    return {name: eval(text, {**WORDS, "f32": None, "i32": None}) if text else ... for name, text in pairs}


def test_defaults_are_the_schemas() -> None:
    functions = {name: defaults(text) for name, text in re.findall(r"(?ms)^fn aten_(\w+)\((.*?)\) \{", TABLE)}
    for name in listed("built_in"):
        functions[name] = defaults(re.findall(rf"(?:`|fn ){name}\((.*?)\)", BUILT_IN)[0])
    ignored, wrong, compared = listed("ignored"), [], 0
    for schema in torch._C._jit_get_all_schemas():
        name = re.sub(r"(?<!_)_$", "", schema.name.removeprefix("aten::"))
        own = functions.get(f"{name}_{schema.overload_name or 'default'}", functions.get(name))
        if own is None or not any("Tensor" in str(r.type) for r in schema.returns):
            continue
        arguments = [a for a in schema.arguments[1:] if a.name not in ignored and not a.is_out]
        if any(("x" if a.name == "self" else a.name) not in own and not a.has_default_value() for a in arguments):
            continue  # the importer lists this overload as missing
        for a in arguments:
            if a.has_default_value() and a.name in own:
                compared += 1
                if not same(own[a.name], a.default_value):
                    wrong.append(f"{schema}: {a.name} = {own[a.name]}")
    assert not wrong and compared > 300, "\n".join(wrong)


def same(own: object, theirs: object) -> bool:
    if isinstance(theirs, list):  # an empty list is none, and one number stands for each axis
        return own in (None, []) if not theirs else all(item == own for item in theirs)
    return own in (theirs, ...) or (own, theirs) == (0, "valid")  # one without a default is listed as missing
