"""`show`: one sample, frame or episode, drawn and explained."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from groundmill.cli.options import JsonFlag, argument, flag, option
from groundmill.cli.output import print_json, print_table
from groundmill.cli.release import release_folder
from groundmill.errors import BadInput
from groundmill.settings.workspace import Workspace

if TYPE_CHECKING:
    from PIL import Image

    from groundmill.lake.commits import Lake
    from groundmill.lake.tables import PlannedEpisode
    from groundmill.review.ids import Found
    from groundmill.viewing.published import Release

Described = Mapping[str, Any]  # as --json prints it


def show(
    subject: Annotated[
        str, argument("ID", "Of a sample, answer, frame or object; SAMPLE_ID:TURN; or DATASET/EPISODE.")
    ],
    release: Annotated[
        str | None, option("NAME", "The release, NAME@VERSION or folder, in place of the newest.")
    ] = None,
    episode: Annotated[bool, flag("--episode", "Show the whole episode that the id is from.")] = False,
    every_question: Annotated[bool, flag("--all", "List each question not asked, and not one for each cause.")] = False,
    out: Annotated[Path | None, option("FILE", "The .png or, for an episode, the .rrd file to write.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Draw a sample with its evidence, explain a frame, or write an episode for Rerun."""
    from groundmill.lake.commits import Lake
    from groundmill.review.ids import find
    from groundmill.viewing.published import Release

    is_episode = episode or "/" in subject
    suffix = ".rrd" if is_episode else ".png"
    if out and (out.suffix.lower() != suffix or out.is_dir()):
        raise BadInput(f"--out must be a {suffix} file.")
    lake = Lake.of(workspace := Workspace.open())
    folder = release_folder(release) if release else None
    found = None if "/" in subject else find(lake, subject, folder)
    if found and found.release and not folder:
        folder = release_folder(found.release)
    releases = iter([Release(folder)]) if folder else _latest_releases(lake)
    if is_episode or not found:
        planned = _planned(lake, f"{found.dataset}/{found.episode}" if found else subject)
        name = re.sub(r"[^\w.-]+", "-", f"{planned.dataset}-{planned.episode}")[:120]
        described = _episode(out := out or _default_path(workspace, name, suffix), workspace, lake, planned, releases)
    else:
        described, image = (
            _sample(found, next(releases)) if found.turns else _frame(lake, found, releases, bool(release))
        )
        _save(image, out := out or _default_path(workspace, found.id, suffix))
        described["rejections"] = _rejections(lake, found)
    if as_json:
        print_json(described | {"path": str(out)})
        return
    if is_episode or not found:
        _print_episode(described, out)
        return
    _print_sample(described) if found.turns else _print_frame(described, found, every_question)
    for each in described["rejections"]:
        print(f"Rejected by {each['reviewer']}: {each['kind']} {each['rejected_id']}. {each['reason']}".strip())
    print(f"Drawn in {out}")


def _default_path(workspace: Workspace, name: str, suffix: str) -> Path:
    return workspace.folder / "reports" / f"show-{name}{suffix}"


def _save(image: "Image.Image", path: Path) -> None:
    from groundmill.util.atomic import atomic_file

    with atomic_file(path) as draft:
        image.save(draft, "png", compress_level=3)


def _latest_releases(lake: "Lake") -> Iterator["Release"]:
    """The newest first. One in a bucket is downloaded only when it is reached."""
    from groundmill.lake.releases import latest_releases, published_at
    from groundmill.viewing.published import Release

    latest = latest_releases(lake.storage).values()
    for path in sorted(latest, key=lambda path: published_at(lake.storage, path), reverse=True):
        yield Release(lake.storage.download(path))


def _planned(lake: "Lake", name: str) -> "PlannedEpisode":
    plan = lake.plan()
    if found := next((each for each in plan if f"{each.dataset}/{each.episode}" == name), None):
        return found
    if near := [each for each in plan if name.startswith(f"{each.dataset}/")]:
        raise BadInput(f"The lake has no episode {name}. That dataset's first is {near[0].dataset}/{near[0].episode}.")
    datasets = ", ".join(dict.fromkeys(each.dataset for each in plan)) or "none"
    raise BadInput(f"{name} is not DATASET/EPISODE for any of the lake's datasets: {datasets}.")


def _sample(found: "Found", release: "Release") -> "tuple[dict[str, Any], Image.Image]":
    from groundmill.viewing.show import sample

    answers = sample.answers_of(found, release)
    return sample.describe(answers, release), sample.draw(answers)


def _frame(
    lake: "Lake", found: "Found", releases: "Iterable[Release]", as_published: bool
) -> "tuple[dict[str, Any], Image.Image]":
    from groundmill.viewing.show.frame import explain

    explained = explain(lake, found, releases, as_published=as_published)
    return explained.described, explained.draw(found.id)


