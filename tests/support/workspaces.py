"""Workspaces for tests, driven through the real command or in process."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager, nullcontext
from unittest import mock

import pytest

from groundmill.annotators.pipeline import PIPELINE
from groundmill.executor import INLINE
from groundmill.lake.commits import Lake
from groundmill.lake.index import connect
from groundmill.lake.labels import StageCache
from groundmill.settings.workspace import Workspace
from groundmill.tasks.cluster import Cluster
from groundmill.tasks.executors.stage_loop import StageLoop, run_pipeline
from groundmill.tasks.planning.plan import AnnotationJob
from tests import stand_ins
from tests.support.commands import READ_ON_IMPORT, run_in_process

STAGES = [stage.name for stage in PIPELINE]


class WorkspaceDriver:
    """A workspace whose models are the stand-ins and run without Ray, unless the settings say otherwise."""

    def __init__(self, folder, *datasets, prefect_url=None, **settings):
        self.folder = folder
        self.log_path = folder / "stand-ins.log"
        self.environment = {"STAND_IN_LOG": str(self.log_path)} | (
            {"PREFECT_API_URL": prefect_url} if prefect_url else {}
        )
        folder.mkdir(parents=True, exist_ok=True)
        self.settings = {}
        listed = [{"name": path.name, "path": str(path)} for path in datasets]
        quick = {"stages": stand_ins.STAGES, "training": {"on_release": False}, "executor": "inline"}
        self.configure(**({"datasets": listed} | quick | settings))

    def configure(self, **settings):
        self.settings |= settings
        (self.folder / "groundmill.yaml").write_text(json.dumps(self.settings))

    def start(self, *arguments, prefix=(), prelude="", **options):
        """In a new process. `prelude` is Python that runs before `main`, to shorten a wait."""
        program = ["-c", f"{prelude}\nfrom groundmill.cli import main; main()"] if prelude else ["-m", "groundmill"]
        command = [*prefix, sys.executable, *program, *map(str, arguments)]
        return subprocess.Popen(command, cwd=self.folder, env=os.environ | self.environment, text=True, **options)

    def run_apart(self, *arguments, status=0, **options):
        """For tests about the process itself."""
        process = self.start(*arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)
        stdout, stderr = process.communicate()
        return _checked(subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr), status)

    def run(self, *arguments, status=0):
        """In this process, unless its environment is one that only a new process would heed."""
        if any(name.startswith(READ_ON_IMPORT) for name in self.environment):
            return self.run_apart(*arguments, status=status)
        return _checked(run_in_process(arguments, self.folder, self.environment), status)

    def json(self, *arguments, status=0):
        return json.loads(self.run(*arguments, "--json", status=status).stdout)

    def database(self):
        return connect(Lake.of(Workspace.open(self.folder)))

    def sql(self, query):
        with self.database() as database:
            return database.execute(query).fetchall()

    def commits(self):
        return sorted((self.folder / "lake/commits").iterdir())

    def weights_written(self):
        """When each model in the lake was saved."""
        times = {path: path.stat().st_mtime_ns for path in (self.folder / "lake").rglob("*.safetensors")}
        assert times
        return times

    def take_log(self):
        lines = self.log_path.read_text().splitlines() if self.log_path.exists() else []
        self.log_path.unlink(missing_ok=True)
        return lines

    def scanned_job(self):
        job = AnnotationJob(Workspace.open(self.folder))
        job.scan()
        return job

    def annotate_in_process(self, until="decide", commit_each=False, executor=INLINE):
        """The product's own loop on the inline executor, without Prefect."""
        job = self.scanned_job()
        job.follow_reviews([])
        job.lake.adopt_plan(job.plan)
        stages = job.stages
        job.stages = stages[: [stage.name for stage in stages].index(until) + 1]
        with mock.patch("groundmill.lake.labels.COMMIT_EVERY_S", 0) if commit_each else nullcontext():
            run_pipeline(job, job.pending(job.plan, StageCache(job.lake, job.plan)), StageLoop(job.lake, executor))
        job.stages = stages
        return job


def _checked(finished, status):
    assert finished.returncode == status, finished.stderr
    assert "Traceback" not in finished.stderr, finished.stderr
    return finished


def stages_of(job, *names):
    return [stage for stage in job.stages if stage.name in names]


@contextmanager
def without_ray(mill):
    """Under the default executor, and failing the test if a command in this process starts Ray."""
    before = mill.settings["executor"]
    mill.configure(executor="ray")
    with mock.patch.object(Cluster, "start", side_effect=pytest.fail.Exception("Ray was started")):
        yield
    mill.configure(executor=before)
