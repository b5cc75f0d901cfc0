import random
from dataclasses import replace

import pytest

from groundmill.records.geometry import centre, to_answer_scale
from groundmill.records.turns import Turn
from groundmill.release import blind
from groundmill.release.audit import audit_release
from groundmill.release.manifest import read_manifest
from groundmill.release.recipe import Recipe
from groundmill.release.select.candidates import Candidate
from groundmill.release.select.questions import select_turns
from groundmill.scoring.asks import ASKS, ask_of
from groundmill.scoring.context import SceneView, Truth
from groundmill.scoring.judge import AnswerKey
from groundmill.scoring.queries import MarkedBox, Option, Query, query_from
from tests.support.builders import HEIGHT, WIDTH, frame, scene, thing
from tests.support.lerobot_writer import write_lerobot
from tests.support.releases import build
from tests.support.workspaces import WorkspaceDriver

POINT, BOX = Query(ask="point", name="cup"), Query(ask="box", name="cup")


def anywhere(rng, side_px=30):
    x, y = rng.randrange(WIDTH - side_px), rng.randrange(HEIGHT - side_px)
    return x, y, x + side_px, y + side_px


def scores(conversation, episode_of=str, episodes=60, answers_by_family=None):
    """`conversation` gives a scene's objects and its queries. The last query is of the family "last"."""
    rng, questions, sampler = random.Random(0), [], blind.BlindSampler(ASKS, answers_by_family or {})
    for number in range(episodes):
        objects, queries = conversation(rng)
        view = SceneView.of(replace(scene(*objects), episode=episode_of(number)), ["f"])
        turns = []
        for query in queries:
            truth = (ask := ask_of(query)).truth(query, view)
            family, answer = "last" if query is queries[-1] else "earlier", ask.write(query, truth, view)
            said = (family, f"{family}.{query.ask}", "?", answer, ask.answer_form(truth), (), query.to_json())
            turns.append(Turn("id", len(turns), "train", "data", "s", ("f",), *said))
        questions += sampler.questions_in(turns, view)
    return blind.blind_scores(questions).get("last")


@pytest.mark.parametrize("query", [POINT, BOX])
def test_an_object_that_may_be_anywhere_cannot_be_guessed(query):
    found = scores(lambda rng: ([thing("cup", anywhere(rng))], [query]))
    assert found.chance == pytest.approx(30 * 30 / (WIDTH * HEIGHT) if query is POINT else 0, abs=1e-4)
    assert max(found.wording.share, found.centre.share) < 0.1
    assert (found.copying.share, found.shortcuts()) == (None, [])


@pytest.mark.parametrize("query", [POINT, BOX])
def test_an_object_that_hardly_moves_is_guessed_from_the_words(query):
    def jittered(rng):
        x, y = rng.randrange(10, 20), rng.randrange(10, 20)
        return [thing("cup", (x, y, x + 80, y + 60))], [query]

    found = scores(jittered)
    assert (found.wording.share, found.centre.share) == (1, 0)
    assert len(found.shortcuts()) == 1 and "commonest answer" in found.shortcuts()[0]


def test_an_episode_is_not_guessed_from_itself():
    found = scores(lambda rng: ([thing("cup", (10, 10, 90, 70))], [POINT]), episode_of=lambda number: "only")
    assert found.wording.share == 0


@pytest.mark.parametrize("query", [POINT, BOX])
def test_the_centre_gets_a_central_object(query):
    assert scores(lambda rng: ([thing("cup", (110, 55, 310, 155))], [query])).centre.share == 1


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        (BOX, POINT),
        (Query(ask="points", name="cup"), POINT),
        (Query(ask="points", name="cup"), Query(ask="count", name="cup")),
    ],
)
def test_a_turn_is_copied_from_an_earlier_one_of_another_form(earlier, later):
    found = scores(lambda rng: ([thing("cup", anywhere(rng))], [earlier, later]))
    assert found.copying.share == 1
    assert any("copying" in each for each in found.shortcuts())


