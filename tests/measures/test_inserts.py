"""Inserts, wires and beads, against phantoms whose CT numbers and transfer functions are known in closed form."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.wire import by_fourier_transform
from reconiq.errors import Absent, Unmeasurable
from reconiq.measures.phantom.inserts import measure_inserts
from reconiq.measures.phantom.points import find_points, measure_points
from reconiq.reading import read_volume
from reconiq.report import Outcome
from reconiq.scoring.assessor import FamilyAssessor
from reconiq.scoring.scorer import LocalScorer
from reconiq.synthetic.chest import KERNEL_F50_PER_MM
from reconiq.synthetic.phantom import ACR_INSERTS, ACR_UNIFORM, WATER, Disc, phantom_volume, rods

CATPHAN = {
    "air": (-90, -1000),
    "teflon": (-60, 990),
    "delrin": (0, 350),
    "acrylic": (60, 120),
    "polystyrene": (120, -35),
    "polyethylene": (180, -100),
    "pmp": (240, -200),
}
ACR = {"air": (45, -1000), "acrylic": (135, 120), "polyethylene": (225, -95), "bone": (315, 955)}
F10_OVER_F50 = (np.log(10) / np.log(2)) ** (1 / 2.5)


def catphan(turn_deg=0.0, hand=1, share=1.0):
    contrasts = {hand * at + turn_deg: share * (hu - 95) for at, hu in CATPHAN.values()}
    return Disc(200, 1030), Disc(150, 65), *rods(12.2, 58.4, contrasts)


def acr(turn_deg=0.0, hand=1):
    return *ACR_UNIFORM, *rods(25, 63, {hand * at + turn_deg: hu for at, hu in ACR.values()})


def arrays(volume):
    return dict(enumerate(volume.voxels().astype("f4"))), (volume.spacing.row_mm, volume.spacing.column_mm)


def inserts(slices, **options):
    return measure_inserts(*arrays(phantom_volume(slices, **{"field_mm": 210} | options)))


def point_mtf(slices, pixel_mm):
    points = [point for index, image in slices.items() for point in find_points(index, image, pixel_mm)]
    return measure_points(slices, pixel_mm, points).mtf


def scored(volume):
    return LocalScorer([FamilyAssessor("detectability")]).score(volume)


@pytest.mark.parametrize("seed", range(8))
def test_inserts_are_named_and_measured_in_any_pose(seed):
    random = np.random.default_rng(seed)
    make, truth = ((catphan, CATPHAN), (acr, ACR | {"water": (180, 0)}))[seed % 2]
    discs = make(random.uniform(0, 360), random.choice([1, -1]))
    module = inserts([discs] * 3, shift_mm=random.uniform(-4, 4, 2), noise_hu=4, seed=seed)
    found = {name: insert.hu.value for name, insert in zip(module.names, module.inserts, strict=True)}
    assert found.keys() == truth.keys()
    for name, (_, hu) in truth.items():
        # The kernel's overshoot truly adds up to 0.8% to the contrast in the region of a Catphan's small rods.
        overshoot_hu = 0.008 * abs(hu - 95) if make is catphan else 0
        assert found[name] == pytest.approx(hu, abs=1 + overshoot_hu)


def test_a_miscalibrated_scanner_does_not_rename_the_inserts():
    module = inserts([catphan(20)] * 2, water_hu=50)
    polyethylene = module.inserts[module.names.index("polyethylene")]
    assert polyethylene.hu.value == pytest.approx(
        900 * 1.05 - 1000, abs=2
    )  # which is polystyrene's usual value


def test_slices_at_the_ends_of_the_rods_are_left_out():
    plain = catphan()[:2]
    module = inserts([plain, catphan(share=0.6), catphan(), catphan(), catphan(share=0.95), plain])
    assert module.indices == [2, 3]


def test_plain_water_has_no_inserts_however_noisy():
    for noise_hu in (2, 15, 60):
        with pytest.raises(Absent):
            inserts([WATER] * 3, noise_hu=noise_hu, field_mm=250, cupping_hu=8)


@pytest.mark.parametrize("kernel", KERNEL_F50_PER_MM)
@pytest.mark.parametrize("make", [catphan, acr])
def test_each_transfer_function_is_the_kernels(make, kernel):
    module = inserts([make(17)] * 4, kernel=kernel, pixels=384, field_mm=170, noise_hu=1)
    transfers = [each for each in module.transfers if not isinstance(each, str)]
    assert len(transfers) >= 4
    for transfer in transfers:
        assert transfer.falls_to(0.5).value == pytest.approx(KERNEL_F50_PER_MM[kernel], rel=0.05)


def test_the_interval_of_a_faint_insert_holds_the_truth():
    modules = [inserts([catphan(40 * seed)] * 4, field_mm=170, noise_hu=2.5, seed=seed) for seed in range(10)]
    found = [module.transfers[module.names.index("acrylic")].falls_to(0.5) for module in modules]
    assert sum(each.low < KERNEL_F50_PER_MM["standard"] < each.high for each in found) >= 9
    assert np.mean([each.value for each in found]) == pytest.approx(KERNEL_F50_PER_MM["standard"], rel=0.025)


def test_each_contrast_gets_its_own_transfer_function_in_a_tilted_phantom():
    def part(discs, kernel, noise_hu):
        options = {"kernel": kernel, "noise_hu": noise_hu, "pixels": 320, "field_mm": 170}
        volumes = [phantom_volume([discs], shift_mm=(0.3 * at, 0), seed=at, **options) for at in range(4)]
        return np.concatenate([each.voxels() for each in volumes]).astype("f4")

    smooth, *_, sharp = sorted(KERNEL_F50_PER_MM, key=KERNEL_F50_PER_MM.get)
    hu = (
        part((Disc(200, 1000), Disc(20, 800, 30, 0)), sharp, 1)
        + part((Disc(20, 40, -30, 5),), smooth, 1)
        + 1000
    )
    module = measure_inserts(dict(enumerate(hu)), (170 / 320,) * 2)
    assert module.names == ["other_1", "other_2"]
    found = [transfer.falls_to(0.5).value for transfer in module.transfers]
    assert found == pytest.approx([KERNEL_F50_PER_MM[smooth], KERNEL_F50_PER_MM[sharp]], rel=0.05)


def test_a_transfer_function_under_the_noise_is_withheld_and_its_ct_number_kept():
    module = inserts([catphan()] * 2, noise_hu=8)
    acrylic = module.names.index("acrylic")
    assert "contrast-to-noise" in module.transfers[acrylic]
    assert module.inserts[acrylic].hu.value == pytest.approx(120, abs=2)


@pytest.mark.parametrize("kernel", KERNEL_F50_PER_MM)
def test_a_wire_gives_the_kernels_f50_and_f10(kernel):
    wire = (*WATER, Disc(0.1, 250_000, -7.13, 5.4))
    mtf = point_mtf(*arrays(phantom_volume([wire] * 2, kernel=kernel, field_mm=80, noise_hu=4)))
    assert mtf.falls_to(0.5).value == pytest.approx(KERNEL_F50_PER_MM[kernel], rel=0.03)
    assert mtf.falls_to(0.1).value == pytest.approx(F10_OVER_F50 * KERNEL_F50_PER_MM[kernel], rel=0.03)


@pytest.mark.parametrize(
    "things",
    [
        [Disc(3, 900)],
        [Disc(0.2, 60_000), Disc(0.2, 30_000, 2, 2)],
        [Disc(0.2, 3e4, at, 0) for at in range(4)],
    ],
)
def test_a_pin_a_pair_of_beads_and_a_ramp_are_no_points(things):
    slices, pixel_mm = arrays(phantom_volume([(*WATER, *things)], field_mm=80))
    assert not find_points(0, slices[0], pixel_mm)


def test_a_dot_at_the_centre_of_rotation_is_not_taken_for_a_wire():
    report = scored(phantom_volume([WATER] * 2, ring=(0, 200), pixels=384))
    assert report.measures["f50_per_mm"].value == pytest.approx(KERNEL_F50_PER_MM["standard"], rel=0.05)
    assert "no thin wire" in report.unmeasured["f10_per_mm"]


def test_a_clipped_wire_is_refused():
    slices, pixel_mm = arrays(phantom_volume([(*WATER, Disc(0.2, 4e5))], field_mm=80))
    with pytest.raises(Unmeasurable, match="clipped"):
        point_mtf({0: slices[0].clip(None, 3071)}, pixel_mm)


def test_the_report_judges_inserts_only_where_the_limits_hold():
    volume = phantom_volume([ACR_INSERTS] * 3, water_hu=15)
    outcomes = {name: each.outcome for name, each in scored(volume).verdicts.items()}
    assert outcomes["insert_air_hu"] is Outcome.PASS
    assert outcomes["insert_polyethylene_hu"] is outcomes["insert_water_hu"] is Outcome.FAIL
    report = scored(replace(volume, acquisition=replace(volume.acquisition, kvp=80.0)))
    assert report.verdicts["insert_bone_hu"].outcome is Outcome.NOT_ASSESSED
    assert report.verdicts["insert_water_hu"].outcome is Outcome.FAIL
    assert "insert_delrin_hu" not in report.measures | report.unmeasured
    assert report.measures["f50_per_mm"].value == pytest.approx(KERNEL_F50_PER_MM["standard"], rel=0.03)
    assert "ttf_bone" in report.evidence.curves


def test_the_real_catphan_reads_as_in_pylinac(data):
    """The expected values are those of pylinac 3.49, from `python -m benchmarks.catphan`."""
    expected = dict(zip(CATPHAN, (-1000, 925, 340.3, 126, -33.7, -90.7, -180), strict=True))
    volume = read_volume(data / "ct/phantoms/catphan-inserts")
    for voxels in (volume.voxels(), volume.voxels().swapaxes(1, 2)):
        measures = scored(replace(volume, slices=voxels)).measures
        assert {name: measures[f"insert_{name}_hu"].value for name in expected} == pytest.approx(
            expected, abs=1
        )
        assert "insert_other_1_hu" not in measures


def test_the_real_wire_agrees_with_a_fourier_transform(data):
    volume = read_volume(data / "ct/phantoms/wire")
    measures = scored(volume).measures
    found = measures["f50_per_mm"].value, measures["f10_per_mm"].value
    assert found == pytest.approx(by_fourier_transform(volume.voxels(), volume.spacing.row_mm), rel=0.02)
