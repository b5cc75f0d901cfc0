"""The experiment's scores as Markdown tables, from the evaluations that its lakes hold. It asks no model.

python tables.py WORKSPACE...
"""

import sys
from collections.abc import Iterable, Sequence

from groundmill.evaluation.harness.models import CENTRE
from groundmill.evaluation.harness.results import Evaluated, compare
from groundmill.evaluation.harness.store import stored_results, with_scores
from groundmill.lake.commits import Lake
from groundmill.settings.workspace import Workspace

ROBOTS, ROBOAFFORD = "robot-grounding", "roboafford"
Evaluations = dict[tuple[str, str, bool], Evaluated]  # by run, benchmark and whether the images were wrong


def evaluations_in(lake: Lake) -> Evaluations:
    runs = {each["revision"]: each["release"] for each in lake.dataset("trainings").to_table().to_pylist()}
    results = (each for benchmark in (ROBOTS, ROBOAFFORD) for each in reversed(stored_results(lake, benchmark)))
    return {
        (runs.get(each.revision, each.model), each.benchmark, each.wrong_images): with_scores(lake, each)
        for each in results
    }


def gain(one: Evaluated, other: Evaluated | None) -> str:
    paired = compare(one, other) if other and other is not one else None
    return paired.difference.shown(sign="+") if paired else ""


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, row))} |")
    print()


def print_scores(benchmark: str, found: Evaluations) -> None:
    own = {run: each for (run, name, is_wrong), each in found.items() if name == benchmark and not is_wrong}
    rows = []
    for run, each in own.items():
        rivals = own[CENTRE], found.get((run, benchmark, True)), own.get("recordings")
        rows.append((run, each.result.shown, *(gain(each, rival) for rival in rivals)))
    print_table((benchmark, "Score", "Over the centre", "Over wrong images", "Over `recordings`"), rows)


def print_subsets(benchmark: str, found: Evaluations) -> None:
    own = {run + ", wrong images" * wrong: each for (run, name, wrong), each in found.items() if name == benchmark}
    rows = [
        (name, centre.questions, *(f"{each.result.subsets[name].value:.0f}" for each in own.values()))
        for name, centre in own[CENTRE].result.subsets.items()
    ]
    print_table(("Subset", "Questions", *own), rows)


def main(workspaces: Sequence[str]) -> None:
    found = {key: each for path in workspaces for key, each in evaluations_in(Lake.of(Workspace.open(path))).items()}
    for benchmark in (ROBOTS, ROBOAFFORD):
        print_scores(benchmark, found)
        print_subsets(benchmark, found)


if __name__ == "__main__":
    main(sys.argv[1:])
