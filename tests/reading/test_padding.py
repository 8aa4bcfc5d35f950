"""Padding whose value tissue may have too is told from tissue by running unbroken to the image's edges."""

import numpy as np
import pytest

from reconiq.reading.hounsfield import mark_padding
from reconiq.volume import PADDING_HU


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_padding_is_what_reaches_an_edge_along_both_its_row_and_its_column(dtype, order):
    rng = np.random.default_rng(0)
    for _ in range(100):
        alike = rng.random(rng.integers(1, 9, 2)) < rng.uniform(0.3, 1)
        expected = np.where(alike, -1000, 40)
        hu = expected.astype(dtype, order=order)
        for row, column in np.argwhere(alike):
            across = alike[row, :column].all() or alike[row, column:].all()
            if across and (alike[:row, column].all() or alike[row:, column].all()):
                expected[row, column] = PADDING_HU
        mark_padding(hu, (-1000, -1000))
        assert np.array_equal(hu, expected)
