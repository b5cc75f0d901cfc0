"""Seeded `kill -9`s of the driver, an actor or a node. The models are the tests' stand-ins, and they stream.

python -m benchmarks.kills [KILLS] ["in turn"], in the repository's root.
"""

import os
import sys
import tempfile
from pathlib import Path

from tests.support.kill_harness import arena
from tests.support.processes import prefect_server


def main() -> None:
    kills, failed = int(sys.argv[1]) if len(sys.argv) > 1 else 20, 0
    mode = sys.argv[2] if len(sys.argv) > 2 else "streaming"
    os.environ["PYTHONPATH"] = str(Path.cwd())
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["PREFECT_HOME"] = f"{scratch}/prefect"
        with prefect_server(Path(scratch, "server")) as url, arena(Path(scratch), url, mode) as ring:
            for seed in range(kills):
                trial = ring.trial(seed)
                failed += bool(trial.faults)
                print(
                    f"seed {seed}: {trial.victim} after {trial.after_s:.1f} s and {trial.results_before} results; "
                    f"{'run again' if trial.first_status else 'the run went on'}; "
                    f"{', '.join(trial.faults) or 'same rows'}",
                    flush=True,
                )
    print(f"{kills - failed} of {kills} gave the same rows, with no committed work redone and no process left.")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
