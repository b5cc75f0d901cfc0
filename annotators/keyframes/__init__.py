"""The `keyframes` stage: which frames of an episode the models see."""
