"""The Metrics tab: explanations against annotations."""
