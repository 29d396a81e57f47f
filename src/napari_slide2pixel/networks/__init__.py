"""The encoder, the head and the model folder."""
