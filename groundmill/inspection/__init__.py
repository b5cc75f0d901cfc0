"""Checking how a dataset was read, with no model: what its video says of the gripper, and the page that shows it."""