def _episode(
    path: Path, workspace: Workspace, lake: "Lake", planned: "PlannedEpisode", releases: "Iterable[Release]"
) -> dict[str, Any]:
    from groundmill.viewing.show.episode import import_rerun, write_episode

    import_rerun()  # before any slow work
    held = ((each.manifest.title, each.episode(*planned.id).turns) for each in releases)
    title, turns = next((each for each in held if each[1]), (None, []))
    return write_episode(path, workspace, lake, planned, turns) | {"release": title}


def _rejections(lake: "Lake", found: "Found") -> list[dict[str, Any]]:
    """Those of its frames and their objects, and for a sample those of its own answers."""
    from groundmill.lake.rejections import rejections_in_force

    queries = {turn.query for turn in found.turns}
    rows = (
        each
        for each in rejections_in_force(lake)
        if set(each.frame_ids) & set(found.frame_ids) and (not (each.query and queries) or each.query in queries)
    )
    fields = ("rejected_id", "kind", "reviewer", "reason")
    return list({each.rejected_id: {field: getattr(each, field) for field in fields} for each in rows}.values())


def _print_where(frame: Described) -> None:
    where = f"{frame['dataset']}/{frame['episode']}, {frame['camera']}, frame {frame['frame_index']}"
    print(f"Frame {frame['frame_id']}: {where} ({frame['reason']})")
    if frame["copy_of"]:
        print(f"It is an augmented copy of frame {frame['copy_of']}.")
    if frame["instruction"]:
        print(f"Instruction: {frame['instruction']}")


def _name(each: Described) -> str:
    return each["label"] or ("no name" if each["kind"] == "thing" else each["kind"])


def _print_sample(described: Described) -> None:
    print(f"Sample {described['sample_id']} of {described['release']}, in the split {described['split']}")
    for frame in described["frames"]:
        _print_where(frame)
    for each in described["answers"]:
        print(f"\nTurn {each['turn']}, {each['family']}, answer {each['answer_id']}\n{each['question']}")
        print(f"-> {each['answer']}")
        for cited in each["evidence"]:
            part, origin = "reference" if cited["is_reference"] else "evidence", cited["origin"]
            source = f"a model, at {cited['score']:.2f}" if origin == "model" else f"the {origin}"
            print(f"   {part}: {_name(cited)}, object {cited['object_id']}, labelled by {source}")
        print(f"   It fails its check: {each['fault']}." if each["fault"] else "   It agrees with its evidence.")
    print()


def _print_frame(described: Described, found: "Found", every_question: bool) -> None:
    """For an object, only what concerns that object."""
    objects, asked, unasked = described["objects"], described["asked"], described["unasked"]
    numbers = {each["object_id"]: number for number, each in enumerate(objects, 1)}

    def called(each: Described) -> str:
        hints = f" (or {', '.join(each['other_names'])})" if each["other_names"] else ""
        number = f"#{numbers[each['object_id']]}" if each["object_id"] in numbers else each["object_id"]
        return f"{number} {_name(each)}{hints}"

    def verdict(each: Described) -> str:
        rivals = ", ".join(called(described["objects"][numbers[other] - 1]) for other in each["rivals"])
        return "kept" if each["kept"] else f"{each['drop_reason']}: {each['why']}" + f": {rivals}" * bool(rivals)

    if found.object:
        objects = [each for each in objects if each["object_id"] == found.id]
        asked = [each for each in asked if found.id in each["object_ids"]]
        unasked = [row for row in unasked if any(each["object_id"] == found.id for each in row["rivals"])]
    _print_where(described)
    print(f"\nObjects, as {'the lake' if described['labels_from'] == 'lake' else described['labels_from']} has them:")
    rows = ((called(each), each["object_id"], f"{each['score']:.2f}", verdict(each)) for each in objects)
    print_table(("object", "id", "score", "verdict"), rows)
    if not described["release"]:
        print("No release has considered this frame, so it has no questions yet.")
        return
    print(f"Asked{' about it' if found.object else ''} in {described['release']}: {len(asked):,}")
    if asked:
        print_table(("answer id", "question", "answer"), ((e["answer_id"], e["question"], e["answer"]) for e in asked))
    print(f"Not asked{' because of it' if found.object else ''}: {len(unasked):,}")
    causes: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for row in sorted(unasked, key=lambda row: (not row["rivals"], row["reason"])):
        causes[f"{row['reason']}: {row['why']}", ", ".join(map(called, row["rivals"]))].append(row["question"])
    if causes and every_question:
        print_table(("question", "why", "rivals"), ((each, *cause) for cause, own in causes.items() for each in own))
    elif causes:
        print_table(
            ("count", "such as", "why", "rivals"), ((len(own), own[0], *cause) for cause, own in causes.items())
        )


def _print_episode(described: Described, path: Path) -> None:
    counts = ", ".join(
        f"{key.replace('_', ' ')}: {described[key]:,}" for key in ("keyframes", "video_frames", "tracks")
    )
    questions = f"{described['questions']:,} of {described['release']}" if described["release"] else "none in a release"
    print(f"Cameras: {len(described['cameras'])}, {counts}, grippers: {len(described['grippers'])}.")
    print(f"Questions: {questions}.")
    print(f"Open it with: rerun analytics disable && rerun {shlex.quote(str(path))}")
