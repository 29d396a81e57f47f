"""Whether explanations can be trusted: the paper's experiments, and two checks of ours."""
