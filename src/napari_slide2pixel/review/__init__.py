"""A reader's work: verdicts, dismissals, outlines, blind reading, and the journal."""
