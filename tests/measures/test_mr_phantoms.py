"""MR phantoms, ghosting and uniformity, against closed forms, hazen's results and real scans."""

import csv
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import reconiq
from benchmarks.ghosts import HARMLESS, ghosted, noisy
from benchmarks.mr_faults import mosaic
from reconiq.errors import Unmeasurable
from reconiq.fleet.result import Cohort, Stack
from reconiq.measures.mr.artefacts.ghost import ghost
from reconiq.measures.mr.ghosting import ghosting_percent
from reconiq.measures.mr.scan import MrScan
from reconiq.measures.phantom.uniformity import uniformity_percent
from reconiq.reading import read_volume
from reconiq.report import Anatomy, Outcome
from reconiq.volume import Acquisition, Modality, Spacing, Units, Volume

OTHER_PHANTOMS = [
    *(
        f"repeats/{name}"
        for name in ("ge-head", "siemens-body", "siemens-breast", "siemens-head", "siemens-knee")
    ),
    *(
        f"accelerated/{name}"
        for name in ("ffe-compressed-2", "ffe-compressed-4", "tse-learned-2", "tse-plain")
    ),
    "dicom/siemens-enhanced",
    "dicom/philips-enhanced-fieldmap.dcm",
]
PATIENTS = ["repeats/brain-epi", "heart/101", "dicom/philips-t1", "dicom/siemens-mosaic", "dicom/uih-grid"]


def scan_of(voxels, pixel_mm=(1.0, 1.0), field_t=1.5):
    voxels, made = np.asarray(voxels, "f4"), Acquisition(field_strength_t=field_t)
    spacing = Spacing(10.0, *pixel_mm)
    return MrScan(
        Volume(voxels, *voxels.shape[1:], Modality.MR, Units.ARBITRARY, spacing, 5, acquisition=made)
    )


def disc(slope_per_mm=0.0, *, bar=True, pixel_mm=(1.0, 1.0), diameter_mm=190):
    """Eleven slices of a disc in a field of 256 mm, with the ACR's bar in the first four and a ring in the last."""
    y, x = np.meshgrid(*(np.arange(-128 + step / 2, 128, step) for step in pixel_mm), indexing="ij")
    radius = np.hypot(y, x)
    voxels = np.repeat([1000 * (radius < diameter_mm / 2) * (1 + slope_per_mm * x)], 11, axis=0)
    voxels[:4, (abs(y) < 5) & (abs(x) < 90) & bar] = 0
    voxels[7:, abs(radius - 45) < 3] = 0
    return voxels


@pytest.fixture(scope="module")
def head(data):
    return read_volume(data / "mr/brain/patient03-t1.nii.gz", modality="MR").voxels()[14:38:3]


@pytest.mark.parametrize("pixel_mm", [(1.0, 1.0), (0.5, 0.5), (1.0, 2.0)])
def test_a_ramp_has_the_uniformity_of_its_closed_form(pixel_mm):
    # The centres of the extreme 1 cm² regions lie 79.8 − 5.6 mm to either side of the middle.
    finding = uniformity_percent(scan_of(noisy(disc(0.002, pixel_mm=pixel_mm), 0.003), pixel_mm))
    assert finding.measure.value == pytest.approx(100 * (1 - 0.002 * 74.15), abs=0.4)
    assert {site.slice for site in finding.evidence.sites["uniformity"]} == {6}


@settings(max_examples=8)
@given(st.floats(0, 0.2), st.sampled_from([1, 2]))
def test_ghosting_is_the_share_of_the_signal_that_falls_in_the_air(share, axis):
    # The floor of 5 is the same in all four regions. The ghost also raises the mean of the large region a little.
    floor = 5 + np.random.default_rng(0).uniform(-1, 1, (256, 256))
    voxels = ghosted(disc(), share, axis) + floor
    signal = voxels[6][np.hypot(*np.mgrid[-128:128, -128:128] + 0.5) < 79.8].mean()
    finding = ghosting_percent(scan_of(voxels))
    assert finding.measure.value == pytest.approx(100 * 1000 * share / signal, abs=0.05)
    assert (finding.verdict.outcome is Outcome.FAIL) == (finding.measure.value > 2.5)


