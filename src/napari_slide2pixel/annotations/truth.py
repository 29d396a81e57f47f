"""What an explanation can be compared with: annotations, a segmentation, or painted labels."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from napari_slide2pixel.annotations.class_names import means_no_lesion
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.text import comparable
from napari_slide2pixel.geometry import Mask

Centres = NDArray[np.float64]


class Truth(ABC):
    """Areas of named classes that a map can be compared with, such as annotations."""

    classes: list[str]

    def class_for(self, lesion: str) -> str | None:
        """Return the class that marks a lesion, or None if the user must choose.

        That is the class named like the lesion, or else the only class, unless its name means
        healthy tissue, an artefact or a mere region.

        Args:
            lesion: The name of the model's lesion.
        """
        return class_for(lesion, self.classes)

    def mask(
        self,
        x: float,
        y: float,
        width: int,
        height: int,
        *,
        classes: str | Sequence[str] | None = None,
        shape: tuple[int, int] | None = None,
    ) -> Mask:
        """Return which pixels of a box have their centre inside an area of the given classes.

        Args:
            x: The box's left edge, in level-0 pixels.
            y: The box's top edge, in level-0 pixels.
            width: The box's width, in level-0 pixels.
            height: The box's height, in level-0 pixels.
            classes: One or more class names, in any letter case. By default all classes.
            shape: The (rows, columns) to divide the box into, such as a map's shape. By default
                (height, width).

        Returns:
            A boolean array of that shape.

        Raises:
            Slide2PixelError: A named class has no area here.
        """
        named = [classes] if isinstance(classes, str) else classes
        known = set(map(comparable, self.classes))
        for name in named or ():
            if comparable(name) not in known:
                raise Slide2PixelError(
                    f"The annotations have no area of class {name!r}. They have: "
                    f"{', '.join(self.classes) or 'none'}."
                )
        xs, ys = pixel_centres(x, y, width, height, shape or (height, width))
        return self._contains(xs, ys, known if named is None else set(map(comparable, named)))

    @abstractmethod
    def _contains(self, xs: Centres, ys: Centres, classes: set[str]) -> Mask:
        """Return which points lie in one of the classes, as (ys, xs). Names are `comparable`."""


def class_for(lesion: str, classes: Collection[str]) -> str | None:
    """Return the class named like the lesion, else the only one if it can be a lesion.

    None means that the user must choose.
    """
    if alike := [name for name in classes if comparable(name) == comparable(lesion)]:
        return alike[0]
    if len(set(map(comparable, classes))) == 1 and not means_no_lesion(min(classes)):
        return min(classes)
    return None


def class_note(lesion: str, class_name: str | None) -> str:
    """Return the sentence that goes with figures from a class not named like the lesion."""
    if not class_name or comparable(class_name) == comparable(lesion):
        return ""
    return f"The class {class_name!r} was taken for the model's lesion, {lesion}."


def pixel_centres(
    x: float, y: float, width: int, height: int, shape: tuple[int, int]
) -> tuple[Centres, Centres]:
    rows, columns = shape
    return x + (np.arange(columns) + 0.5) * width / columns, y + (
        np.arange(rows) + 0.5
    ) * height / rows
