"""python -m tests.simulation [SEEDS [FIRST]] runs that many seeds on every core, and exits 1 if one fails."""

import sys
from collections import Counter
from multiprocessing import Pool

from tests.simulation.world import run_seed

if __name__ == "__main__":
    count, first = (int(argument) for argument in [*sys.argv[1:], *["10000", "0"][len(sys.argv) - 1 :]])
    totals, failed = Counter(), 0
    with Pool() as pool:
        for seed, counts, violation in pool.imap_unordered(run_seed, range(first, first + count), 10):
            totals += counts
            if violation:
                failed += 1
                print(f"seed {seed}: {violation}", flush=True)
    print(", ".join(f"{what} {times}" for what, times in sorted(totals.items())))
    print(f"{count - failed} of {count} seeds passed")
    sys.exit(bool(failed))
