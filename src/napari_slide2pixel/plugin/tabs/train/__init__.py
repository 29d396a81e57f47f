"""The Train tab: from labelled slides to a model."""
