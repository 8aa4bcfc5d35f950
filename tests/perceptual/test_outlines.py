"""The one test of "same anatomy", through each of its callers."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconiq.errors import InvalidInput
from reconiq.perception.corruptions import CORRUPTIONS, corrupt
from reconiq.perception.outlines import slice_outline
from reconiq.perception.reference import check_content
from reconiq.perception.view import Presentation, view_of
from reconiq.ranking.exams import Series
from reconiq.ranking.making import reconstruction_pairs
from reconiq.reading import Found, read_volume
from reconiq.scoring.compare import SAME_ANATOMY
from reconiq.scoring.likeness import anatomy_match
from tests.perceptual.images import head, with_voxels


@pytest.fixture(scope="module")
def chests(data):
    names = ["philips-soft", "philips-sharp", "lidc-0001", "lidc-0002", "lidc-0003"]
    return {name: read_volume(data / "ct/chest" / name) for name in names}


def check(image, reference):
    view = view_of(image, Presentation("CT", "HU", "chest"), reference)
    check_content([(view.image, view.reference)])


@given(st.floats(1e-3, 1e3), st.floats(-10, 10), st.integers(0, 100))
def test_an_outline_ignores_gain_and_offset(gain, offset, seed):
    image = head(seed, side=150)
    changed = gain * (image + 100 * offset)
    assert np.vdot(slice_outline(image), slice_outline(changed)) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("level", [0, 0.3, -1000])
def test_a_uniform_slice_matches_nothing(level):
    assert not slice_outline(np.full((250, 250), level, np.float32)).any()


def test_two_kernels_match_and_two_patients_do_not(chests):
    for (a, first), (b, second) in combinations(chests.items(), 2):
        assert (anatomy_match(first, second) >= SAME_ANATOMY) == (a[:4] == b[:4] == "phil"), (a, b)


@pytest.mark.parametrize("kind", CORRUPTIONS["CT"])
def test_a_ruined_slice_still_fits_its_reference(chests, kind):
    clean = chests["lidc-0002"].image(5)
    check(corrupt(clean, "CT", {kind: 1}, np.random.default_rng(0), "chest"), clean)


def test_another_patient_or_a_flipped_slice_is_no_reference(chests):
    for first, second in combinations([volume.image(5) for volume in chests.values()][1:], 2):
        with pytest.raises(InvalidInput, match="other content"):
            check(first, second)
        with pytest.raises(InvalidInput, match="flipped"):
            check(first, first[::-1].copy())


def ranking_pairs(*volumes):
    return list(reconstruction_pairs([Series(Found(None), each) for each in volumes], "a", 8, print))


def test_two_kernels_make_ranking_pairs_and_slices_that_are_apart_do_not(chests):
    assert len(ranking_pairs(chests["philips-soft"], chests["philips-sharp"])) == 8
    scan = chests["lidc-0001"]
    voxels = scan.voxels()
    for apart in (1, 2, 4):
        assert not ranking_pairs(with_voxels(scan, voxels[apart:]), with_voxels(scan, voxels[:-apart]))
