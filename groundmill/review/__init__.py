"""Sending labels to Potato for people to check, and taking their verdicts back."""
