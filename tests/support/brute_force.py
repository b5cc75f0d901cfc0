"""Judges a turn by trying everything that is really in a random scene. It shares no code with `groundmill.scoring`.

It knows what an image shows, labelled or not, and takes words in their plain sense. Its margins are narrower than the
product's, so that it objects to a wrong or doubtful answer, and not to a retuned threshold.
"""

import itertools
import json
import math
import re

import numpy as np

from tests.support.random_scenes import ALSO_CALLED, PAINTS, TABLE_M, gap_m


class Wrong(Exception):
    pass


def require(condition, complaint):
    if not condition:
        raise Wrong(complaint)


# For each function: words that ask for it, and what serves it.
FUNCTIONS = {
    "cut": ("cut|slic|chop", {"knife", "scissors", "butter_knife"}),
    "cut_paper": ("paper|snip", {"scissors"}),
    "drink": ("drink", {"cup", "mug"}),
    "wipe": ("wip", {"sponge", "towel"}),
    "drive_nail": ("nail", {"hammer"}),
    "spear_food": ("prongs|spaghetti|salad", {"fork"}),
    "cook": ("cook|stove|fry|boil", {"pot", "pan"}),
    "peel_and_eat": ("peel", {"banana", "fruit"}),
}
ACTIONS = {"hold": ("hold|grasp", "handle"), "cut": ("cut|sharp", "blade")}
RELATION_WORDS = {
    "left_of": "(to the )?left of",
    "right_of": "(to the )?right of",
    "above": "higher (up )?in the image than",
    "below": "lower (down )?in the image than",
    "between": "between",
    "inside": "in(side)?",
    "closest_to": "(closest|nearest) to",
    "nearer_than": "(closer|nearer) to the camera than",
    "further_than": "further (from the camera|away) than",
    "in_front_of": "in front of",
    "behind": "behind",
}
POINT, BOX = r"one point.*\[\[x, y\]\][^.]*1000", r"one box.*\[x1, y1, x2, y2\][^.]*1000"
FORMATS = {
    **dict.fromkeys(("point", "free_spot", "placement", "destination", "contact_point"), POINT),
    **dict.fromkeys(("exists", "holds", "fits"), "yes or no"),
    "box": BOX,
    "point_or_none": POINT + ".* none .*",
    "box_or_none": BOX + ".* none .*",
    "points": "one point for each.*1000",
    "free_spots": "(several|a few) points.*1000",
    "distance": "centimetres",
    "path": "8 .*points.*1000",
    "count": "(number|integer only)",
    "choice": "letter",
}
# Words that leave no doubt about the form, where a question has no sentence about it.
SELF_EVIDENT = {
    **dict.fromkeys(
        ("point", "free_spot", "placement", "destination", "contact_point"), r"[Pp]oint (to|out|on|at) (?!several)"
    ),
    **dict.fromkeys(("exists", "holds", "fits"), r"(^|, )(?i:is|are|do|does|can|could|would|will)\b.*\?$"),
    "box": r"(?i)\b(a|bounding) box (around|of|for)\b|^box ",
    "points": r"(?i)point (to|out|on) (every|all|each|any)\b",
    "free_spots": "Point to several|a few points",
    "distance": "centimetres| cm ",
    "count": "[Hh]ow many|^Count|number of",
    "choice": r"\nA\. .*\nB\. ",
}


def spoken(name):
    return name.replace("_", " ")


def _plural(name):
    return {"scissors": "pairs of scissors", "fruit": "(fruits|pieces of fruit)"}.get(name) or (
        spoken(name).replace("knife", "knive") + "s"
    )


def _relation_words(relation):
    other = f" and {_words(relation['other'])}" if "other" in relation else ""
    return f"{RELATION_WORDS[relation['kind']]} {_words(relation['reference'])}{other}"


