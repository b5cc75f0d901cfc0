"""From a release's samples to packed batches of tokens."""
