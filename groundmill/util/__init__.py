"""Plumbing that knows nothing of robots or questions."""
