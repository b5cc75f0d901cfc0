"""The key of each stage's result: a hash of everything that changes it."""

from collections.abc import Callable, Iterator, Mapping

from groundmill.annotators.decide.confidence import shipped_calibrations
from groundmill.annotators.stage_specs import StageSpec, stage_settings
from groundmill.lake.tables import PlannedEpisode
from groundmill.names import LEXICON_HASH
from groundmill.names.lexicon import common_objects
from groundmill.settings.profiles import ANNOTATOR_STAGES
from groundmill.settings.schema import DecideSettings, Settings
from groundmill.sources import Source
from groundmill.sources.labelled.source import LabelledSource
from groundmill.util.hashing import digest

# Raise a stage's number when a change to its code changes its output. That stage and the later ones then run again.
# A backend has a version of its own.
STAGE_VERSIONS = {
    "keyframes": 1,
    "vocabulary": 1,
    "detect": 1,
    "segment": 1,
    "recognise": 1,
    "verify": 1,
    "witness": 1,
    "decide": 4,
    "import": 2,
}
_OPERATING_SETTINGS = {"urls", "api_key_env", "python", "precision", "batch_size", "replicas", "gpu_share"}


def annotator_hash(settings: Settings) -> str:
    stages = [stage_settings(settings, stage).model_dump(exclude=_OPERATING_SETTINGS) for stage in ANNOTATOR_STAGES]
    return digest(settings.keyframes.model_dump(exclude_defaults=True), stages)


def stage_keys(
    source: Source, specs: Mapping[str, StageSpec], settings: Settings
) -> Callable[[PlannedEpisode], Iterator[tuple[str, str]]]:
    """Each key covers the one before it, so a change reruns its own stage and those after it."""
    if isinstance(source, LabelledSource):
        return lambda planned: iter([("import", digest("import", STAGE_VERSIONS["import"], _episode_of(planned)))])
    dataset, reading = source.reader.settings, (source.identity, settings.keyframes.model_dump())
    identities = {stage: spec.identity for stage, spec in specs.items()}

    def keys_of(planned: PlannedEpisode) -> Iterator[tuple[str, str]]:
        key = digest("keyframes", STAGE_VERSIONS["keyframes"], _episode_of(planned), *reading)
        yield "keyframes", key
        for stage, identity in identities.items():
            key = digest(stage, STAGE_VERSIONS[stage], identity, key)
            if stage == "vocabulary" and dataset.vocabulary:
                key = digest(key, sorted(set(dataset.vocabulary)))
            yield stage, key
        yield "witness", digest("witness", STAGE_VERSIONS["witness"], key)

    return keys_of


def _episode_of(planned: PlannedEpisode) -> list[str | None]:
    return [planned.dataset, planned.episode, planned.fingerprint]


def decide_identity(settings: DecideSettings) -> str:
    words = LEXICON_HASH, common_objects().broader, sorted(common_objects().parts)
    shipped = [each.model_dump() for each in shipped_calibrations() if each]
    return digest("decide", STAGE_VERSIONS["decide"], words, shipped, settings.model_dump())
