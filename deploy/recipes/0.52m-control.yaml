description: The control, with twice the samples of 0.26m from the same families and domains.
extends: 0.26m
target_samples: 520000
