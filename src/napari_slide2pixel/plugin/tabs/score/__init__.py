"""The Score tab: open a slide, choose a model, score."""
