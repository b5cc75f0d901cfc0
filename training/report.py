"""The HTML reports of a training run and of a study."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from groundmill.training.job import StepLog
from groundmill.training.studies import Reconciliation, Study, TrainedModel
from groundmill.util.html import data_url, write_page

_TEMPLATE = "training/report.html.jinja"


def _chart(figure: Figure) -> str:
    encoded = io.BytesIO()
    figure.savefig(encoded, format="png", dpi=110, bbox_inches="tight")
    return data_url(Image.open(encoded), "png")


def _loss_chart(steps_by_run: Mapping[str, Sequence[StepLog]]) -> str:
    figure = Figure(figsize=(6, 3.4))
    axes = figure.subplots()
    for label, steps in steps_by_run.items():
        marker = "." if len(steps) < 50 else ""
        values = [each.loss if each.reward is None else each.reward for each in steps]
        axes.plot([each.step for each in steps], values, label=label, marker=marker, linewidth=1)
        axes.set(xlabel="step", ylabel="loss on answer tokens" if steps[0].reward is None else "mean reward")
    axes.set(ylim=0)
    axes.legend(frameon=False)
    return _chart(figure)


def _score_chart(study: Study, benchmark: str) -> str:
    figure = Figure(figsize=(6, 3.4))
    axes = figure.subplots()
    for runs, field, label, style in (
        (study.runs, "trained", "trained", "o"),
        (study.runs, "wrong_images", "given the wrong images", "x"),
        ([study.control] if study.control else [], "trained", "control release", "s"),
    ):
        results = [(study.x_of(run), getattr(run.scores[benchmark], field)) for run in runs]
        scored = [(x, each) for x, each in results if each and each.score is not None]
        if points := [(x, each.score, *(each.interval or (each.score,) * 2)) for x, each in scored]:
            x, y, low, high = np.array(points).T
            axes.errorbar(x, y, np.abs([y - low, high - y]), fmt=style, capsize=3, label=label)
    if (base := study.runs[0].scores[benchmark].base.score) is not None:
        axes.axhline(base, color="grey", linestyle=":", label="base model")
    if (centre := study.runs[0].scores[benchmark].centre) and centre.score is not None:
        axes.axhline(centre.score, color="grey", linestyle="-.", label="image centre")
    xs = sorted({study.x_of(run) for run in study.runs})
    if fit := study.fits.get(benchmark):
        label = f"{fit.points_per_doubling:+.1f} a doubling" + ("" if fit.r is None else f", r = {fit.r:.2f}")
        axes.plot(xs, fit.intercept + fit.points_per_doubling * np.log2(xs), "C0--", label=label)
    x_label = "training samples" if study.kind == "scaling" else "peak learning rate"
    axes.set(xscale="log", xlabel=x_label, ylabel=benchmark)
    axes.set_xticks(xs, [f"{x:,.0f}" if study.kind == "scaling" else f"{x:g}" for x in xs])
    axes.minorticks_off()
    axes.legend(frameon=False)
    return _chart(figure)


def write_training_report(path: Path, run: TrainedModel, steps: Sequence[StepLog]) -> None:
    title = f"{run.base} on release {run.release}"
    write_page(path, _TEMPLATE, title=title, runs=[run], study=None, charts=[_loss_chart({run.release: steps})])


def write_study_report(path: Path, study: Study, steps_by_run: Mapping[str, Sequence[StepLog]]) -> None:
    charts = [*(_score_chart(study, benchmark) for benchmark in study.runs[0].scores), _loss_chart(steps_by_run)]
    runs = study.runs + ([study.control] if study.control else [])
    write_page(path, _TEMPLATE, title=f"{study.kind.capitalize()} study", runs=runs, study=study, charts=charts)


def write_reconciliation_report(path: Path, found: Reconciliation) -> None:
    write_page(path, "training/reconciliation.html.jinja", title="Scaffold, specialise, reconcile", found=found)
