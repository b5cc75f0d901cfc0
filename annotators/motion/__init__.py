"""The robot as a witness: what an episode's motion says about its objects.

`stage.py` looks at images and knows no names. `decide` calls the two functions here, which see no images.
"""

from groundmill.annotators.motion.to_labels import apply_witness
from groundmill.annotators.motion.tracks import agreement

__all__ = ["agreement", "apply_witness"]
