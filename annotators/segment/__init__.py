"""The `segment` stage: masks and tracks."""
