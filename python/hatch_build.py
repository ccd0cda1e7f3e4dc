"""Puts the compiler into the wheel. scripts/release names one; otherwise Go builds it from the clone."""

import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# The oldest systems that Go supports.
PLATFORM_TAGS = {
    "linux/amd64": "manylinux_2_17_x86_64",
    "linux/arm64": "manylinux_2_17_aarch64",
    "darwin/amd64": "macosx_12_0_x86_64",
    "darwin/arm64": "macosx_12_0_arm64",
}


def version() -> str:
    """The release's version as Python writes one: v1.2.3 is 1.2.3, and v1.2.3-4-gabc is 1.2.3+4.gabc."""
    release = os.environ.get("TC_RELEASE", "source")
    numbered = re.fullmatch(r"v(\d+(?:\.\d+)*)(.*)", release)
    number, rest = numbered.groups() if numbered else ("0", release)
    return "+".join(filter(None, [number, ".".join(re.findall(r"[A-Za-z0-9]+", rest))]))


class CompilerHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.folder = tempfile.TemporaryDirectory()
        if "TC_RELEASE" in os.environ:
            binary, platform = os.environ["TC_BINARY"], PLATFORM_TAGS[os.environ["TC_PLATFORM"]]
        else:
            binary, platform = self.build_compiler(), re.sub(r"[-.]", "_", sysconfig.get_platform())
        build_data["force_include"][binary] = "tc/bin/tc"
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")

    def build_compiler(self) -> str:
        if shutil.which("go") is None:
            raise RuntimeError("building tc needs Go, from https://go.dev/dl; a released wheel does not")
        binary = os.path.join(self.folder.name, "tc")
        subprocess.run(["go", "build", "-trimpath", "-o", binary, "./cmd/tc"], cwd=Path(self.root).parent, check=True,
                       env={**os.environ, "CGO_ENABLED": "0"})
        return binary

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.folder.cleanup()
