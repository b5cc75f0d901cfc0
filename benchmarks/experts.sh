#!/usr/bin/env bash
# The experiment in docs/experts.md. Run again, it goes on where it stopped.
# Usage: benchmarks/experts.sh WORKSPACE, on the workspace that benchmarks/scaling.sh has left.
set -euo pipefail
cd "$1"

[ -e scaffold ] || groundmill train large --out scaffold
for recipe in "where [position, relation]" "how-many [count, existence]"; do
    echo "{extends: large, families: ${recipe#* }, datasets: [tables, held-out-tables]}" > "recipes/${recipe%% *}.yaml"
done
grep -v '^training:\|^evaluation:' groundmill.yaml > settings.draft
cat >> settings.draft <<SETTINGS
training: {model: scaffold, precision: bf16, pack_tokens: 640, max_steps: 150, learning_rate: 1.0e-4, loss: token}
evaluation: {precision: bf16, max_held_out_questions: 80}
SETTINGS
mv settings.draft groundmill.yaml

groundmill study reconcile where how-many --method average --method tsvm --method wudi --no-grpo --no-baselines
