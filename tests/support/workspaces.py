"""Workspaces for tests, driven through the real command or in process."""

import json
import os
import subprocess
import sys

from groundmill.annotators.decide.stage import decide
from groundmill.annotators.motion.stage import witness
from groundmill.annotators.stage_specs import load_stage
from groundmill.lake.commits import Lake
from groundmill.lake.index import connect
from groundmill.lake.labels import LabelWriter
from groundmill.lake.reviews import reviews_by_episode
from groundmill.lake.tables import StageResult
from groundmill.records.labels import STAGES, EpisodeLabels
from groundmill.settings.workspace import Workspace
from groundmill.tasks.planning.plan import AnnotationJob
from groundmill.tasks.worker import ReadingWorker, Work
from tests import stand_ins


class WorkspaceDriver:
    """A workspace whose models are the stand-ins, unless the settings say otherwise."""

    def __init__(self, folder, *datasets, prefect_url=None, **settings):
        self.folder = folder
        self.log_path = folder / "stand-ins.log"
        self.environment = {"STAND_IN_LOG": str(self.log_path)} | (
            {"PREFECT_API_URL": prefect_url} if prefect_url else {}
        )
        folder.mkdir(parents=True, exist_ok=True)
        self.settings = {}
        listed = [{"name": path.name, "path": str(path)} for path in datasets]
        self.configure(
            **({"datasets": listed, "stages": stand_ins.STAGES, "training": {"on_release": False}} | settings)
        )

    def configure(self, **settings):
        self.settings |= settings
        (self.folder / "groundmill.yaml").write_text(json.dumps(self.settings))

    def start(self, *arguments, prefix=(), **options):
        command = [*prefix, sys.executable, "-m", "groundmill", *map(str, arguments)]
        return subprocess.Popen(command, cwd=self.folder, env=os.environ | self.environment, text=True, **options)

    def run(self, *arguments, status=0, prefix=()):
        process = self.start(*arguments, prefix=prefix, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        stdout, stderr = process.communicate()
        assert process.returncode == status, stderr
        assert "Traceback" not in stderr, stderr
        return subprocess.CompletedProcess(arguments, status, stdout, stderr)

    def json(self, *arguments, status=0):
        return json.loads(self.run(*arguments, "--json", status=status).stdout)

    def database(self):
        """In process, because the command takes seconds to start."""
        return connect(Lake.of(Workspace.open(self.folder)))

    def sql(self, query):
        with self.database() as database:
            return database.execute(query).fetchall()

    def take_log(self):
        lines = self.log_path.read_text().splitlines() if self.log_path.exists() else []
        self.log_path.unlink(missing_ok=True)
        return lines

    def scanned_job(self):
        job = AnnotationJob(Workspace.open(self.folder))
        job.scan()
        return job

    def annotate_in_process(self, until="decide", commit_each=False):
        """Fills the lake without Ray or Prefect."""
        job = self.scanned_job()
        functions = {stage: load_stage(spec) for stage, spec in job.specs.items()}
        functions["witness"] = lambda labels, key: witness(job.sources[labels.dataset], labels)
        job.follow_reviews([])
        job.lake.adopt_plan(job.plan)
        reviews = reviews_by_episode(job.lake)
        functions["decide"] = lambda labels, key: decide(
            labels, job.settings.decide_for(labels.dataset), reviews.get((labels.dataset, labels.episode), ())
        )
        functions = {stage: run for stage, run in functions.items() if STAGES.index(stage) <= STAGES.index(until)}
        with LabelWriter(job.lake) as writer:
            step = writer.commit if commit_each else lambda: None
            for planned in (each for each in job.plan if each.stage_keys and not each.out_of_reach):
                labels, keys = EpisodeLabels(planned.dataset, planned.episode), planned.stage_keys
                labels.listed_names = job.sources[planned.dataset].reader.settings.vocabulary or ()
                (result,) = ReadingWorker(job.sources, job.settings.keyframes).run(Work(labels, keys)).results
                writer.add(result, labels)
                for stage, function in (
                    functions.items() if (result.stage, result.status) == ("keyframes", "done") else ()
                ):
                    step()
                    function(labels, keys[stage])
                    writer.add(StageResult(planned.dataset, planned.episode, stage, keys[stage], "done"), labels)
                step()
        return job
