"""What an episode's motion says about its objects: which one was moved, where to, and which belong to the robot.

`stage.py` looks at images and knows no names. `decide` then calls `to_labels.py` and `tracks.py`, which see no images.
"""