def _words(referent):
    """A pattern for the ways to say it in English."""
    if "function" in referent:
        return f"({FUNCTIONS[referent['function']][0]})"
    if part := referent.get("part"):
        if "name" in part:
            return f"the {part['name']} of {_words(part['of'])}"
        return f"(?=.*({ACTIONS[part['action']][0]})).*{_words(part['of'])}"
    if "role" in referent:
        return "(move|handle)" if referent["role"] == "moved" else "in or on"
    if "touched_by" in referent:
        return f"the {referent['touched_by']}"
    if "expression" in referent:
        return re.escape(f'"{referent["expression"]}"')
    name = f"{referent.get('attribute', '')} {spoken(referent.get('name', 'object'))}".strip()
    if "mark" in referent:
        return rf"the {name} (at|in the box) {re.escape(str(referent['mark']['box']))}"
    if "size" in referent:
        size = {"largest": "(largest|biggest)", "smallest": "smallest"}[referent["size"]]
        return f"the ({size} {name}|{name} that looks {size})"
    if "position" in referent:
        side, rank = referent["position"]["side"], referent["position"]["rank"]
        nth = ["", "second ", "third ", "fourth ", "fifth "][rank - 1]
        if side == "near":
            return f"the {nth}({name} nearest|(closest|nearest) {name}) to the camera"
        if side == "far":
            return f"the {nth}({name} furthest from|most distant {name}|furthest {name} from)"
        if rank == 1:
            return f"the ({side}most {name}|{name} nearest the {side})"
        return f"the {nth}{name} from the {side}"
    return f"the {name}" + (f" {_relation_words(referent['relation'])}" if "relation" in referent else "")


def check_question(question, query):
    ask = query["ask"]
    if ask == "text":
        require(question == query["said"], "the dataset's question was changed")
        return
    form = "choice" if "options" in query else ask
    has_sentence = re.search(r"[.?\n] ?(Answer|Reply|Give (one|a number)|List)\b", question)
    needed = [FORMATS[form] + r"[^.]*\.$" if has_sentence else SELF_EVIDENT.get(form, "a sentence on its form")]
    for letter, option in zip("ABCDEF", query.get("options", ()), strict=False):
        shown = option.get("text") or (spoken(option["name"]) if "name" in option else str(option["mark"]["box"]))
        needed.append(rf"\n{letter}\. {re.escape(shown)}(\n|$)")
    attribute = f"{query['attribute']} " if "attribute" in query else ""
    relation = f" (are )?{_relation_words(query['relation'])}" if "relation" in query else ""
    if "task" in query:
        needed.append(re.escape(f'"{query["task"]}"'))
    if "where" in query:
        needed.append(_relation_words(query["where"]))
    if ask == "path" and "role" in query:
        needed += ["(carried|held) object|object (that it holds|in the gripper)", "centre", "put down|released|lets go"]
    elif ask == "path":
        needed += [{"grasp": "grasp", "release": "lets go|releases", "end": "is done|end of the task"}[query["until"]]]
        needed += [rf"(the|its) {query.get('arm', '')} ?gripper"]
    elif ask == "count":
        needed.append(f"(many|the|of|any) {attribute}{_plural(query['name'])}{relation}")
    elif ask == "points":
        one = "pair of scissors" if query["name"] == "scissors" else f"(piece of )?{spoken(query['name'])}"
        needed.append(rf"((every|each) {attribute}{one}\b|(all|any) {attribute}{_plural(query['name'])}){relation}")
    elif ask in ("exists", "point_or_none"):
        name = _words(query).removeprefix("the ")
        article = "any" if query["name"] == "scissors" else "an" if name[0] in "aeiouE" else "a"
        needed.append(rf"\b(the|{article}{'|any' * (query['name'] == 'fruit')}) {name}\b")
    elif ask in ("nearest", "furthest"):
        needed.append({"nearest": "close|near", "furthest": "further|furthest"}[ask])
    elif ask == "distance":
        needed += [_words(query), _words(query["other"]), "centre"]
    elif ask in ("free_spot", "free_spots"):
        needed.append("^(?!.*(room|fit|free|space)).*(bare|uncovered|nothing on)")
    elif ask != "destination":
        needed.append(_words(query))
    for pattern in needed:
        require(re.search(pattern, question), f"the question does not say {pattern}")
    require(question[0].isupper() and not re.search(r"\b(\w+) \1\b|  |_", question), "the question is garbled")
    require(not re.search(r"\b[Ii]s (the|there any) (\w+ )?scissors", question), "scissors are plural")


def _centre(thing):
    return np.array([thing.box[0] + thing.box[2], thing.box[1] + thing.box[3]]) / 2


def _ground_m(thing):
    return np.reshape(thing.footprint_m, (2, 2)).mean(0)


def _middle_m(thing):
    require(thing.footprint_m, "there is no depth")
    return np.array([*_ground_m(thing), thing.height_m / 2])


def _clear(lead, margin):
    """True or False by a margin, else None."""
    return bool(lead > 0) if abs(lead) >= margin else None


