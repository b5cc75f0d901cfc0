"""`kill -9` at a seeded moment of a run on a cluster, and what must hold after the same command is run again."""

import random
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil

from tests.stand_ins import STAGES
from tests.support.lerobot_writer import write_lerobot
from tests.support.processes import REPOSITORY, wait_until
from tests.support.ray_cluster import is_alive, ray_head
from tests.support.workspaces import WorkspaceDriver

VICTIMS = ("driver", "actor", "node")
_COMMIT_AT_ONCE = "from groundmill.lake import labels; labels.COMMIT_EVERY_S = 0"
_VIEWS = ("episodes", "frames", "detections", "segments", "concepts", "verdicts", "objects", "coverage", "roles")
_DONE_TWICE = "SELECT count(*) - count(DISTINCT key) FROM raw.results WHERE status = 'done'"


@dataclass(frozen=True)
class Mode:
    node_cpus: int
    episodes: int
    last_commit: int  # before which the kill falls
    prelude: str = ""
    detector: str = "Detector"


# In turn, the plan and each stage up to `recognise` make one commit. A short stream makes one, unless it is hurried.
MODES = {"in turn": Mode(1, 4, 6), "streaming": Mode(5, 12, 52, _COMMIT_AT_ONCE, "BatchingDetector")}


@dataclass
class Trial:
    victim: str
    after_s: float
    results_before: int  # committed when it was killed
    first_status: int
    faults: list[str]


def _wait_for_the_moment(mill, process, rng, last_commit):
    """Some seconds after one of its commits, so that it falls within the run however fast the machine is."""
    commits, delay_s = rng.randint(1, last_commit), rng.uniform(0, 3)
    for count, patience_s in ((commits, 600), (last_commit, delay_s)):
        deadline_s = time.monotonic() + patience_s
        while len(list(mill.folder.glob("lake/commits/*.json"))) < count:
            if process.poll() is not None or time.monotonic() > deadline_s:
                break
            time.sleep(0.02)


class Arena:
    """Every actor is on the second node."""

    def __init__(self, folder, cluster, prefect_url, mode):
        self._folder, self._cluster, self._prefect_url, self._mode = folder, cluster, prefect_url, mode
        self._dataset = write_lerobot(folder / "discs", mode.episodes)
        mill = self._mill("undisturbed")
        assert ("Annotated at" in mill.run("annotate").stderr) == (mode == MODES["streaming"])
        self._rows = self._rows_of(mill)

    def _mill(self, name):
        modules = {"modules": [str(REPOSITORY / "tests")]}
        mill = WorkspaceDriver(
            self._folder / name, self._dataset, prefect_url=self._prefect_url, cluster=modules, executor="ray"
        )
        mill.configure(stages=STAGES | {"detect": {"backend": f"tests.stand_ins:{self._mode.detector}"}})
        mill.environment |= self._cluster.variables
        return mill

    @contextmanager
    def _started(self, mill):
        """The clock starts with its first write, since until then a kill can harm nothing."""
        with (
            (mill.folder / "log").open("w") as log,
            mill.start("annotate", prelude=self._mode.prelude, stderr=log) as process,
        ):
            try:
                wait_until(lambda: (mill.folder / "lake/commits").exists() or process.poll() is not None, "a plan")
                yield process, time.monotonic()
            finally:
                process.kill()

    @staticmethod
    def _rows_of(mill):
        with mill.database() as database:
            return {view: database.execute(f"FROM {view} ORDER BY ALL").fetchall() for view in _VIEWS}

    def trial(self, seed):
        mill, victim, cluster = self._mill(f"seed-{seed}"), VICTIMS[seed % len(VICTIMS)], self._cluster
        with self._started(mill) as (process, started_s):
            _wait_for_the_moment(mill, process, random.Random(seed), self._mode.last_commit)
            while victim == "actor" and process.poll() is None and not self._kill_an_actor():
                time.sleep(0.02)
            after_s, missed = time.monotonic() - started_s, process.poll() is not None
            children = [] if missed else psutil.Process(process.pid).children(recursive=True)
            if victim == "driver":
                process.kill()
            elif victim == "node":
                cluster.kill_node()
            ((before,),) = mill.sql("SELECT count(*) FROM raw.results")
            if victim == "node":
                cluster.start_node(f"--num-cpus={self._mode.node_cpus}")
            status = process.wait(600)
        if status:
            mill.run("annotate")
        faults = [f"{view} differs" for view, rows in self._rows_of(mill).items() if rows != self._rows[view]]
        faults += ["committed work was done again"] * (mill.sql(_DONE_TWICE) != [(0,)])
        faults += ["the run had ended before the kill"] * missed
        with suppress(AssertionError):
            wait_until(lambda: not cluster.actors() and not any(map(is_alive, children)), "processes", timeout_s=60)
        faults += ["a process was left"] * bool(cluster.actors() or any(map(is_alive, children)))
        return Trial(victim, after_s, before, status, faults)

    def _kill_an_actor(self):
        with suppress(psutil.Error, IndexError):
            self._cluster.actors()[0].kill()
            return True
        return False


@contextmanager
def arena(folder, prefect_url, mode):
    with ray_head(cpus=0) as cluster:
        cluster.start_node(f"--num-cpus={MODES[mode].node_cpus}")
        yield Arena(folder, cluster, prefect_url, MODES[mode])
