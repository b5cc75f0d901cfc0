"""Which episodes, scenes and questions a release keeps, and in which split."""
