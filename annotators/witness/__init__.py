"""The robot as a witness: what an episode's motion says about its objects.

`stage.py` looks at pictures and knows no names. `decide` calls the two functions here, which see no pictures.
"""

from groundmill.annotators.witness.apply import apply_witness
from groundmill.annotators.witness.tracks import agreement

__all__ = ["agreement", "apply_witness"]
