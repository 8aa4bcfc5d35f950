"""CT phantoms: recognition, modules, water, uniformity and noise."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from benchmarks import ct_phantoms
from reconiq.errors import Absent, Unmeasurable
from reconiq.measures.ct.reformats import noise_in_any_plane
from reconiq.measures.ct.scan import CtScan
from reconiq.measures.phantom.ct_modules import sections_of
from reconiq.measures.phantom.ct_noise import nps_mean_per_mm, nps_peak_per_mm
from reconiq.measures.phantom.water import uniformity_hu, water_hu
from reconiq.presentation.csv_table import report_row
from reconiq.reading import read_volume
from reconiq.report import Anatomy, Module, ModuleKind, Outcome, Report
from reconiq.rpc.reports import report_from_proto, report_to_proto
from reconiq.scoring.assessor import BundledScorer
from reconiq.synthetic.chest import KERNEL_F50_PER_MM, chest_volume, kernel_mtf
from reconiq.synthetic.phantom import (
    ACR_INSERTS,
    ACR_UNIFORM,
    CATPHAN_INSERTS,
    CATPHAN_UNIFORM,
    WATER,
    WIRE,
    Disc,
    phantom_volume,
    rods,
)

LOW_CONTRAST = (Disc(200, 1000), Disc(25, 6, -66, 0))


def scan(slices, **options):
    return CtScan(phantom_volume(slices, **options))


@pytest.mark.parametrize("seed", range(8))
def test_a_phantom_of_any_size_and_place_is_recognised_and_measured(seed):
    rng = np.random.default_rng(seed)
    diameter_mm, offset_hu = rng.uniform(120, 320), rng.uniform(-25, 25)
    phantom = scan(
        [(Disc(diameter_mm + 10, 1120), Disc(diameter_mm, -120))] * 3,
        field_mm=diameter_mm * rng.uniform(1.35, 1.6),
        shift_mm=tuple(rng.uniform(-0.1, 0.1, 2) * diameter_mm),
        couch=seed % 2,
        water_hu=offset_hu,
        noise_hu=rng.uniform(2, 10),
        seed=seed,
    )
    assert phantom.anatomy is Anatomy.PHANTOM
    assert water_hu(phantom).measure.value == approx(offset_hu, abs=1)
    assert uniformity_hu(phantom).measure.value < 1.5


@pytest.mark.parametrize(
    ("discs", "field_mm", "kind"),
    [
        (WIRE, 250, "point"),
        (LOW_CONTRAST, 250, "other"),
        (CATPHAN_INSERTS, 150, "inserts"),
        ((Disc(330, 1000), *rods(28, 55, {0: -700, 90: 800, 180: 450, 270: 1200})), 200, "inserts"),
    ],
)
def test_a_module_is_named_even_if_the_field_cuts_it_off(discs, field_mm, kind):
    assert scan([discs] * 2, field_mm=field_mm).modules == [Module(kind, [0, 1])]


def test_each_measure_is_taken_on_its_own_module_and_reaches_every_output():
    volume = phantom_volume([ACR_INSERTS] * 5 + [LOW_CONTRAST] * 5 + [ACR_UNIFORM] * 3, water_hu=15)
    report = BundledScorer({}).score(volume)
    assert [(each.kind, each.slices[0]) for each in report.modules] == [
        ("inserts", 0),
        ("other", 5),
        ("uniform", 10),
    ]
    assert {site.slice for name in ("noise", "uniformity") for site in report.evidence.sites[name]} <= {
        10,
        11,
        12,
    }
    assert report.measures["water_hu"].value == approx(15, abs=0.5)
    assert report.measures["noise_hu"].value == approx(5, rel=0.04)
    outcomes = {name: each.outcome for name, each in report.verdicts.items()}
    assert outcomes.keys() == report.measures.keys()
    assert [outcomes[name] for name in ("water_hu", "uniformity_hu", "noise_hu")] == [
        "fail",
        "pass",
        "not assessed",
    ]
    assert {"perceptual", "auc_ske", "lung_threshold_hu"} <= report.unmeasured.keys()
    assert Report.from_json(report.to_json()).modules == report.modules
    assert report_from_proto(report_to_proto(report)).modules == report.modules
    assert report_row(report)["modules"].endswith("uniform 10 11 12")
    row = report_row(report)
    assert "insert_bone_hu" not in row
    assert f"insert_bone_hu {report.measures['insert_bone_hu'].value} " in row["other_measures"]


def test_inserts_alone_give_no_water():
    inserts = scan([ACR_INSERTS] * 2)
    with pytest.raises(Unmeasurable, match="no uniform module"):
        water_hu(inserts)
    with pytest.raises(Absent):
        sections_of(inserts, ModuleKind.POINT)


@pytest.mark.parametrize("cupping_hu", [-20, 20])
def test_cupping_is_read_where_the_acr_puts_its_regions(cupping_hu):
    finding = uniformity_hu(scan([ACR_UNIFORM] * 4, cupping_hu=cupping_hu, noise_hu=3))
    assert finding.measure.value == approx(20 * 0.66**2, abs=0.5)
    assert finding.verdict.outcome is Outcome.FAIL


@pytest.mark.parametrize("radius_mm", [2, 45, 67, 75, 83])
def test_a_ring_does_not_hide_a_failure(radius_mm):
    assert (
        water_hu(scan([ACR_UNIFORM] * 2, water_hu=15, ring=(radius_mm, 30))).verdict.outcome is Outcome.FAIL
    )


@pytest.mark.parametrize("field_mm", [250, 130])
def test_a_catphans_plastic_is_not_failed_as_water(field_mm):
    finding = water_hu(scan([CATPHAN_UNIFORM] * 2, field_mm=field_mm))
    assert finding.measure.value == approx(10, abs=0.6)
    assert finding.verdict.outcome is Outcome.NOT_ASSESSED


def test_uniformity_is_withheld_if_the_edge_is_out_of_view():
    with pytest.raises(Unmeasurable, match="edge"):
        uniformity_hu(scan([WATER] * 2, field_mm=130))


@pytest.mark.parametrize("kernel", KERNEL_F50_PER_MM)
def test_the_spectrums_peak_and_mean_are_those_of_the_closed_form(kernel):
    phantom = scan([WATER] * 6, pixels=384, field_mm=220, kernel=kernel)
    frequency = np.linspace(0, 0.5 * 384 / 220, 2000)
    nps = frequency * kernel_mtf(frequency, kernel) ** 2
    assert nps_mean_per_mm(phantom).measure.value == approx(frequency @ nps / nps.sum(), rel=0.03)
    assert nps_peak_per_mm(phantom).measure.value == approx(frequency[nps.argmax()], rel=0.08)


@pytest.mark.parametrize("diameter_mm", [22, 30, 45])
def test_the_edges_in_a_hollow_phantom_are_not_noise(diameter_mm):
    hollow = (Disc(180, 1700), Disc(170, -1700), *rods(diameter_mm, 45, {0: 1100, 120: 1100, 240: 1100}))
    phantom = scan([hollow] * 4, pixels=384, field_mm=200, noise_hu=1.5)
    assert phantom.anatomy is Anatomy.PHANTOM
    assert noise_in_any_plane(phantom).measure.value == approx(np.hypot(1.5, 12**-0.5), rel=0.1)


@pytest.mark.parametrize("lungs", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_a_smooth_synthetic_trunk_is_no_phantom(seed, lungs):
    trunk = chest_volume(slices=3, pixels=256, width_mm=260, lungs=lungs, dose=30, step_mm=15, seed=seed)
    assert CtScan(trunk).anatomy is not Anatomy.PHANTOM


@pytest.mark.parametrize("most", [0, 1])
def test_a_blank_or_normalised_field_is_no_phantom(most):
    field = np.random.default_rng(0).uniform(0, most, (1, 256, 256))
    assert CtScan(replace(phantom_volume([WATER]), slices=field)).anatomy is not Anatomy.PHANTOM


@pytest.mark.parametrize("cupping_hu", [-70, 70])
def test_gross_cupping_fails_and_is_not_filed_as_a_patient(cupping_hu):
    cupped = scan([ACR_UNIFORM] * 2, cupping_hu=cupping_hu, noise_hu=3)
    assert cupped.anatomy is Anatomy.PHANTOM
    finding = uniformity_hu(cupped)
    assert (finding.measure.value, finding.verdict.outcome) == (approx(70 * 0.66**2, abs=1.5), Outcome.FAIL)


def test_a_ring_is_not_taken_for_the_texture_of_the_noise():
    with pytest.raises(Unmeasurable, match="a ring"):
        nps_mean_per_mm(scan([ACR_UNIFORM] * 2, ring=(40, 15)))


def test_flips_change_nothing():
    volume = phantom_volume([WATER] * 4, shift_mm=(9, -5), cupping_hu=8, couch=True)
    flipped = replace(volume, slices=volume.voxels()[::-1, :, ::-1].transpose(0, 2, 1))
    for measure in (water_hu, uniformity_hu, nps_mean_per_mm):
        assert measure(CtScan(flipped)).measure.value == approx(
            measure(CtScan(volume)).measure.value, abs=1e-4
        )


@pytest.mark.parametrize(("folder", "kind"), ct_phantoms.PHANTOMS.items())
def test_real_phantoms_are_recognised(data, folder, kind):
    (phantom,) = ct_phantoms.scans(data / folder)
    assert {each.kind for each in phantom.modules} == {kind}


@pytest.mark.parametrize(
    "folder", ["ct/head", "ct/one-scanner/011", "ct/one-scanner/024", "ct/one-scanner/049"]
)
def test_the_roundest_and_plainest_patients_are_no_phantoms(data, folder):
    assert [each.anatomy is Anatomy.PHANTOM for each in ct_phantoms.scans(data / folder)] == [False]


def test_a_real_catphan_reads_as_it_does_in_pylinac(data):
    (phantom,) = ct_phantoms.scans(data / "ct/phantoms/catphan-uniform")
    # pylinac 3.49's CTP486 gives these means over the three slices: 12.66 at the centre, and 13.30 at the right.
    assert water_hu(phantom).measure.value == approx(12.66, abs=0.2)
    assert uniformity_hu(phantom).measure.value == approx(13.30 - 12.66, abs=0.2)


def test_a_corner_of_an_even_organ_is_no_phantom(data):
    volume = read_volume(data / "ct/phantoms/thorax")
    corner = replace(
        volume, slices=volume.image(18)[None, 199:313, 142:256], rows=114, columns=114, positions_mm=None
    )
    assert CtScan(corner).anatomy is not Anatomy.PHANTOM
