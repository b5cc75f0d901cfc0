#!/usr/bin/env bash
# The merging experiment in docs/reference/results.md. Run again, it goes on where it stopped.
# Usage: benchmarks/experts.sh WORKSPACE, with .venv/bin on the PATH.
set -euo pipefail
mkdir -p "$1/recipes"
cd "$1"

stills() {
    [ -f "$1/instances.json" ] || { rm -rf "$1"; python -m groundmill.simulator "$1" --stills "$2" --seed "$3"; }
}
stills tables 80 1
stills held-out-tables 40 2

cat > groundmill.yaml <<SETTINGS
profile: cpu
datasets:
  - {name: tables, path: tables}
  - {name: held-out-tables, path: held-out-tables}
training: {pack_tokens: 640, epochs: 2, max_steps: 80, learning_rate: 1.0e-4}
evaluation: {max_held_out_questions: 80}
SETTINGS
cat > recipes/how-many.yaml <<RECIPE
families: [count]
max_turns: 6
validation_share: 0
validation_datasets: [held-out-tables]
RECIPE
echo "{extends: how-many, families: [category, attribute, position]}" > recipes/where.yaml

groundmill study reconcile how-many where --method average --method tsvm --method wudi --no-grpo --no-baselines
