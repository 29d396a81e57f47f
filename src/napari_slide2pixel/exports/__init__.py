"""What other programs can read."""
