"""Which work is pending, and in what order it is done."""
