import numpy as np
import pytest

from reconiq.ranking.likeness import alike_groups
from reconiq.reading import read_volume
from tests.ranking.scans import noisy, zero_filled


@pytest.mark.parametrize("in_stacks", [False, True])
def test_real_spines_stay_with_their_own_aliased_copies(data, in_stacks):
    files = [min(folder.rglob("*.png")) for folder in sorted((data / "mr/spine").iterdir())[1::9]]
    clean = [read_volume(file, modality="MR").image(0) for file in files]
    methods = [lambda x: x, lambda x: zero_filled(x, 4), lambda x: zero_filled(x, 7), lambda x: noisy(x, 5)]
    images = [method(image).astype(np.float32) for method in methods for image in clean]
    assert alike_groups(images, in_stacks=in_stacks) == [*range(len(clean))] * len(methods)
    for moved in (np.roll(clean[0], 9, 0), np.roll(clean[0], 9, 1), clean[0][::-1], np.zeros_like(clean[0])):
        assert alike_groups([clean[0], moved], in_stacks=in_stacks) == [0, 1]
