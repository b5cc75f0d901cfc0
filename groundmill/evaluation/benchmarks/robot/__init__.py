"""RobotGrounding: the benchmark of the ACE-Brain-0.6 paper, built from the user's own held-out episodes."""

from groundmill.evaluation.benchmarks.robot.benchmark import load_robot_grounding
from groundmill.evaluation.benchmarks.robot.folder import find_robot_grounding

__all__ = ["find_robot_grounding", "load_robot_grounding"]
