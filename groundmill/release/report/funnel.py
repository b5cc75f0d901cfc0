"""From episodes to frames, boxes and questions: how many went in, and why each of the rest was dropped."""

from collections import Counter
from collections.abc import Mapping

import duckdb

from groundmill.lake.index import rows
from groundmill.release.manifest import Drop, Funnel, FunnelStep

EXPLANATIONS = {
    "pending": "not annotated yet: run `groundmill annotate`",
    "blank": "black, or one flat colour",
    "near_identical": "nearly the same image as another keyframe",
    "no_name": "a proposal that no model put a name to",
    "blocked": "its name is in `block`",
    "robot_or_hand": "the robot, or a person",
    "background": "table, wall or other surroundings",
    "unknown_name": "a vague name, or one that is in no word list",
    "part_of_something": "a handle, a knob or the like, that nobody asked for by name",
    "within_a_better_box": "a weak box within a better one, and so probably a part of it",
    "verifier_rejects": "a trusted verifier said firmly that it is not that",
    "unlikely": "a weak box that is probably no such object, and casts no doubt on others",
    "hidden": "a tracked object that is wholly or mostly out of sight in this frame",
    "low_confidence": "the models' scores for its name are under decide.min_confidence",
    "poor_mask": "the mask is empty, strays from the box, or scores under decide.min_mask_score",
    "too_small": "only a few pixels across; for a question, under the recipe's min_target_px",
    "unverified": "the verifier's reply was cut off or was not yes or no",
    "verifier_doubts": "the verifier's answer took it under decide.min_confidence",
    "duplicate": "a second box around a kept object",
    "group": "a box around several kept objects",
    "part_of_another": "a part of a kept object",
    "named_after_neighbour": "it overlaps another object of that name, and may have been named for it",
    "inside_another": "it lies inside another of that name: a part, or a second one",
    "seen_once": "only one crop of the episode suggests that name",
    "names_disagree": "other keyframes give the same thing other names",
    "rejected": "someone rejected it: see `groundmill reject --list`",
    "rejected_in_review": "a reviewer said that it is not that",
    "reviewers_disagree": "as many reviewers accepted it as did not",
    "unusable_annotation": "the dataset's annotation has no usable outline: see the `note` column of `objects`",
    "mask_of_another_size": "its mask is not the size of its image",
    "not_visible": "it is listed, but none of it can be seen",
    "outside_picture": "it has no area, or most of it lies outside the image",
    "crowd_or_ignore": "the dataset marks it as a crowd, or as a region to ignore",
    "possible_rival": "another region, rejected or named alike, may be one too",
    "needs_an_object_gone": "it holds only if a rejected or blocked object is not there",
    "set_not_known_complete": "another keyframe shows more of them, or a region like them was never named",
    "several_match": "more than one object has that name",
    "order_too_close": "the objects are too nearly in line to be ordered",
    "no_safe_point": "no point lies well inside the visible mask",
    "guessable": "its answer would be too common for those words, and could be guessed without the image",
    "asked_already": "another keyframe is asked the same about those objects, and they have not moved",
    "over_share": "its family, dataset or domain has all that the recipe's shares and caps allow",
    "over_target": "the recipe's target was already reached",
    "benchmark": "its episode has a benchmark's image or id",
    "other_domain": "the recipe leaves out its domain",
    "licence": "its licence is not stated, or is not among the recipe's",
    "copy_of_held_out": "its episode is, or shares an image with, one in the validation split",
    "near_identical_cap": "the release has caps.near_identical_scenes like it already",
    "family_cap": "the frame has caps.questions_per_family of that family already",
    "episode_cap": "over caps.samples_per_episode",
    "dataset_cap": "over caps.samples_per_dataset",
    "not_known_to_be_absent": "nothing shows that the name was looked for",
    "unknown_relatives": "the name, or that of something in the image, is in neither the lexicon nor WordNet",
    "none_match": "no object fits the description",
    "too_few_instances": "there are not that many",
    "sizes_too_close": "none is twice, or half, the size of the others",
    "attribute_unclear": "people could disagree on whether one of them has that attribute",
    "relation_unclear": "people could disagree on whether the relation holds",
    "reference_not_unique": "the object that it is related to is not the only one of its name",
    "gripper_not_in_view": "nothing shows that the gripper can be seen in that image",
    "no_gripper_signal": "the robot has several grippers, or its signal is yet to be read by `groundmill annotate`",
    "gripper_in_motion": "the fingers are opening or closing, or are about to",
    "grasp_not_seen": "the video does not show that a grasp carried that object",
    "has_not_moved": "nothing is plainly elsewhere in the later image",
    "movement_unclear": "another object may have moved too, or this one only a little",
    "camera_moves": "the camera moves, and so everything does in the image",
    "order_unclear": "the two images could be read in either order",
    "instruction_unclear": "the instruction does not plainly name one kept object for that role",
    "already_there": "the object is at its destination already",
    "not_matched_across_views": "the object is not known in the other camera",
    "may_be_several": "the dataset's one outline may hold several things",
    "no_evidence": "the scene does not say",
    "labels_may_be_partial": "the file does not say that it labels every instance: set the dataset's `complete: true`",
    "finger_position_guessed": "the poses may be the wrist's: set the dataset's `wrist_to_fingers_m`",
    "polarity_guessed": "nothing confirms which way the gripper opens: set the dataset's `high_means_open`",
    "frame_rate_guessed": "with no frame rate, a later grasp may be a return to rest: set the dataset's `fps`",
    "colour_order_guessed": "nothing confirms that red and blue are not swapped: set the dataset's `bgr_cameras`",
    "depth_unit_guessed": "nothing confirms the unit of depth: set the camera's `depth_unit_m` in the layout",
    "other_coordinates": "the dataset's conversation has coordinates that it does not say run from 0 to 1000",
    "control_characters": "a name or a text in it has a control character",
    "no_surface": "no supporting surface was found",
    "no_mask": "an object has only a box",
    "too_hidden": "little of an object is left by the image's edge, or by what lies on it",
    "option_unclear": "an option is neither surely right nor surely wrong",
    "too_close_to_measure": "the objects are too close for their size",
    "centre_unsure": "what is seen of an object does not show where its centre is",
    "no_depth": "the frame has no depth or intrinsics",
    "not_on_surface": "an object does not stand on the surface",
    "no_room": "nowhere there is seen to be clear",
    "fit_unsure": "it neither surely fits nor surely does not",
    "partly_hidden": "too much of an object or a place is hidden",
    "seen_from_above": "from straight above, nothing is in front or behind",
    "own_reference": "an object cannot be placed beside itself",
    "size_unknown": "the camera is too low to see how deep the object is",
}
MAX_CAUSES = 5  # listed one by one for each reason; the rest are added up


