"""A simulated table-top robot that makes recordings with exact ground truth.

`truth` and `cameras` read what it made and need only NumPy, and `reader` imports it as a labelled set. Only making
recordings needs pybullet.
"""
