"""Runs a command, and prints its time and the most memory that it and all its children had at once.

    python bench/processes.py python python/examples/images.py pets --plain

Memory is the sum of the proportional set sizes, so a shared page counts once. It is sampled 20 times a second.
"""

import contextlib
import sys
import time

import psutil


def main() -> int:
    start, peak = time.perf_counter(), 0
    command = psutil.Popen(sys.argv[1:])
    while command.poll() is None:
        with contextlib.suppress(psutil.Error):  # a child has just ended
            peak = max(peak, sum(p.memory_full_info().pss for p in [command, *command.children(recursive=True)]))
        time.sleep(0.05)
    print(f"{time.perf_counter() - start:.1f} s in all; all processes peaked at {peak / 2**20:.0f} MiB")
    return int(command.returncode)


if __name__ == "__main__":
    sys.exit(main())
