"""Balance, shares and caps, on made-up questions."""

import random
from collections import Counter, defaultdict
from dataclasses import replace

import pytest

from groundmill.records.turns import Turn
from groundmill.release.recipe import Recipe
from groundmill.release.select.candidates import OBVIOUS, Aim, Candidate, side_of
from groundmill.release.select.questions import select_turns
from groundmill.release.select.shares import Cell, Quotas
from groundmill.scoring.asks import ask_of
from groundmill.scoring.queries import Option, Query, Referent, Relation, query_from
from tests.support.builders import scene

SCENE = scene()


def question(number, family="category", answer=None, dataset="a", ask="point", guess=None, aim=None, **fields):
    """Ten frames make an episode. Without an answer, it is a point that could be anywhere."""
    frame_id, query = f"{dataset}{number}", Query(ask=ask, **({"name": "cup"} | fields))
    if answer is None:
        rng = random.Random(frame_id + family)
        aim = aim or Aim(rng.randrange(1000), rng.randrange(1000), 10, 10)
        answer, guess = f"[[{aim.x}, {aim.y}]]", guess or aim.cell
    form = {"exists": "categorical", "fits": "categorical"}.get(ask, ask)
    about = ("", 0, "train", dataset, frame_id, (frame_id,), family, f"{family}.x")
    turn = Turn(*about, "?", answer, form, (), query.to_json())
    guess = guess or (side_of(turn) if ask_of(query).is_two_sided else answer)
    source = replace(SCENE, episode=str(number // 10))
    return Candidate(turn, query, ask_of(query), source, ("front",), (), frozenset(), guess, aim)


def select(questions, **recipe):
    turns, unasked = select_turns(questions, Recipe(**recipe))
    assert len(turns) + len(unasked) == len(questions)
    return turns, Counter(each.reason for each in unasked)


def exists(answers, **fields):
    return [question(n, "existence", a, ask="exists", name=name, **fields) for n, (name, a) in enumerate(answers)]


def by_name(turns):
    answers = defaultdict(Counter)
    for turn in turns:
        answers[query_from(turn.query).name][turn.answer] += 1
    return answers


def test_weights_shape_a_release_only_when_the_target_binds():
    questions = [question(n, family, dataset=d) for d in "ab" for n in range(500) for family in ("part", "relation")]
    weights = {"families": {"part": 3}, "datasets": {"b": 0.5}}
    assert len(select(questions, weights=weights)[0]) == len(questions)
    turns, _ = select(questions, weights=weights, target_samples=400)
    kept = Counter((turn.dataset, turn.family) for turn in turns)
    assert len({turn.sample_id for turn in turns}) == 400
    assert kept["a", "part"] / kept["a", "relation"] == pytest.approx(3, rel=0.05)
    assert kept["a", "part"] / kept["b", "part"] == pytest.approx(2, rel=0.05)


def test_caps_on_episodes_and_datasets():
    questions = [question(n, dataset="a") for n in range(100)] + [question(n, dataset="b") for n in range(20)]
    turns, reasons = select(questions, caps={"samples_per_episode": 4, "samples_per_dataset": 30})
    assert Counter(turn.dataset for turn in turns) == {"a": 30, "b": 8}
    assert reasons == {"episode_cap": 72, "dataset_cap": 10}


def test_a_name_is_about_as_often_negative_as_positive_and_a_family_exactly():
    turns, reasons = select(exists([("cup", "yes")] * 9 + [("cup", "no")] * 2 + [("fork", "no")] * 7))
    assert (by_name(turns), reasons) == ({"cup": {"yes": 3, "no": 2}, "fork": {"no": 1}}, {"guessable": 12})


def test_a_yes_needs_no_no_to_the_very_same_words():
    def fits(number):
        where = Relation(kind="left_of", reference=Referent(name=f"thing {number}"))
        return question(number, "placement_3d", "yes" if number < 30 else "no", ask="fits", where=where)

    assert by_name(select([fits(number) for number in range(40)])[0]) == {"cup": {"yes": 10, "no": 10}}


def test_thinning_leaves_each_name_balanced():
    answers = [("cup", "yes")] * 900 + [("cup", "no")] * 100 + [("kite", "yes")] * 100 + [("kite", "no")] * 900
    turns, _ = select(exists(answers), families=["existence"], target_samples=120)
    assert Counter(turn.answer for turn in turns) == {"yes": 60, "no": 60}
    assert all(20 <= count <= 40 for answers in by_name(turns).values() for count in answers.values())


@pytest.mark.parametrize(("ask", "most"), [("count", 0.35), ("points", 0.45)])
@pytest.mark.parametrize("recipe", [{}, {"target_samples": 90, "shares": {"datasets": {"b": 0.8}}}])
def test_no_count_or_length_of_a_list_is_common(ask, most, recipe):
    numbers = {"a": "0" * 200 + "1" * 40 + "2" * 30, "b": "1" * 300 + "2" * 50 + "3" * 20 + "0" * 10}
    numbers |= {f"small {n}": "111" for n in range(20)}
    questions = [question(n, "count", a, name, ask) for name, own in numbers.items() for n, a in enumerate(own)]
    kept = Counter(turn.answer for turn in select(questions, **recipe)[0])
    assert max(kept.values()) <= most * kept.total() and kept.total() > 80


def test_no_letter_and_no_option_is_right_too_often():
    rng, questions = random.Random(0), []
    for number in range(400):
        right = rng.choice(["cup"] * 9 + ["bowl", "fork", "pot"])
        offered, place = [name for name in ("cup", "bowl", "fork", "pot") if name != right], rng.choice((0, 0, 1, 2, 3))
        options = [Option(name=name) for name in (*offered[:place], right, *offered[place:])]
        questions.append(question(number, answer="ABCD"[place], guess=right, name=None, options=options))
    turns, _ = select(questions)
    letters = Counter(turn.answer for turn in turns)
    rights = Counter(query_from(turn.query).options["ABCD".index(turn.answer)].name for turn in turns)
    assert len(turns) > 100 and max(letters.values()) <= 0.31 * len(turns) and rights["cup"] <= 0.4 * len(turns)


@pytest.mark.parametrize(
    "fixed",
    [
        pytest.param(lambda n: {"guess": OBVIOUS}, id="always central"),
        pytest.param(lambda n: {"aim": Aim(190 + n % 20, 190 + n // 5 % 20, 40, 40)}, id="where four cells meet"),
        pytest.param(lambda n: {"aim": Aim(150, 150, 40, 40), "dataset": f"rig {n}"}, id="in many datasets"),
        pytest.param(lambda n: {"aim": Aim(150, 150, 40, 40), "name": f"name {n}"}, id="under many names"),
    ],
)
def test_a_place_that_one_guess_hits_is_asked_for_once(fixed):
    turns, reasons = select([question(number, **fixed(number)) for number in range(100)])
    assert (len(turns), reasons) == (1, {"guessable": 99})


def test_turns_with_a_subject_in_common_share_no_sample():
    subjects = ["ab", "b", "c", "a", "d", "e"]
    questions = [replace(question(0, f"family{n}"), subjects=frozenset(each)) for n, each in enumerate(subjects)]
    samples = defaultdict(list)
    for turn in select(questions)[0]:
        samples[turn.sample_id].append((turn.turn, subjects[int(turn.family[-1])]))
    assert list(samples.values()) == [list(enumerate(each)) for each in (["ab", "c", "d"], ["b", "a", "e"])]


def test_vqa_is_a_small_share_of_whole_conversations():
    conversations = [
        question(n, "vqa", str(t), "v", "text", name=None, said="?", said_at=(0, t))
        for n in range(50)
        for t in range(5)
    ]
    turns, _ = select([question(n) for n in range(960)] + conversations)
    passed = [turn for turn in turns if turn.family == "vqa"]
    assert [(turn.turn, turn.answer) for turn in passed] == [(t, str(t)) for t in range(5)] * 10
    assert len(select(conversations, families=["vqa"])[0]) == 250


AVAILABLE = {
    Cell(family, dataset, domain): answers * frames
    for family, answers in {"category": 20, "relation": 4, "count": 6, "existence": 40}.items()
    for dataset, domain, frames in [("bridge", "robot", 3000), ("droid", "robot", 1000), ("coco", "general", 9000)]
}


def shares_of(by, most=None, available=AVAILABLE, **shares):
    """And the number of answers."""
    quotas, taken = Quotas(available, Recipe(shares=shares)), Counter()
    for cell, count in zip(available, quotas.at(quotas.best_size(most or quotas.most)), strict=True):
        assert count <= available[cell]
        taken[getattr(cell, by)] += count
    return {name: count / taken.total() for name, count in taken.items()}, taken.total()


@pytest.mark.parametrize("most", [500, 20_000, None])
def test_shares_of_a_family_a_dataset_and_a_domain_hold_together_at_any_size(most):
    shares = {"families": {"relation": 0.2}, "datasets": {"droid": 0.2}, "domains": {"robot": 0.6}}
    for by, asked in zip(("family", "dataset", "domain"), shares.values(), strict=True):
        ((name, share),) = asked.items()
        assert shares_of(by, most, **shares)[0][name] == pytest.approx(share, abs=0.01)
    assert shares_of("family", most, **shares)[0]["existence"] <= 0.105


def test_a_share_that_cannot_be_filled_does_not_starve_the_rest():
    _, everything = shares_of("domain")
    assert shares_of("domain", domains={"egocentric": 0.5})[1] == everything
    scarce = AVAILABLE | {Cell("category", "epic", "egocentric"): 100}
    assert shares_of("domain", available=scarce, domains={"egocentric": 0.5})[1] == pytest.approx(everything, rel=0.01)
    assert shares_of("domain", domains={"robot": 0.9}, keep_at_least=1)[1] == pytest.approx(everything, abs=10)
