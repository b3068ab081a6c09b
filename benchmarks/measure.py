"""Time whole processes. Every benchmark reports ratios to a peer measured in the same run."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

KMERDB = [sys.executable, "-m", "kmerdb"]


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_gb: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.cpu_seconds:.1f} CPU s, {self.peak_gb:.2f} GB"


def measure(*command: object, repeats: int = 1, stdin: object = None) -> Cost:
    """The fastest of some runs of a command, whose standard output is discarded."""
    return min((_once(command, stdin) for _ in range(repeats)), key=lambda cost: cost.seconds)


def _once(command: tuple[object, ...], stdin: object) -> Cost:
    # A child's peak memory starts at its parent's, so a small process must do the starting.
    with tempfile.NamedTemporaryFile("r") as usage:
        words = ["/usr/bin/time", "-f", "%U %S %M", "-o", usage.name, *map(str, command)]
        started = time.perf_counter()
        done = subprocess.run(words, stdin=stdin, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        seconds = time.perf_counter() - started
        if done.returncode:
            sys.exit(f"{' '.join(words[5:])} failed:\n{done.stderr.decode()[-2000:]}")
        user, system, kilobytes = map(float, usage.read().split())
    return Cost(seconds, user + system, kilobytes * 1024 / 1e9)


def report(what: str, result: object) -> None:
    print(f"{what}\t{result}", flush=True)


def parser(description: str | None) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("data", type=Path, help="the benchmark data: reads/, hogs/, homology/")
    arguments.add_argument("work", type=Path, help="a folder for inputs and results; it is reused")
    arguments.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    return arguments
