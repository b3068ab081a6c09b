"""What one core pays for a random cache line of an array the size of the seed index."""

import time

import numpy as np
from measure import report

from kmerdb.kernels.jit import kernel

SIZE, LOADS = 1 << 29, 10_000_000


@kernel
def wander(array, is_dependent):
    """A dependent load's address needs the load before; independent ones can overlap."""
    state = total = 0
    for _ in range(LOADS):
        value = np.int64(array[(state >> 20) & (SIZE - 1)])
        state = state * 6364136223846793005 + 1442695040888963407
        if is_dependent:
            state += value
        total += value
    return total


def main():
    array = np.ones(SIZE, np.uint8)
    wander(array, False)
    for name, is_dependent in ("dependent", True), ("independent", False):
        started = time.perf_counter()
        wander(array, is_dependent)
        report(f"{name} load", f"{(time.perf_counter() - started) / LOADS * 1e9:.1f} ns")


if __name__ == "__main__":
    main()
