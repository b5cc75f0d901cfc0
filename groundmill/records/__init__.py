"""The data model: what passes between stages, and what the lake stores."""
