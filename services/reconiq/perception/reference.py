"""Whether a reference shows the same anatomy as a series, the same way up."""

from collections.abc import Sequence

import numpy as np

from reconiq.errors import InvalidInput
from reconiq.perception.outlines import slice_outline
from reconiq.volume import Image

# The correlation of outlines that an image needs with its reference. It is low, because a ruined image must still
# be scored: real slices under our worst corruptions give 0.57 or more, and other patients mostly under 0.5.
_SAME_CONTENT = 0.6
_FLIP_MARGIN = 0.05  # a flipped reference must match this much better, because a head is nearly symmetric


def check_content(pairs: Sequence[tuple[Image, Image]]) -> None:
    """Raise `InvalidInput` unless most displayed (image, reference) slices show the same anatomy, unflipped."""
    likeness = []
    for image, reference in pairs:
        ours, theirs = slice_outline(image), slice_outline(reference)
        likeness.append([np.vdot(ours, np.flip(theirs, axes)) for axes in ((), 0, 1, (0, 1))])
    straight, *flipped = np.median(likeness, axis=0)
    if max(flipped) > max(straight + _FLIP_MARGIN, _SAME_CONTENT):
        raise InvalidInput("the reference has another geometry: it is flipped with respect to the image")
    if straight < _SAME_CONTENT:
        raise InvalidInput(
            f"the reference shows other content than the image (their structure correlates at {straight:.2f}): "
            "another patient, position or slice order"
        )
