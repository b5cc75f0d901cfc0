"""The `scaffold-specialise-reconcile` flow: ACE-Brain-0's way to one model that is good at several domains."""

from collections.abc import Sequence
from pathlib import Path

from prefect import flow

from groundmill.errors import BadInput
from groundmill.evaluation.benchmarks.held_out import can_be_scored
from groundmill.flows.build_release import build_release
from groundmill.flows.studies import Gpus
from groundmill.lake.files import Storage
from groundmill.lake.releases import find_release, latest_releases
from groundmill.release.recipe import load_recipe
from groundmill.settings.profiles import training_settings
from groundmill.settings.schema import Profile
from groundmill.settings.training import MergeMethod
from groundmill.settings.workspace import Workspace
from groundmill.tasks import train
from groundmill.tasks.artifacts import leave_reconciliation
from groundmill.tasks.reconcile import Stages, held_out_of_all
from groundmill.training.data.samples import CAN_BE_SCORED, count_training_samples
from groundmill.training.report import write_reconciliation_report
from groundmill.training.studies import Reconciliation
from groundmill.util.hashing import digest
from groundmill.util.progress import log


@flow(name="scaffold-specialise-reconcile", persist_result=False)
def reconcile(
    experts: list[str],
    general: str | None = None,
    spatial: str | None = None,
    embodied: str | None = None,
    methods: list[MergeMethod] | None = None,
    grpo: bool = True,
    baselines: bool = True,
    workspace: str | None = None,
    profile: Profile | None = None,
    gpus: Gpus | None = None,
) -> Reconciliation:
    """Trains an expert for each domain, merges them, tunes the result, and scores every stage in one table.

    Args:
        experts: A release for each domain. Each is NAME or NAME@VERSION, and is built from its recipe if need be.
        general: A release to tune on first.
        spatial: The release of the scaffold, from which every domain's expert starts.
        embodied: A release to tune the merged model on.
        methods: The merges to compare. Training goes on from the first. By default, wudi.
        grpo: End with GRPO on all the releases but the general one.
        baselines: Also train on the same releases jointly, and one after another.
        workspace: The folder that holds groundmill.yaml.
        profile: The model profile for this run, in place of the workspace's own.
        gpus: The most GPUs to use.
    """
    opened = Workspace.open(workspace, profile)
    loss = None if "loss" in opened.settings.training.model_fields_set else "square"
    settings = training_settings(opened.settings, gpus=gpus, loss=loss)
    chosen: list[MergeMethod] = list(dict.fromkeys(methods or ["wudi"]))
    merged_names = [*filter(None, [spatial]), *experts]
    names = [*filter(None, [general]), *merged_names, *filter(None, [embodied])]
    if len(merged_names) < 2:
        raise BadInput("A merge takes at least two experts, of which the spatial one may be one.")
    if len({name.partition("@")[0] for name in names}) < len(names):
        raise BadInput("Each stage needs a release of its own, and one is named twice.")
    models = {"base": train.base_model(opened, settings)}
    releases = _published(opened, names)
    scorable = [folder for folder in releases.values() if can_be_scored(folder)]
    train.check_not_trained_on(scorable, list(releases.values()))
    if not (
        benchmarks := ([held_out_of_all(opened, scorable)] if scorable else []) + train.benchmarks_for(opened, None)
    ):
        raise BadInput("Nothing to score on: no release has a validation split, and evaluation.benchmarks is empty.")
    reinforced = [releases[name] for name in names if name != general] if grpo else []
    if grpo and not any(count_training_samples(folder, CAN_BE_SCORED) for folder in reinforced):
        raise BadInput(
            "GRPO needs training questions that a rule can score, and these releases have none: use --no-grpo."
        )
    with train.turn_to_train(opened) as cluster:
        stages, root = Stages(opened, cluster, settings), models["base"]
        if general:
            root = models["general"] = stages.tuned(root, [releases[general]])
        scaffold = root
        if spatial:
            scaffold = models["spatial"] = stages.tuned(root, [releases[spatial]])
        specialists = {f"expert {name}": stages.tuned(scaffold, [releases[name]]) for name in experts}
        merging = [*([scaffold] if spatial else []), *specialists.values()]
        models |= specialists | {f"merged by {each}": stages.merged(root, merging, each) for each in chosen}
        latest = models[f"merged by {chosen[0]}"]
        if embodied:
            latest = models["embodied"] = stages.tuned(latest, [releases[embodied]])
        if grpo:
            models["GRPO"] = stages.tuned(latest, reinforced, is_grpo=True)
        if baselines:
            jointly, in_turn = [[releases[name] for name in merged_names]], [[releases[name]] for name in merged_names]
            for stage, mixes in (("joint", jointly), ("sequential", in_turn)):
                models[stage] = root
                for mix in mixes + ([[releases[embodied]]] if embodied else []):
                    models[stage] = stages.tuned(models[stage], mix)
        found = Reconciliation(stages=stages.scored(models, benchmarks))
    unscored = []
    for name in (name for name in names if releases[name] not in scorable):
        unscored.append(f"{name} has no held-out question that a rule can score.")
        log(unscored[-1])
    found.notes = list(dict.fromkeys([*unscored, *(note for each in benchmarks for note in each.notes), *stages.notes]))
    path = opened.folder / "reports" / f"reconcile-{digest([each.revision for each in models.values()])[:12]}.html"
    found.report = str(path)
    write_reconciliation_report(path, found)
    leave_reconciliation(found)
    return found


def _published(workspace: Workspace, names: Sequence[str]) -> dict[str, Path]:
    storage = Storage.of(workspace)
    unbuilt = [name for name in names if "@" not in name and name not in latest_releases(storage)]
    folders = {name: find_release(storage, name) for name in names if name not in unbuilt}
    for name in unbuilt:  # a wrong name should stop the run before any is built
        load_recipe(workspace, name)
    for name in unbuilt:
        folders[name] = build_release(name, str(workspace.folder), profile=workspace.settings.profile, train=False)
    for folder in folders.values():
        train.trainable_manifest(folder)
    train.check_free_of_benchmarks(workspace, list(folders.values()))
    return {name: folders[name] for name in names}
