#!/usr/bin/env bash
# The experiment under "Training" in docs/reference/results.md. Run again, it goes on where it stopped.
# Usage: benchmarks/scaling/run.sh DATA WORKSPACE [STEP...], with .venv/bin on the PATH.
# It is quicker with tcmalloc in LD_PRELOAD.
set -euo pipefail
here=$(dirname "$(realpath "$0")") data=$(realpath "$1")
mkdir -p "$2"
cd "$2"
shift 2
[ -e groundmill.yaml ] || { ln -sfn "$data" data && cp -r "$here/recipes" "$here/groundmill.yaml" .; }

# Every episode of one Bridge kitchen and of two DROID rooms, so that no scene is on both sides.
hold_out() {
    groundmill hold-out "$1" --dataset 'bridge-640-mp4-json=*/346,*/1432,*/2277,*/4682,*/9496' \
        --dataset 'droid-3view-mp4-json=droid_new_setup/*,*/199'
}

benchmark() {
    [ -d lake/benchmarks/robot-scenes ] && return
    groundmill annotate
    # Balancing puts other questions in the place of rejected ones, and one of those is wrong too.
    for draft in draft-1 draft-2; do
        [ -d "lake/benchmarks/$draft" ] || hold_out "$draft"
        grep -o '[0-9a-f]\{24\}' "lake/benchmarks/$draft/questions.html" > "$draft.ids"
        grep -Ff "$draft.ids" "$here/rejected.tsv" > "$draft.tsv" || true
        cut -f2 "$draft.tsv" | sort -u | while read -r why; do
            grep -F "$why" "$draft.tsv" | cut -f1 | xargs groundmill reject --benchmark "$draft" --by model --why "$why"
        done
    done
    hold_out robot-scenes
}

releases() {
    for name in small medium large recordings; do
        [ -d "lake/releases/$name" ] || groundmill release "$name" --no-annotate --no-train
    done
}

study() {
    rm -f .env
    groundmill serve > serve.log 2>&1 &
    trap "kill $!" EXIT
    until grep -qs PREFECT_API_URL .env && prefect deployment inspect scaling-study/on-demand &> /dev/null; do
        kill -0 $! || { cat serve.log; exit 1; }
        sleep 5
    done
    prefect deployment run scaling-study/on-demand --watch \
        -p 'releases=["small", "medium", "large"]' -p control=recordings
}

unverified() {
    if ! grep -q detector-boxes groundmill.yaml; then
        python "$here/detector_boxes.py" . detector-boxes
        groundmill add detector-boxes
    fi
    echo '{extends: recordings, datasets: [detector-boxes], domains: [general]}' > recipes/unverified.yaml
    groundmill release unverified --no-train
    groundmill train unverified --evaluate
}

tables() { python "$here/tables.py" .; }

for step in ${@:-benchmark releases study unverified tables}; do "$step"; done
