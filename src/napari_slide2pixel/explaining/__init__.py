"""From one tile's score to its pixels."""
