from collections import Counter
from dataclasses import replace

from groundmill.annotators.decide.overlaps import drop_borrowed_names, settle_overlaps
from groundmill.records.turns import Unasked
from groundmill.release.generate.questions import questions_about
from groundmill.release.recipe import Recipe
from groundmill.scoring.asks import resolve
from groundmill.scoring.context import SceneView, Unknown
from groundmill.scoring.queries import Query, Relation, query_from
from groundmill.scoring.scene_features import with_measurements
from groundmill.viewing.rivals import dropped_for, unasked_for
from tests.support.builders import scene, thing
from tests.support.random_scenes import NAME_COUNTS, collage


def named_for(query, *objects, **coverage):
    view = SceneView.of(scene(*objects, **coverage), ["f"])
    reason = resolve(query, view).reason
    return reason, unasked_for(query, reason, view)


def test_only_the_objects_that_are_in_the_way_are_named():
    cup, bowl, fork = thing("cup", (10, 10, 50, 50)), thing("bowl", (100, 10, 150, 50)), thing("fork", (9, 99, 59, 150))
    mug, other_cup = thing("mug", (200, 10, 250, 50), kept=False), thing("cup", (300, 10, 350, 50))
    point = Query(ask="point", name="cup")
    assert named_for(point, cup, bowl, fork, mug) == ("possible_rival", [mug])
    assert named_for(point, cup, bowl, other_cup) == ("several_match", [cup, other_cup])
    assert named_for(Query(ask="exists", name="cup"), fork, mug, absent=["cup"]) == ("possible_rival", [mug])
    beside = Query(ask="point", name="bowl", relation=Relation(kind="left_of", reference={"name": "cup"}))
    assert named_for(beside, cup, bowl, mug) == ("reference_not_unique", [mug])


def test_in_random_scenes_a_rival_is_named_and_without_it_the_reason_is_gone():
    checked = Counter()
    for seed in range(25):
        whole = with_measurements(collage(seed).scene)
        rows = [row for row in questions_about(whole, Recipe(), NAME_COUNTS) if isinstance(row, Unasked)]
        for row in (row for row in rows if row.reason == "possible_rival" and len(whole.frames) == 1):
            query, view = query_from(row.query), SceneView.of(whole, [row.frame_id])
            rivals = unasked_for(query, row.reason, view)
            # An instruction's word can cast doubt by itself; and two boxes or meanings are each other's rivals.
            assert rivals or whole.vocabulary, query
            if rivals and query.name and not query.marks() and not whole.vocabulary:
                rest = replace(whole, objects=tuple(each for each in whole.objects if each not in rivals))
                assert resolve(query, SceneView.of(rest, [row.frame_id])) != Unknown("possible_rival"), query
                checked[row.template.partition(".")[0]] += 1
    assert checked.total() > 20
    assert len(checked) > 2


def test_a_dropped_object_names_what_it_lost_to():
    left, right = thing("orange", (10, 10, 50, 50)), thing("orange", (50, 10, 90, 50))
    pair, far = thing("orange", (10, 10, 90, 50)), thing("orange", (300, 100, 340, 140))
    again = replace(thing("orange", (300, 100, 340, 141)), score=0.5)
    banana, plate = thing("banana", (150, 100, 200, 130)), thing("banana", (140, 120, 220, 160))
    weak = thing("cup", (0, 150, 30, 190), kept=False)
    objects, detected_as = [left, right, pair, far, again, banana, plate, weak], {banana.object_id: "banana"}
    objects = drop_borrowed_names(
        settle_overlaps(objects, detected_as, {}), detected_as, [each.object_id for each in objects[:5]]
    )
    lost_to = {each.drop_reason: [other.box for other in dropped_for(each, objects)] for each in objects}
    assert lost_to == {
        None: [],
        "low_confidence": [],
        "group": [left.box, right.box],
        "duplicate": [far.box],
        "named_after_neighbour": [banana.box],
    }
