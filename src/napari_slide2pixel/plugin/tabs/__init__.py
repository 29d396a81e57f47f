"""The dock's tabs, a folder for each. No tab imports another."""
