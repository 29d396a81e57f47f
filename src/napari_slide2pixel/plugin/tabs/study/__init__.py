"""The Study tab: score many slides, and read them."""
