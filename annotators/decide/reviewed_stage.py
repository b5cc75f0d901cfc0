"""What `decide` and `corrections` share: they run no model, and apply what people have said."""

from collections.abc import Mapping, Sequence
from typing import Self

from groundmill.annotators.stage import Stage, StageContext
from groundmill.records.review import Rejection, Review
from groundmill.settings.schema import Settings


class ReviewedStage(Stage):
    runs_in_driver = True
    needs_images = False

    def __init__(self, settings: Settings) -> None:
        self._settings = {dataset.name: settings.decide_for(dataset.name) for dataset in settings.datasets}
        # By dataset and episode.
        self.reviews: Mapping[tuple[str, str], Sequence[Review]] = {}
        self.rejections: Mapping[tuple[str, str], Sequence[Rejection]] = {}

    @classmethod
    def create(cls, context: StageContext) -> Self:
        return cls(context.workspace.settings)
