"""From the lake's scenes to questions, answers and shards."""