def step_of(kept: int, drops: Mapping[str, int]) -> FunnelStep:
    ordered = sorted(drops.items(), key=lambda drop: (-drop[1], drop[0]))
    return FunnelStep(kept=kept, drops=[Drop(reason=r, count=n, detail=EXPLANATIONS.get(r, "")) for r, n in ordered])


def annotation_funnel(database: duckdb.DuckDBPyConnection) -> Funnel:
    """Up to the boxes, for the episodes of the plan that `database` was opened with."""
    done = "SEMI JOIN (FROM episodes WHERE status = 'done') USING (dataset, episode)"
    frames = f"""
        SELECT NULL AS reason, NULL AS detail FROM frames {done}
        UNION ALL SELECT reason, if(reason = 'unreadable', detail, NULL) FROM dropped_frames {done}
    """
    episodes = """
        SELECT nullif(status, 'done') AS reason, if(status IN ('done', 'pending'), NULL, episodes.reason) AS detail
        FROM episodes
    """
    labels = (
        "SELECT label, count(*) AS n FROM objects WHERE kept AND label NOT NULL GROUP BY ALL ORDER BY n DESC, label"
    )
    return Funnel(
        labels=dict(database.execute(labels).fetchall()),
        episodes=_step(database, episodes),
        frames=_step(database, frames),
        boxes=_step(database, "SELECT drop_reason AS reason, NULL::VARCHAR AS detail FROM objects"),
    )


def _step(database: duckdb.DuckDBPyConnection, reasons_query: str) -> FunnelStep:
    # Details that differ only in their numbers, such as file names, are one cause.
    groups = rows(
        database,
        f"SELECT reason, count(*) AS count, min(detail) AS example FROM ({reasons_query}) "
        r"GROUP BY reason, regexp_replace(detail, '\d+', '', 'g') ORDER BY count DESC, reason, example",
    )
    drops: dict[tuple[str, int], Drop] = {}
    causes: Counter[str] = Counter()
    for group in (group for group in groups if group["reason"]):
        reason = group["reason"]
        rank = min(causes[reason], MAX_CAUSES)
        detail = "other causes" if rank == MAX_CAUSES else group["example"] or EXPLANATIONS.get(reason, "")
        drops.setdefault((reason, rank), Drop(reason=reason, count=0, detail=detail)).count += group["count"]
        causes[reason] += 1
    return FunnelStep(kept=sum(group["count"] for group in groups if not group["reason"]), drops=list(drops.values()))