def test_copying_another_objects_answer_gains_nothing():
    def two(rng):
        x1, y1, x2, y2 = box = anywhere(rng)
        other = (0, 0, 30, 30) if centre(box)[0] > WIDTH / 2 else (WIDTH - 30, 0, WIDTH, 30)
        return [thing("cup", (x1, y1, x2, y2)), thing("banana", other)], [Query(ask="box", name="banana"), POINT]

    assert scores(two).copying.share == 0


def test_a_box_that_the_question_gives_is_copied():
    def marked(rng):
        mark = MarkedBox(box=tuple(to_answer_scale(box := anywhere(rng), (WIDTH, HEIGHT))))
        return [thing("cup", box)], [Query(ask="point", mark=mark)]

    assert scores(marked).copying.share == 1


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_a_choice_is_guessed_by_its_words_wherever_it_stands(is_shuffled):
    def always_one(rng):
        options = rng.sample("1234", 4) if is_shuffled else "4321"
        return [thing("cup", anywhere(rng))], [
            Query(ask="count", name="cup", options=[Option(text=o) for o in options])
        ]

    found = scores(always_one)
    assert (found.chance, found.wording.share, found.centre.share) == (0.25, 1, None)


def test_the_lower_box_being_the_nearer_is_a_shortcut_that_selection_removes():
    candidates = []
    for number in range(60):
        rng, frame_id = random.Random(number), f"f{number}"
        boxes = [(x := rng.randrange(900), y := rng.randrange(900), x + 50, y + 50) for _ in "AB"]
        query = Query(ask="nearest", options=[Option(mark=MarkedBox(box=box, image=0)) for box in boxes])
        answer = "AB"[(boxes[1][3] > boxes[0][3]) == bool(number % 10)]  # the lower, nine times in ten
        turn = Turn(
            "", 0, "train", "d", "s", (frame_id,), "depth", "depth.x", "?", answer, "choice", (), query.to_json()
        )
        view = SceneView(replace(scene(), episode=frame_id), (frame(frame_id),))
        candidates.append(Candidate.of(turn, query, ask_of(query), Truth(), view))

    def guessed(turns):
        questions = []
        for turn in turns:
            query = query_from(turn.query)
            key = AnswerKey("choice", (WIDTH, HEIGHT), words=turn.answer, options=("one box", "another"))
            about = ("depth", "depth.x", "", turn.frame_ids[0], turn.answer, key, query.ranks_of_boxes(), None, None)
            questions.append(blind.BlindQuestion(*about))
        return blind.blind_scores(questions)["depth"]

    assert guessed(each.turn for each in candidates).shortcuts()
    kept, _ = select_turns(candidates, Recipe())
    assert len(kept) >= 10 and guessed(kept).wording.share < 0.65


def test_a_huge_family_is_sampled():
    assert scores(lambda rng: ([thing("cup", anywhere(rng))], [POINT]), answers_by_family={"last": 10**12}) is None


@pytest.fixture(scope="module")
def mill(tmp_path_factory):
    folder = tmp_path_factory.mktemp("blind")
    mill = WorkspaceDriver(folder / "workspace", write_lerobot(folder / "discs", 4), keyframes={"budget": 3})
    mill.annotate_in_process()
    return mill


def test_the_manifest_card_report_and_audit_give_the_same_scores(mill):
    folder = build(mill, families=["category", "position"])
    stored = read_manifest(folder).blind_scores
    assert stored.keys() == read_manifest(folder).counts.by_family.keys()
    assert audit_release(folder).blind_scores == stored
    for row in blind.rows_of(stored):
        assert f"| {' | '.join(row)} |" in (folder / "README.md").read_text()
        assert "".join(f'<td class="number">{cell}</td>' for cell in row[1:]) in (folder / "report.html").read_text()
