"""Runs the compiler as a child process. internal/driver/serve has the other end of its protocol."""

import ctypes
import json
import os
import signal
import subprocess
import sys
import tempfile
import warnings
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any, TypeVar

import torch
from torch import Tensor

T = TypeVar("T")
Json = dict[str, Any]

# As safetensors names them.
DTYPE_NAMES = {
    torch.bool: "BOOL", torch.uint8: "U8", torch.int8: "I8", torch.int16: "I16", torch.uint16: "U16",
    torch.int32: "I32", torch.int64: "I64", torch.float16: "F16", torch.bfloat16: "BF16", torch.float32: "F32",
    torch.float64: "F64",
}
DTYPES = {name: dtype for dtype, name in DTYPE_NAMES.items()}


class Error(RuntimeError):
    """What tc refuses, or cannot do, with its message."""


def binary() -> str:
    return os.environ.get("TC_BINARY") or str(Path(__file__).with_name("bin") / "tc")


def main() -> None:
    """The command `tc`."""
    os.execv(binary(), ["tc", *sys.argv[1:]])


def bytes_of(tensor: Tensor) -> memoryview:
    """The memory of a contiguous tensor on the CPU, which must outlive the result."""
    return memoryview((ctypes.c_ubyte * tensor.nbytes).from_address(tensor.data_ptr()))


def plain(tensor: Tensor) -> Tensor:
    return tensor.detach().cpu().contiguous()


def _end(child: "subprocess.Popen[bytes]", owner: int) -> None:
    if os.getpid() == owner and child.poll() is None:  # a forked worker has a copy of the handle
        os.killpg(child.pid, signal.SIGKILL)
        child.wait()


class Process:
    """A running `tc`. It ends with this object, and with this process."""

    def __init__(self, arguments: Sequence[str], files: Sequence[int] = ()) -> None:
        self._messages = tempfile.TemporaryFile()  # noqa: SIM115 (`kill` closes it)
        self._read = 0
        # In a session of its own, Ctrl-C does not reach it: what it has trained can still be fetched.
        self._child = subprocess.Popen(
            [binary(), *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._messages,
            pass_fds=files, start_new_session=True, env={**os.environ, "TC_PARENT": str(os.getpid())})
        assert self._child.stdin and self._child.stdout
        self._to: IO[bytes] = self._child.stdin
        self._from: IO[bytes] = self._child.stdout
        # Signals interrupt only the main thread, so an exchange on another is never left half done.
        self._thread = ThreadPoolExecutor(1, "tc")
        self._owner = os.getpid()
        self._finalizer = weakref.finalize(self, _end, self._child, self._owner)

    @property
    def is_ours(self) -> bool:
        """False once it has been killed, and in a forked worker."""
        return self._finalizer.alive and os.getpid() == self._owner

    def kill(self) -> None:
        """Closing its input would not end it, since a DataLoader's workers may hold copies of that pipe."""
        self._finalizer()
        self._thread.shutdown()
        for file in self._from, self._messages:
            file.close()
        try:
            self._to.close()
        except BrokenPipeError:  # a request was still on its way
            pass

    def output(self) -> str:
        """Waits for a command to end, and returns what it has printed."""
        try:
            text = self._wait(self._from.read)
            self._check(self._child.wait() == 0)
            return text.decode()
        finally:
            self.kill()

    def ask(self, request: Json | None, inputs: Sequence[Tensor] = ()) -> tuple[Json, list[Tensor]]:
        """Sends a request, unless it is None, and returns the reply with its tensors."""
        reply, results = self._wait(self._exchange, request, [plain(x) for x in inputs])
        self._check(not reply["failed"])
        return reply, results

    def _wait(self, work: Callable[..., T], *arguments: object) -> T:
        return self._thread.submit(work, *arguments).result()

    def _exchange(self, request: Json | None, inputs: list[Tensor]) -> tuple[Json, list[Tensor]]:
        try:
            if request is not None:
                self._to.write(json.dumps(request).encode() + b"\n")
                for x in inputs:
                    self._to.write(bytes_of(x))
                self._to.flush()
            reply = json.loads(self._from.readline())
            results = [torch.empty(r["shape"], dtype=DTYPES[r["dtype"]], device="cpu")
                       for r in reply.get("results", [])]
            if all(self._from.readinto(bytes_of(y)) == y.nbytes for y in results):  # type: ignore[attr-defined]
                return reply, results
        except (BrokenPipeError, json.JSONDecodeError):
            pass
        self._child.wait()
        return {"failed": True}, []

    def _check(self, succeeded: bool) -> None:
        """Turns what tc has said since the last time into an exception, or else a warning."""
        file = self._messages.fileno()
        said = os.pread(file, os.fstat(file).st_size - self._read, self._read)
        self._read += len(said)
        message, code = said.decode(errors="replace").strip(), self._child.returncode
        if not succeeded and code is not None and code < 0:
            raise Error(f"{message}\ntc was ended by {signal.Signals(-code).name}, perhaps for lack of memory; "
                        "the model has the values of the last sync()".strip())
        if not succeeded:
            raise Error(message.removeprefix("error: ") or f"tc has ended with the status {code}")
        if message and not message.startswith("wrote "):
            warnings.warn(message.removeprefix("warning: "), stacklevel=2)
