"""A phantom's faint insert gives its d′, and is lent to the scanner's patients where it speaks for them."""

import functools
from dataclasses import replace

import cv2
import numpy as np
import pytest

from reconiq.borrowed import Borrowed, InsertRecord
from reconiq.errors import InvalidInput
from reconiq.measures.ct.dprime import npwe
from reconiq.measures.ct.resolution import FREQUENCY_PER_MM
from reconiq.report import Curve, Measure, Task
from reconiq.rpc.loans import borrowed_from_proto, borrowed_to_proto
from reconiq.synthetic.chest import kernel_mtf
from reconiq.synthetic.phantom import ACR_UNIFORM, phantom_volume, rods
from tests.pacs.borrowing.exams import denoised, exposure, physics, series

BLUR_MM = 1.4
ITERATIVE = {"ConvolutionKernel": ["Br40d", "3"], "Manufacturer": "SIEMENS"}


def patient(dose=4.0):
    return exposure(dose=dose)


@functools.cache
def phantom(blur_mm=0.0):
    """A reconstruction that blurs the faint insert by a Gaussian of this SD, and leaves all else as it is."""
    like = patient()
    pixel_mm = like.spacing.row_mm
    options = {"pixels": 288, "field_mm": 288 * pixel_mm, "thickness_mm": 1.0}
    volume = phantom_volume(
        [(*ACR_UNIFORM, *rods(25, 55, {0: 900, 120: -400}))] * 24, noise_hu=10.3, **options
    )
    faint = phantom_volume([rods(30, 55, {240: 38})], noise_hu=0, **options).voxels()[0].astype("f4") + 1000
    if blur_mm:
        faint = cv2.GaussianBlur(faint, (0, 0), blur_mm / pixel_mm)
    return replace(volume, slices=np.rint(volume.voxels() + faint), acquisition=like.acquisition)


def record(report):
    curves = report.evidence.curves
    return InsertRecord(curves["faint_mtf"], curves["nps"], report.measures["f50_per_mm"])


@functools.cache
def share_left():
    """The share of d′ that the blur leaves, in closed form."""
    mtf = kernel_mtf(FREQUENCY_PER_MM, "standard")
    mtfs = np.array([mtf * np.exp(-2 * (np.pi * BLUR_MM * FREQUENCY_PER_MM) ** 2), mtf])
    blurred, sharp = npwe(mtfs, FREQUENCY_PER_MM * mtf**2, Task(), 1.0)[0]
    return blurred / sharp


def test_a_phantoms_dprime_follows_its_faint_insert_and_not_its_wall():
    sharp, blurred = (physics().score(phantom(blur_mm)).measures for blur_mm in (0, BLUR_MM))
    assert share_left() < 0.85
    assert blurred["dprime"].value / sharp["dprime"].value == pytest.approx(share_left(), rel=0.05)
    assert blurred["f50_per_mm"].value == pytest.approx(sharp["f50_per_mm"].value, rel=0.01)


def test_the_node_lends_it_only_to_the_same_scanner_reconstruction_and_noise(site):
    site.take(
        series(phantom(BLUR_MM), "phantom", 1, **ITERATIVE),
        series(patient(), "plain", 2, **ITERATIVE),
        series(patient(), "plain", 3, **ITERATIVE, StationName="Another"),
        series(patient(), "plain", 4, **ITERATIVE | {"ConvolutionKernel": ["Br40d", "1"]}),
        series(patient(dose=1.0), "plain", 5, **ITERATIVE),
    )
    like, own = site.report("plain", 2), site.report("plain", 3)
    assert "phantom" in like.borrowed["dprime"]
    assert like.measures["dprime"].value / own.measures["dprime"].value == pytest.approx(
        share_left(), rel=0.07
    )
    for name, exam in (("phantom", 1), ("plain", 3), ("plain", 4), ("plain", 5)):
        assert not site.report(name, exam).borrowed


def test_a_loan_does_not_stand_in_for_a_heavy_denoiser():
    volume = denoised(exposure())
    alone = physics().score(volume)
    assert "dprime" in alone.unmeasured
    lent = replace(record(physics().score(phantom(BLUR_MM))), nps=alone.evidence.curves["nps"])
    assert "dprime" in physics().score(volume, borrowed=Borrowed(inserts=[lent])).unmeasured


def test_a_loan_never_raises_dprime():
    volume = patient()
    volume = replace(volume, acquisition=replace(volume.acquisition, strength="ADMIRE 3"))
    alone = physics().score(volume)
    too_sharp = InsertRecord(Curve([0, 2], [1, 0]), alone.evidence.curves["nps"], Measure(1, 1, 1))
    report = physics().score(volume, borrowed=Borrowed(inserts=[too_sharp]))
    assert (report.measures["dprime"], report.borrowed) == (alone.measures["dprime"], {})


def test_a_loan_crosses_grpc_and_is_checked():
    lent = InsertRecord(Curve([0, 1], [1, 0]), Curve([0, 1], [3, 4]), Measure(0.5, 0.25, 0.75))
    message = borrowed_to_proto(Borrowed(inserts=[lent]))
    assert borrowed_from_proto(message).inserts == [lent]
    message.inserts[0].faint_mtf.y[1] = 0.9
    with pytest.raises(InvalidInput, match="one half"):
        borrowed_from_proto(message)
