"""How each setting that the library's errors can name is given in the window."""

_REMEDIES = {
    "cache": "The environment variable SLIDE2PIXEL_CACHE moves the cache.",
    "class_name": 'Choose it under "Look for".',
    "mpp": 'For one open slide, type it under "µm per pixel" in Score.',
    "positive": 'The field for that is "Its label".',
    "slides": "If the slides have moved, click one under Study and choose their folder.",
}


def with_remedy(message: str, setting: str) -> str:
    """Return a message, followed by how to give the setting that would mend its fault."""
    if message and setting in _REMEDIES:
        return f"{message} {_REMEDIES[setting]}"
    return message
