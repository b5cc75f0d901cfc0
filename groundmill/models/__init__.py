"""Pinning and loading model weights, and asking vision-language models."""
