"""Where the tissue is, and the tiles that it fills."""
