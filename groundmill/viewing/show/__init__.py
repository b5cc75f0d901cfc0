"""`show`: a sample with its evidence, a frame with its reasons, or an episode in Rerun."""