@pytest.mark.parametrize(
    ("field_t", "outcome", "least"),
    [
        (1.5, "fail", 87.5),
        (2.89, "pass", 82),
        (3, "pass", 82),
        (7, "not assessed", None),
        (None, "not assessed", None),
    ],
)
def test_the_limit_on_uniformity_follows_the_field(field_t, outcome, least):
    verdict = uniformity_percent(scan_of(noisy(disc(0.002), 0.003), field_t=field_t)).verdict
    assert (verdict.outcome, verdict.least) == (outcome, least)


@pytest.mark.parametrize("other", [{"bar": False}, {"diameter_mm": 165}])
def test_another_phantom_is_measured_but_never_passed(other):
    scan = scan_of(noisy(disc(**other), 0.003))
    assert uniformity_percent(scan).measure.value > 99
    assert {each(scan).verdict.outcome for each in (uniformity_percent, ghosting_percent)} == {"not assessed"}


def test_the_intervals_cover_a_rescan():
    def rescan(seed):
        random = np.random.default_rng(seed)
        moved = np.roll(ghosted(disc(0.001)[6:7], 0.01), random.integers(-2, 3, 2), (1, 2))
        return scan_of(abs(moved + 10 * random.normal(size=(*moved.shape, 2)) @ [1, 1j]))

    scans = list(map(rescan, range(30)))
    for function in (ghosting_percent, uniformity_percent):
        measures = [function(scan).measure for scan in scans]
        mean = np.mean([each.value for each in measures])
        assert sum(each.low <= mean <= each.high for each in measures) >= 27


@pytest.mark.parametrize(
    ("function", "voxels", "reason"),
    [
        (ghosting_percent, lambda: noisy(disc()) * (disc() > 0), "masked"),
        (ghosting_percent, lambda: HARMLESS["speckled background"](noisy(disc())), "speckle"),
        (ghosting_percent, lambda: noisy(disc())[:, :, 28:-28], "too little background"),
        (uniformity_percent, lambda: noisy(disc())[:4], "without inserts"),
        (uniformity_percent, lambda: noisy(disc(0.002), 0.003).clip(max=1050), "clipped"),
    ],
)
def test_a_measure_that_cannot_be_taken_gives_its_reason(function, voxels, reason):
    with pytest.raises(Unmeasurable, match=reason):
        function(scan_of(voxels()))


@given(
    st.integers(1, 40),
    st.integers(1, 300),
    st.sampled_from([0.05, 1.0, 9.0]),
    st.sampled_from([0, -400, 1e9]),
)
def test_any_size_and_level_gives_a_value_or_a_reason(rows, columns, pixel_mm, offset):
    image = cv2.resize(noisy(disc()[6:7], 0.003)[0], (columns, rows), interpolation=cv2.INTER_AREA) + offset
    report = reconiq.score(image[None].astype("f4"), spacing=(5, pixel_mm, pixel_mm), modality="MR")[0]
    assert report.reason or "ghosting_percent" in {*report.measures, *report.unmeasured}
    assert all(each.outcome is Outcome.NOT_ASSESSED for each in report.verdicts.values())


def test_the_acr_phantoms_agree_with_hazen(data):
    rows = list(csv.DictReader((data / "mr/acr/hazen_results.csv").read_text().splitlines()))
    assert len(rows) == 9
    for row in rows:
        volume = read_volume(data / "mr/acr" / row["series"])
        scan = MrScan(volume)
        ghosting, uniformity = ghosting_percent(scan), uniformity_percent(scan)
        assert scan.anatomy is Anatomy.PHANTOM and ghost(scan) is None
        assert uniformity.verdict.least == (87.5 if volume.acquisition.field_strength_t < 2 else 82)
        if row["series"] == "ge-premier-t1":
            # hazen's darkest region overlaps the notch, and the phantom leaves no air above it.
            assert 3 < uniformity.measure.value - float(row["uniformity_percent"]) < 5
            assert ghosting.verdict.outcome is Outcome.NOT_ASSESSED
            continue
        assert uniformity.measure.value == pytest.approx(float(row["uniformity_percent"]), abs=1)
        assert ghosting.measure.value == pytest.approx(float(row["ghosting_percent"]), abs=0.15)
        assert ghosting.verdict.outcome is Outcome.PASS


def test_the_acr_phantom_measures_alike_in_any_orientation(data):
    volume = read_volume(data / "mr/acr/siemens-skyra")
    turned = replace(volume, slices=volume.voxels()[::-1, ::-1].swapaxes(1, 2))
    for function in (ghosting_percent, uniformity_percent):
        plain, other = function(MrScan(volume)), function(MrScan(turned))
        assert (other.measure, other.verdict) == (plain.measure, plain.verdict)
        assert {site.slice for sites in other.evidence.sites.values() for site in sites} == {4}