class Judge:
    """Answers for the last of a turn's images."""

    def __init__(self, pictures):
        self.pictures, self.picture = pictures, pictures[-1]
        self.things = [each for each in self.picture.things if each.kind != "part"]
        # A role or a match rests on what the robot did, and cannot allow for a twin that nothing detected.
        self.labelled = [each for each in self.things if each.fate != "missed"]

    def range_m(self, thing):
        return np.linalg.norm(_middle_m(thing) - self.picture.camera.position_m)

    def apart(self, one, other):
        place = _ground_m if self.picture.camera else _centre
        return np.linalg.norm(place(one) - place(other))

    def holds(self, thing, relation):
        kind, reference = relation["kind"], self.only(relation["reference"])
        if kind == "inside":
            return thing.lies_in is reference
        if kind == "between":
            start, end = _centre(reference), _centre(self.only(relation["other"]))
            detour = np.linalg.norm(_centre(thing) - start) + np.linalg.norm(_centre(thing) - end)
            return _clear(1.1 - detour / np.linalg.norm(end - start), 0.02)
        if kind in ("nearer_than", "further_than"):
            lead_m = self.range_m(reference) - self.range_m(thing)
            return _clear(lead_m if kind == "nearer_than" else -lead_m, 0.015)
        axis, sign = {"left_of": (0, -1), "right_of": (0, 1), "above": (1, -1), "below": (1, 1)}[kind]
        return _clear(sign * (_centre(thing) - _centre(reference))[axis] / self.picture.size[axis], 0.03)

    def has(self, thing, attribute):
        if attribute in PAINTS and len(thing.paints) == 2 and attribute in thing.paints:
            return None
        return attribute in (*thing.paints, thing.material)

    def ranked(self, things, measure, rank, margin):
        things = sorted(things, key=measure)
        require(len(things) >= max(2, rank), "there are too few to rank")
        chosen = things[rank - 1]
        require(all(abs(measure(t) - measure(chosen)) >= margin for t in things if t is not chosen), "it is a near tie")
        return [chosen]

    def named(self, referent):
        name, relation = referent["name"], referent.get("relation")
        found = []
        for thing in self.things:
            if thing.name != name and name not in ALSO_CALLED.get(thing.name, ()):
                continue
            tests = [self.has(thing, referent["attribute"])] if "attribute" in referent else []
            tests += [self.holds(thing, relation)] if relation and relation["kind"] != "closest_to" else []
            if False not in tests:
                require(thing.name == name and None not in tests, f"people could disagree about {thing.object_id}")
                require(thing.kind != "ignore", "there is a crowd of them")
                found.append(thing)
        if relation and relation["kind"] == "closest_to":
            reference = self.only(relation["reference"])
            return self.ranked(found, lambda each: math.log(self.apart(each, reference) + 1e-6), 1, 0.2)
        if size := referent.get("size"):
            return self.ranked(found, lambda t: math.log(t.pixels.sum()) * (-1 if size == "largest" else 1), 1, 0.3)
        if position := referent.get("position"):
            side = position["side"]
            sign, axis = (1 if side in ("left", "top", "near") else -1), int(side in ("top", "bottom"))
            if side in ("near", "far"):
                return self.ranked(found, lambda each: sign * self.range_m(each), position["rank"], 0.02)
            return self.ranked(
                found, lambda t: sign * _centre(t)[axis] / self.picture.size[axis], position["rank"], 0.03
            )
        return found

    def marked(self, referent):
        shown = self.pictures[referent["mark"]["image"]]
        found = [t for t in shown.things if t.kind != "part" and _is_box_of(referent["mark"]["box"], t, shown)]
        require(len(found) == 1 and found[0].name == referent.get("name", found[0].name), "the box marks no such thing")
        if shown is self.picture:
            return found
        require("name" not in referent, "the name gives the match away")
        looks = (found[0].name, found[0].paints)
        return [
            each for each in self.labelled if each.identity == found[0].identity or (each.name, each.paints) == looks
        ]

    def matches(self, referent):
        picture = self.picture
        if "mark" in referent:
            return self.marked(referent)
        if "function" in referent:
            _, serving = FUNCTIONS[referent["function"]]
            return [each for each in self.things if each.name in serving]
        if part := referent.get("part"):
            whole, name = self.only(part["of"]), part.get("name") or ACTIONS[part["action"]][1]
            return [each for each in picture.things if each.part_of is whole and each.name == name]
        if "role" in referent:
            meant = picture.moved if referent["role"] == "moved" else picture.receiver
            require(meant, "nothing plays that role")
            return [each for each in self.labelled if meant.name in (each.name, *ALSO_CALLED.get(each.name, ()))]
        if "touched_by" in referent:
            return list({held for hand, held, _ in picture.touches if hand.name == referent["touched_by"]})
        if "expression" in referent:
            return picture.expressions[referent["expression"]]
        return self.named(referent)

    def only(self, referent):
        found = self.matches(referent)
        require(len(found) == 1, f"{len(found)} things match")
        return found[0]

    def is_well_inside(self, point, mask):
        """The pixel under the point shows it, and so do its neighbours."""
        x, y = (int(value * side / 1000) for value, side in zip(point, self.picture.size, strict=True))
        return min(x, y) >= 1 and mask[y - 1 : y + 2, x - 1 : x + 2].sum() == 9

    def on_table_m(self, point):
        camera = self.picture.camera
        ray = camera.rays(*np.array(point) * camera.size / 1000)
        return (camera.position_m - ray * camera.position_m[2] / ray[2])[:2]

    def is_place(self, spot, where, *, degrees, reach):
        """`spot` is in metres on the table where there is depth, and else in pixels."""
        place = _ground_m if self.picture.camera else _centre
        reference = self.only(where["reference"])
        offset = spot - place(reference)
        if where["kind"] == "between":
            line = place(self.only(where["other"])) - place(reference)
            along, aside = offset @ line / (line @ line), abs(offset[0] * line[1] - offset[1] * line[0]) / (line @ line)
            return 0 < along < 1 and aside < math.tan(math.radians(degrees)) / 2
        away = 1 if self.picture.camera else -1
        heading = {"left_of": (-1, 0), "right_of": (1, 0), "behind": (0, away), "in_front_of": (0, -away)}[
            where["kind"]
        ]
        is_near = gap_m((*spot, *spot), reference.footprint_m or reference.box) <= reach
        return is_near and offset @ heading > math.cos(math.radians(degrees)) * np.linalg.norm(offset)

    def has_room(self, moved, spot_m):
        half_m = (np.array(moved.footprint_m[2:]) - moved.footprint_m[:2]) / 2
        footprint = (*spot_m - half_m, *spot_m + half_m)
        is_supported = all(TABLE_M[i] <= footprint[i] and footprint[i + 2] <= TABLE_M[i + 2] for i in (0, 1))
        return is_supported and all(
            gap_m(footprint, each.footprint_m) > 0 for each in self.things if each.footprint_m and each is not moved
        )

    def fits(self, moved, where):
        """None where it depends on how far "just left of" goes."""
        half_m = min(np.array(moved.footprint_m[2:]) - moved.footprint_m[:2]) / 2
        around = np.arange(-0.3, 0.3, 0.01)
        origin_m, truth = _ground_m(self.only(where["reference"])), False
        for offset_m in sorted(itertools.product(around, around), key=lambda each: math.hypot(*each)):
            spot_m = origin_m + offset_m
            if self.has_room(moved, spot_m) and self.is_place(spot_m, where, degrees=50, reach=0.2):
                if self.is_place(spot_m, where, degrees=30, reach=half_m + 0.05):
                    return True
                truth = None
        return truth

    def check_place(self, query, answer):
        where, picture = query["where"], self.picture
        if query["ask"] == "fits":
            require(self.fits(self.only(query), where) in (None, answer == "yes"), "the fit is the opposite")
            return
        points = _points(answer, max(2, answer.count("[") - 1) if query["ask"] == "free_spots" else 1)
        require(len(set(map(tuple, points))) == len(points), "a point is repeated")
        for point in points:
            require(self.is_well_inside(point, picture.table), "the point is not on bare table")
            spot = self.on_table_m(point) if picture.camera else np.array(point) * picture.size / 1000
            reach = 0.2 if picture.camera else max(picture.size) / 4
            require(self.is_place(spot, where, degrees=50, reach=reach), "the spot is somewhere else")
            require(query["ask"] != "placement" or self.has_room(self.only(query), spot), "it would not fit there")

    def check_distance(self, query, answer):
        true_cm = 100 * np.linalg.norm(_middle_m(self.only(query)) - _middle_m(self.only(query["other"])))
        require(re.fullmatch(r"\d+ cm", answer), "a malformed answer")
        require(abs(int(answer[:-3]) - true_cm) <= 0.15 * true_cm, f"they are {true_cm:.0f} cm apart")

    def check_path(self, query, answer):
        points = self.picture.carried if "role" in query else self.picture.paths[query.get("arm", ""), query["until"]]
        path = np.array(points) * 1000 / self.picture.size
        dense = np.concatenate([np.linspace(a, b, 300) for a, b in itertools.pairwise(path)])
        travelled = np.concatenate([[0], np.linalg.norm(np.diff(dense * self.picture.size, axis=0), axis=1).cumsum()])
        expected = dense[[np.abs(travelled - mark).argmin() for mark in np.linspace(0, travelled[-1], 8)]]
        require(np.abs(np.array(_points(answer, 8)) - expected).max() < 5, "these are not even steps along the path")

    def check_choice(self, query, answer):
        if sign := {"nearest": 1, "furthest": -1}.get(query["ask"]):
            (target,) = self.ranked(map(self.only, query["options"]), lambda each: sign * self.range_m(each), 1, 0.03)
        else:
            target = self.only(query)
        called = (target.name, *ALSO_CALLED.get(target.name, ()))
        right = [
            letter
            for letter, option in zip("ABCDEF", query["options"], strict=False)
            if option.get("name") in called or ("mark" in option and target in self.marked(option))
        ]
        require(right == [answer], f"the right options are {right}")

    def check(self, query, answer):
        ask, picture = query["ask"], self.picture
        require(query.get("task", picture.instruction) == picture.instruction, "that is not the task")
        if "options" in query:
            self.check_choice(query, answer)
            return
        if ask in ("exists", "holds", "fits"):
            require(answer in ("yes", "no"), "neither yes nor no")
        if ask == "text":
            require(answer == picture.conversation[query["said"]], "not the dataset's answer")
        elif ask in ("free_spot", "free_spots", "placement", "fits"):
            self.check_place(query, answer)
        elif ask == "distance":
            self.check_distance(query, answer)
        elif ask == "path":
            self.check_path(query, answer)
        elif ask == "destination":
            targets = [picture.rest] + [picture.receiver.pixels for _ in [0] if picture.receiver]
            require(any(self.is_well_inside(*_points(answer, 1), each) for each in targets), "it ends up elsewhere")
        elif ask == "contact_point":
            held = self.only(query)
            touches = [at for hand, _, at in picture.touches if hand.name == query["touched_by"] and at is not None]
            require(
                any(self.is_well_inside(*_points(answer, 1), at & held.outline) for at in touches), "no touch there"
            )
        elif ask == "holds":
            require(self.holds(self.only(query), query["where"]) is (answer == "yes"), "the relation is not so")
        elif ask == "exists" and answer == "yes":
            sure = [t for t in self.things if t.name == query["name"]]
            require(any("attribute" not in query or self.has(t, query["attribute"]) for t in sure), "there is none")
        elif answer == ("no" if ask == "exists" else "none"):
            require(ask == "exists" or ask.endswith("_or_none"), "none was not offered")
            require(not self.matches(query), "there is one")
        elif ask == "count":
            require(answer == str(len(self.matches(query))), "the count is wrong")
        elif ask.startswith("box"):
            require(_is_box_of(_numbers(answer, r"\[\d+(, \d+){3}\]"), self.only(query), picture), "the box is wrong")
        else:
            wanted = self.matches(query) if ask == "points" else [self.only(query)]
            points = _points(answer, len(wanted))
            for thing in wanted:
                require(sum(self.is_well_inside(point, thing.pixels) for point in points) == 1, "a point misses")


def _numbers(answer, pattern):
    is_in_range = all(int(each) <= 1000 for each in re.findall(r"\d+", answer))
    require(re.fullmatch(pattern, answer) and is_in_range, "a malformed answer")
    return json.loads(answer)


def _points(answer, count):
    points = _numbers(answer, r"\[(\[\d+, \d+\](, \[\d+, \d+\])*)?\]")
    require(len(points) == count, f"{len(points)} points for {count}")
    return points


def _is_box_of(box, thing, picture):
    return np.abs(np.array(box) - np.array(thing.box) * 1000 / (picture.size * 2)).max() <= 1


def fault_in(turn, world):
    """What is wrong with the question or its answer, or None."""
    query = json.loads(turn.query)
    try:
        check_question(turn.question, query)
        Judge([world.pictures[frame_id] for frame_id in turn.frame_ids]).check(query, turn.answer)
    except Wrong as wrong:
        return str(wrong)
    return None
