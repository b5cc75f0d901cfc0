"""The `import` stage: a labelled image with its dataset's own labels. No model sees it."""

from groundmill.annotators.stage import FileStage
from groundmill.records.labels import EpisodeLabels


class ImportLabels(FileStage):
    name = "import"
    version = 2
    writes = (
        *("frames", "gripper_events", "arm_paths", "objects", "coverage"),
        *("expressions", "contacts", "conversations", "roles", "tracks"),
    )

    def annotate(self, labels: EpisodeLabels) -> None:
        self.sources[labels.dataset].import_into(labels)
