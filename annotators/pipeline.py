"""The stages in order. Keys, actor pools, plans and dry runs all follow from this list."""

import pkgutil
from collections.abc import Callable, Sequence

from groundmill.annotators.decide.corrections import Corrections
from groundmill.annotators.decide.stage import Decide
from groundmill.annotators.detect import Detect
from groundmill.annotators.import_labels import ImportLabels
from groundmill.annotators.keyframes.stage import Keyframes
from groundmill.annotators.model_stage import ModelStage
from groundmill.annotators.motion.stage import Motion
from groundmill.annotators.recognise import Recognise
from groundmill.annotators.segment.stage import Segmentation
from groundmill.annotators.stage import Stage, StageContext
from groundmill.annotators.verify import Verify
from groundmill.annotators.vocabulary import Vocabulary
from groundmill.errors import BadInput, one_line
from groundmill.settings.schema import Settings
from groundmill.util.hashing import digest

# A recording goes through these. A labelled image has `ImportLabels`, and `Corrections` if there are any.
PIPELINE: tuple[type[Stage], ...] = (Keyframes, Vocabulary, Detect, Segmentation, Recognise, Verify, Motion, Decide)
MODEL_STAGES = tuple(stage for stage in PIPELINE if issubclass(stage, ModelStage))
_OPERATING_SETTINGS = {"urls", "api_key_env", "python", "precision", "batch_size", "replicas", "gpu_share"}


def pipeline_of(settings: Settings) -> list[type[Stage]]:
    """With the workspace's own stages in their places."""
    stages = list(PIPELINE)
    for path in settings.own_stages:
        try:
            own = pkgutil.resolve_name(path)
        except Exception as error:  # whatever the user's module raises
            raise BadInput(f"own_stages: {path!r} cannot be imported ({error}).") from error
        stages.insert(_place_of(own, path, stages), own)
    return stages


def _place_of(own: object, path: str, stages: Sequence[type[Stage]]) -> int:
    if not (isinstance(own, type) and issubclass(own, Stage)):
        raise BadInput(f"own_stages: {path!r} is not a subclass of `groundmill.annotators.stage.Stage`.")
    names = [stage.name for stage in stages]
    if missing := getattr(own, "__abstractmethods__", None):
        raise BadInput(f"own_stages: {path!r} does not define {', '.join(sorted(missing))}.")
    if getattr(own, "name", "") in ("", ImportLabels.name, Corrections.name, *names):
        raise BadInput(f"own_stages: {path!r} needs a `name` that no other stage has.")
    if getattr(own, "after", None) not in names[:-1]:
        raise BadInput(f"own_stages: {path!r} needs `after` to be one of {', '.join(names[:-1])}.")
    place = names.index(own.after) + 1
    while stages[place] not in PIPELINE:  # those that follow the same stage keep their listed order
        place += 1
    tables = [table for stage in stages[:place] for table in stage.writes]
    for verb, wanted in (("reads", own.reads), ("writes", own.writes)):
        if isinstance(wanted, str) or not wanted or not set(wanted) <= set(tables):
            raise BadInput(
                f"own_stages: `{verb}` of {path!r} must be a tuple of tables that the stages before it write: "
                f"{', '.join(dict.fromkeys(tables))}."
            )
    if "detections" in own.writes and "segments" in tables and "segments" not in own.writes:
        raise BadInput(f"own_stages: {path!r} writes detections, so it must come before `segment` or write segments.")
    return place


def create_stage(stage_class: type[Stage], context: StageContext) -> Stage:
    """A mistake in a stage of the user's own is reported before any work starts."""
    if stage_class in PIPELINE:
        return stage_class.create(context)
    return _own_stage(stage_class, lambda: stage_class.create(context))


def _own_stage(stage_class: type[Stage], create: Callable[[], Stage]) -> Stage:
    try:
        digest(*(stage := create()).identity())
    except Exception as error:
        problem = f"{stage_class.name!r} cannot be created, or its `identity()` is not a list of JSON values"
        raise BadInput(f"own_stages: {problem} ({one_line(error)}).") from error
    return stage


def groups_of(stages: Sequence[Stage]) -> list[list[Stage]]:
    """For stages that run in turn. Each group runs in one pool of actors."""
    groups: list[list[Stage]] = []
    for stage in stages:
        if groups and stage.shares_actors_with(groups[-1][-1]):
            groups[-1].append(stage)
        else:
            groups.append([stage])
    return groups


def is_light(stage: Stage) -> bool:
    return not (stage.runs_a_model_here or stage.is_served)


def pools_of(stages: Sequence[Stage]) -> list[list[Stage]]:
    """For stages that run at the same time. Those with no model share the last pool, which so balances itself."""
    pools: list[list[Stage]] = []
    light = [stage for stage in stages if is_light(stage)]
    for stage in (stage for stage in stages if stage not in light):
        if pool := next((pool for pool in pools if stage.shares_actors_with(pool[-1])), None):
            pool.append(stage)
        else:
            pools.append([stage])
    return [*pools, light] if light else pools


def annotator_hash(settings: Settings) -> str:
    """Of the settings behind a recording's keys. Unlike the keys, it needs no dataset and no model."""
    stages = [stage.settings_in(settings).model_dump(exclude=_OPERATING_SETTINGS) for stage in MODEL_STAGES]
    created = [_own_stage(stage, stage) for stage in pipeline_of(settings) if stage not in PIPELINE]
    own = [[stage.name, stage.version, stage.identity()] for stage in created]
    return digest(settings.keyframes.model_dump(exclude_defaults=True), [*stages, *own])