@pytest.mark.parametrize("series", OTHER_PHANTOMS + PATIENTS)
def test_real_phantoms_are_told_from_real_patients(data, series):
    scored = [report for report in reconiq.score(data / "mr" / series) if report.status == "scored"]
    assert scored
    for report in scored:
        is_phantom = series in OTHER_PHANTOMS
        assert (report.anatomy is Anatomy.PHANTOM) == is_phantom
        assert ("uniformity_percent" in report.methods) == is_phantom
        assert {each.outcome for each in report.verdicts.values()} <= (
            {"not assessed"} if is_phantom else set()
        )


def test_a_phantom_joins_no_patient_chart(data):
    volume = read_volume(data / "mr/acr/philips-3t")
    volume = replace(volume, acquisition=replace(volume.acquisition, quality_control=False))
    assert Stack.of(volume, reconiq.score(data / "mr/acr/philips-3t")[0]).cohort is Cohort.PHANTOM


@pytest.mark.parametrize("change", HARMLESS)
def test_what_is_no_ghost_is_not_named_and_does_not_raise_ghosting(head, change):
    scan = scan_of(HARMLESS[change](head))
    assert ghost(scan) is None and scan.anatomy is Anatomy.UNKNOWN
    try:
        assert ghosting_percent(scan).measure.value < 0.5
    except Unmeasurable:
        assert change not in ("2% noise", "8% noise", "curved border")


@pytest.mark.parametrize(("strength", "axis", "shift"), [(0.1, 2, 0.5), (0.1j, 1, 0.5), (0.08, 2, 0.37)])
def test_a_ghost_of_a_real_head_is_named_and_measured(head, strength, axis, shift):
    scan = scan_of(noisy(ghosted(head, strength, axis, shift), 0.01))
    assert ghost(scan).slices == list(range(len(head)))
    assert ghosting_percent(scan).measure.value == pytest.approx(100 * abs(strength), rel=0.35)


def test_only_the_slices_with_a_ghost_are_named(head):
    voxels = head.copy()
    voxels[2:5] = ghosted(head[2:5], 0.1)
    sighting = ghost(scan_of(noisy(voxels)))
    assert sighting.slices == [2, 3, 4] and {site.slice for site in sighting.marks} < {2, 3, 4}


def test_a_ghost_is_named_in_a_spine_without_air_beside_it(data):
    voxels = np.array([cv2.imread(str(path), 0) for path in sorted((data / "mr/spine/0005").iterdir())], "f4")
    assert [ghost(scan_of(each)) is not None for each in (voxels, ghosted(voxels, 0.1))] == [False, True]


def test_two_like_bottles_are_no_ghost_of_each_other():
    bottles = np.tile(disc(bar=False, diameter_mm=90)[6:7, :, 64:192], 2)
    assert ghost(scan_of(noisy(bottles))) is None


def test_mirrored_limbs_are_no_ghost_of_each_other(head):
    assert ghost(scan_of(noisy(np.dstack([head, head[..., ::-1]])))) is None


def test_a_shaded_noise_floor_does_not_fail_the_phantom(data):
    volume = read_volume(data / "mr/acr/ge-hdxt")
    shaded = HARMLESS["surface coil"](volume.voxels())
    with pytest.raises(Unmeasurable, match="opposite sides"):
        ghosting_percent(MrScan(replace(volume, slices=shaded)))


def test_a_named_ghost_on_one_side_still_fails_the_phantom():
    scan = scan_of(noisy(ghosted(disc(), 0.1, 1, 0.15), 0.003))
    assert ghosting_percent(scan).verdict.outcome is Outcome.FAIL


@pytest.mark.parametrize("tiles", [2, 3])
def test_the_tiles_of_a_montage_are_no_ghosts_of_each_other(data, tiles):
    for folder in sorted((data / "mr/spine").iterdir())[-10:]:
        voxels = np.array([cv2.imread(str(path), 0) for path in sorted(folder.iterdir())], "f4")
        assert ghost(scan_of(mosaic(voxels, tiles, None))) is None


def test_two_bottles_side_by_side_still_show_a_ghost_above_them():
    bottles = np.tile(disc(bar=False, diameter_mm=90)[6:7, :, 64:192], 2)
    assert ghost(scan_of(noisy(ghosted(bottles, 0.1, 1), 0.003))) is not None
