"""Whether some annotators work at all, judged on the demo's frames. It is no measure of how well they do elsewhere."""

from collections.abc import Mapping

from groundmill.quality.labelled_set import LabelledSet
from groundmill.quality.metrics import BoxScore
from groundmill.settings.schema import DatasetSettings
from groundmill.simulator.truth import DEMO_DATASET

# Far below what the small models get. Random weights, swapped axes or a verifier that talks nonsense get near 0.
MIN_PROPOSED, MIN_KEPT, MIN_PRECISION = 0.5, 0.25, 0.6


def demo_frames() -> LabelledSet:
    """The first frame of each episode and camera, in which every object is in full view."""
    labelled = LabelledSet(DatasetSettings(name="demo", path=str(DEMO_DATASET), format="simulator"))
    labelled.blind = labelled.blind.model_copy(update={"cameras": ("*/0",)})
    return labelled


def shortfall(scores: Mapping[str, BoxScore]) -> str | None:
    kept = scores["decide"]
    if "proposed" not in scores or (scores["proposed"].recall.share or 0) < MIN_PROPOSED:
        return f"the detector boxed under {MIN_PROPOSED:.0%} of the objects"
    if (kept.recall.share or 0) < MIN_KEPT:
        return f"under {MIN_KEPT:.0%} of the objects were kept under their right names"
    if (kept.precision.share or 0) < MIN_PRECISION:
        return f"under {MIN_PRECISION:.0%} of the kept boxes are right"
    return None
