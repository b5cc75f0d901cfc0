-- Views over the committed shards, which are registered as raw.<table>. docs/reference/lake.md describes the public ones.

CREATE VIEW raw.standing AS
SELECT * FROM raw.results QUALIFY commit_id > max(if(status = 'void', commit_id, '')) OVER (PARTITION BY key);

-- One row for each planned episode and stage. If two jobs did the same work, the first commit counts.
-- Labels join it on `written_as`. Given two columns, DuckDB may join on the commit alone first, which is quadratic.
CREATE VIEW raw.current AS
WITH planned AS (
    SELECT dataset, episode, location, unnest(map_keys(stage_keys)) AS stage, unnest(map_values(stage_keys)) AS key,
        map_contains(stage_keys, 'corrections') AS is_corrected
    FROM raw.plan
), best AS (
    SELECT *, key || commit_id AS written_as FROM raw.standing
    QUALIFY row_number() OVER (
        PARTITION BY key ORDER BY status = 'failed', if(status = 'failed', NULL, commit_id), commit_id DESC
    ) = 1
)
SELECT planned.*, coalesce(status, 'pending') AS status, reason, models, seconds, precision, commit_id, written_as
FROM planned LEFT JOIN best USING (key);

-- For the tables that corrections write anew.
CREATE VIEW raw.corrected AS FROM raw.current WHERE stage != 'import' OR NOT is_corrected;

CREATE VIEW stages AS
SELECT dataset, episode, stage, status, reason, models, seconds, precision
FROM raw.current
WHERE stage IN ('keyframes', 'import') OR (dataset, episode) NOT IN (
    SELECT (dataset, episode) FROM raw.current WHERE status = 'unreadable'
);

-- Episodes that are to be detected again, and whose stored boxes have no searches: those predate tracking.
CREATE VIEW raw.untracked AS
SELECT dataset, episode FROM raw.current WHERE stage = 'detect' AND status != 'done'
INTERSECT SELECT dataset, episode FROM raw.detections EXCEPT SELECT dataset, episode FROM raw.searches;

CREATE VIEW episodes AS
WITH progress AS (
    SELECT dataset, episode,
        CASE
            WHEN bool_or(status = 'unreadable') THEN 'unreadable'
            WHEN bool_or(status = 'failed') THEN 'failed'
            WHEN bool_or(status = 'pending') THEN 'pending'
            ELSE 'done'
        END AS status,
        string_agg(if(status = 'failed', stage || ': ', '') || reason, '; ' ORDER BY status DESC, stage) AS reason
    FROM raw.current GROUP BY ALL
)
SELECT dataset, episode, instruction, coalesce(status, 'unreadable') AS status,
    coalesce(unreadable, 'cannot be read now: ' || out_of_reach, reason) AS reason, length
FROM raw.plan LEFT JOIN progress USING (dataset, episode);

CREATE VIEW frames AS
SELECT frame_id, f.dataset, f.episode, camera, frame_index, f.reason, width, height,
    location || '/' || source_path AS source_path, image, timestamp_s, instruction,
    camera_moves, depth_png_mm, intrinsics, world_to_camera, licence
FROM raw.frames f JOIN raw.current ON f.key || f.commit_id = written_as;

CREATE VIEW objects AS
SELECT object_id, frame_id, label, box[1] AS x1, box[2] AS y1, box[3] AS x2, box[4] AS y2, mask, score, origin, kept,
    drop_reason, o.dataset, o.episode, kind, parent_id, attributes, other_names, point, note, models
FROM raw.objects o JOIN raw.corrected ON o.key || o.commit_id = written_as;

CREATE VIEW coverage AS
SELECT frame_id, unnest(names) AS name, state, confidence, origin
FROM raw.coverage c JOIN raw.corrected ON c.key || c.commit_id = written_as;

CREATE VIEW raw.reviewed_pictures_now AS
SELECT * EXCLUDE (commit_id) FROM raw.reviewed_pictures
QUALIFY row_number() OVER (PARTITION BY reviewed_frame_id ORDER BY commit_id DESC) = 1;

CREATE VIEW replies AS
SELECT * EXCLUDE (commit_id) FROM raw.replies
QUALIFY row_number() OVER (
    PARTITION BY model_key, request_key ORDER BY reply IS NULL, if(reply IS NULL, NULL, commit_id), commit_id DESC
) = 1;

CREATE VIEW marks AS
SELECT * EXCLUDE (commit_id) FROM raw.marks QUALIFY commit_id = min(commit_id) OVER (PARTITION BY evaluation_id);

CREATE VIEW evaluations AS
SELECT * EXCLUDE (commit_id) FROM raw.evaluations QUALIFY commit_id = max(commit_id) OVER (PARTITION BY evaluation_id);

CREATE VIEW trainings AS
SELECT * EXCLUDE (commit_id) FROM raw.trainings QUALIFY commit_id = max(commit_id) OVER (PARTITION BY training_id);
