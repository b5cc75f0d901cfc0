#!/usr/bin/env bash
# The scaling study in docs/reference/results.md. Run again, it goes on where it stopped.
# Usage: benchmarks/scaling.sh WORKSPACE COCO_FOLDER ROBOAFFORD_FOLDER, with .venv/bin on the PATH.
set -euo pipefail
coco=$(realpath "$2") roboafford=$(realpath "$3")
mkdir -p "$1/recipes"
cd "$1"

stills() {
    [ -f "$1/instances.json" ] || { rm -rf "$1"; python -m groundmill.simulator "$1" --stills "$2" --seed "$3"; }
}
stills tables 560 1
stills held-out-tables 60 2

cat > groundmill.yaml <<SETTINGS
profile: cpu
datasets:
  - {name: tables, path: tables}
  - {name: held-out-tables, path: held-out-tables}
  - {name: coco-val, path: "$coco"}
benchmarks:
  - {name: roboafford, path: "$roboafford"}
training: {precision: bf16, pack_tokens: 640}
evaluation: {precision: bf16, max_held_out_questions: 240}
SETTINGS
cat > recipes/large.yaml <<RECIPE
families: [category]
max_turns: 4
validation_share: 0
validation_datasets: [held-out-tables]
RECIPE
echo "{extends: large, target_samples: 160}" > recipes/small.yaml
echo "{extends: large, target_samples: 520}" > recipes/medium.yaml

for size in small medium large; do groundmill release "$size" --no-train; done
groundmill study scaling small medium large

roboafford() { groundmill eval --benchmark roboafford --data "$roboafford" "$@"; }
base=HuggingFaceTB/SmolVLM-256M-Instruct
for model in "$base" baseline:centre baseline:random; do roboafford --model "$model"; done
for size in small medium large; do
    model=$(groundmill train "$size")
    for rival in "$base" baseline:centre; do roboafford --model "$model" --against "$rival"; done
done
