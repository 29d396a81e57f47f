"""What the Score and Study tabs share of dismissing."""

from napari_slide2pixel.plugin.state.slide import SlideState


def dismissal_label(state: SlideState | None) -> str:
    """Return what a press of the button would do to the selected focus or tile."""
    if not (state and (result := state.result)):
        return "Dismiss"
    action = "Restore" if state.dismissable in result.dismissed else "Dismiss"
    return f"{action} focus" if result.has_cells else f"{action} tile"
