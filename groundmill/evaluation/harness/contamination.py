"""Whether a model that groundmill trained has seen the images that it is to be scored on."""

from dataclasses import replace
from pathlib import Path

from groundmill.errors import BadInput
from groundmill.evaluation.benchmarks.ace_suite import SUITE, ByLmmsEval
from groundmill.evaluation.harness.models import EvalModel
from groundmill.models.refs import releases_behind
from groundmill.release.benchmark_names import spelt_as_one_of
from groundmill.release.exclusion.trained_on import benchmarks_trained_on, releases_at_hand
from groundmill.settings.workspace import Workspace
from groundmill.util.text_files import parse_json, read_text


def check_unseen(model: EvalModel, name: str, data: str | None, workspace: Workspace, *, allow_seen: bool) -> list[str]:
    """Returns the notes for its result."""
    config = Path(model.local.folder() if model.local else model.name, "config.json")
    if not (config.is_absolute() and config.is_file()):
        return []
    if not (titles := releases_behind(parse_json(read_text(config), model.name))):
        return []
    if (only_it := _listing_only(name, data, workspace)) is None:
        return [f"No copy of {name} is listed, so the model's training images were not compared with it."]
    folders = releases_at_hand(workspace, titles)
    try:
        seen = benchmarks_trained_on(only_it, folders.values())
    except BadInput as error:
        fault = f"The model's training images cannot be compared with {name}."
        if allow_seen:
            return [fault]
        raise BadInput(f"{fault} --allow-seen scores it all the same. {error}") from error
    if seen and not allow_seen:
        raise BadInput(
            f"{' '.join(seen)} {model.name} was trained on that, and would score too well. List the benchmark under "
            "evaluation.benchmarks, then release and train again; or give --allow-seen."
        )
    return [f"{each} The model was trained on it, and scores too well." for each in seen] + [
        f"The model was trained on release {title}, which is not in this lake and was not compared with {name}."
        for title in titles
        if title not in folders
    ]


def _listing_only(name: str, data: str | None, workspace: Workspace) -> Workspace | None:
    """So that the benchmark is hashed just as a release hashes it. None where its data is not at hand."""
    settings, is_handed_over = workspace.settings, isinstance(SUITE.get(name), ByLmmsEval)
    copies = [each for each in settings.benchmarks if is_handed_over and spelt_as_one_of([name], each.name) == name]
    if is_handed_over and not copies:
        return None
    evaluation = settings.evaluation.model_copy(update={"benchmarks": {name: data}})
    return replace(workspace, settings=settings.model_copy(update={"benchmarks": copies, "evaluation": evaluation}))
