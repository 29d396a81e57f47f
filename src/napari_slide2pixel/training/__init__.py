"""Learning a head from slide labels."""
