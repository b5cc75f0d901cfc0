"""The `decide` stage: from raw scores to labels."""
