import json
import re
from dataclasses import replace

import cv2
import numpy as np
import pytest

import reconiq
from reconiq.errors import InvalidInput
from reconiq.reading import read_volume
from reconiq.report import Measure
from reconiq.scoring.assessor import FamilyAssessor
from reconiq.scoring.compare import difference
from reconiq.scoring.likeness import anatomy_match
from reconiq.scoring.scorer import LocalScorer
from reconiq.synthetic.chest import chest_volume
from reconiq.synthetic.dicom import write_series
from reconiq.volume import Acquisition, Modality, Units
from tests import programs


def chest(dose=1.0, stated=None, **settings):
    headers = Acquisition(kernel="standard", kvp=120.0, algorithm="FILTER_BACK_PROJ", ctdivol_mgy=stated)
    return chest_volume(slices=4, step_mm=20, dose=dose, acquisition=headers, **settings)


def filtered(volume, apply):
    return replace(volume, slices=np.rint([apply(image) for image in volume.voxels()]))


@pytest.fixture(scope="module")
def baseline():
    return chest()


@pytest.fixture(scope="module")
def compare():
    scorer = LocalScorer([FamilyAssessor("detectability")])
    return lambda a, b: reconiq.compare(a, b, scorer=scorer)


def test_a_difference_adds_uneven_margins_in_quadrature():
    assert difference(Measure(10, 7, 14), Measure(20, 17, 24)) == Measure(10, 5, 15)


def test_a_scan_does_not_differ_from_itself(compare, baseline):
    comparison = compare(baseline, baseline)
    assert {gap.value for gap in comparison.differences.values()} == {0}
    assert comparison.dose.change.value == 0


@pytest.mark.parametrize("stated", [(None, None), (4.0, 8.0)])
def test_twice_the_dose_could_be_halved(compare, stated):
    comparison = compare(chest(1, stated[0]), chest(2, stated[1], noise_seed=1, shift_mm=(1, 4, -5)))
    change = comparison.dose.change
    assert change.low < -0.5 < change.high < -0.3
    assert change.value == pytest.approx(-0.5, abs=0.06)
    assert comparison.differences["dprime"].low > 0 > comparison.differences["noise_hu"].high


FILTERS = {
    "slight blur": lambda image: cv2.GaussianBlur(image, (0, 0), 0.4),
    "blur": lambda image: cv2.GaussianBlur(image, (0, 0), 1.2),
    "median": lambda image: cv2.medianBlur(image, 3),
    "bilateral": lambda image: cv2.bilateralFilter(image, 7, 30, 2),
    "texture kept": lambda image: (image + cv2.bilateralFilter(image, 15, 50, 5)) / 2,
}


def assert_withheld_as_processing(advice):
    """Each reason must blame the filter. A missing header or measure would withhold the figure too."""
    assert advice.change is None
    for reason in advice.withheld.split("; "):
        assert re.search(
            "(smoothing|filtering|processing it) saves no dose$|has no d′ .the image looks denoised", reason
        )


@pytest.mark.parametrize("name", FILTERS)
def test_a_filtered_copy_is_worth_no_dose_either_way_round(compare, baseline, name):
    copy = filtered(baseline, FILTERS[name])
    assert_withheld_as_processing(compare(baseline, copy).dose)
    assert_withheld_as_processing(compare(copy, baseline).dose)


def test_a_denoised_series_with_its_twin_is_worth_no_dose_against_another_exposure(baseline):
    twin, scorer = chest(noise_seed=1), LocalScorer([FamilyAssessor("detectability")])
    comparison = reconiq.compare(
        baseline, filtered(twin, FILTERS["texture kept"]), reference=twin, scorer=scorer
    )
    assert "contrast kept differs" in comparison.dose.withheld


def test_even_a_perfect_denoiser_saves_no_dose(compare, baseline):
    assert "one exposure" in compare(baseline, chest(2)).dose.withheld


def test_added_noise_costs_dose(compare, baseline):
    noise = chest(noise_seed=1).voxels() - chest(noise_seed=2).voxels()
    change = compare(baseline, replace(baseline, slices=baseline.voxels() + noise)).dose.change
    assert change.low < 2 < change.high


def test_a_smaller_patient_is_not_a_dose_saving(compare, baseline):
    comparison = compare(baseline, chest(width_mm=295, field_mm=380, noise_seed=1))
    assert comparison.differences["dprime"].low > 0
    assert "differ in size" in comparison.dose.withheld


def test_another_body_of_the_same_size_is_not_either(compare, baseline):
    upside_down = filtered(chest(1.5, noise_seed=1), np.flipud)
    assert "same patient" in compare(baseline, upside_down).dose.withheld


@pytest.mark.parametrize("name", ["blur", "bilateral", "texture kept"])
def test_a_filtered_real_scan_earns_no_saving(compare, data, name):
    scan = read_volume(data / "ct/chest/lidc-0002")
    assert_withheld_as_processing(compare(scan, filtered(scan, FILTERS[name])).dose)


def test_a_real_scan_gets_advice_against_itself(compare, data):
    scan = read_volume(data / "ct/chest/lidc-0002")
    advice = compare(scan, scan).dose
    assert advice.withheld is None
    assert advice.change.low < advice.change.value == 0 < advice.change.high


def test_two_kernels_of_a_real_patient(data):
    comparison = reconiq.compare(data / "ct/chest/philips-soft", data / "ct/chest/philips-sharp")
    assert comparison.differences["f50_per_mm"].low > 0
    assert comparison.differences["noise_hu"].low > 0
    assert comparison.differences["diameter_mm"].value == pytest.approx(0, abs=2.4)  # 1% of this patient
    assert "kernel differs" in comparison.dose.withheld


def test_mr_has_differences_but_no_dose_and_is_not_set_against_ct(baseline):
    mr = replace(baseline, slices=(baseline.voxels() + 1024), modality=Modality.MR, units=Units.ARBITRARY)
    comparison = reconiq.compare(mr, filtered(mr, FILTERS["blur"]), reference=mr)
    assert comparison.differences["perceptual_reference"].value < 0
    assert comparison.dose.withheld == "A has no d′ (it is MR)"
    with pytest.raises(InvalidInput, match="A is CT and B is MR"):
        reconiq.compare(baseline, mr)


def test_the_command(tmp_path, baseline):
    a, b, page = tmp_path / "a", tmp_path / "<b>[red]", tmp_path / "page.html"
    write_series(baseline, a)
    write_series(chest(3, noise_seed=1), b)
    found = json.loads(programs.reconiq("compare", a, b, "--json", "--html", page, check=True).stdout)
    gap = found["b"]["measures"]["dprime"]["value"] - found["a"]["measures"]["dprime"]["value"]
    assert found["differences"]["dprime"]["value"] == pytest.approx(gap)
    assert found["dose"]["change"]["low"] < -2 / 3 < found["dose"]["change"]["high"]
    assert "less dose" in page.read_text()
    assert "<b>[red]" not in page.read_text()

    table = programs.reconiq("compare", b, a, check=True).stdout
    assert "<b>[red]" in table
    assert "more dose" in table

    refused = programs.reconiq("compare", a, tmp_path)
    assert refused.returncode == 1
    assert "B cannot be used" in refused.stderr


def test_neighbouring_stretches_of_one_scan_earn_no_dose(data):
    scan = read_volume(data / "ct/chest/lidc-0002")
    silent = replace(scan.acquisition, exposure_mas=None, ctdivol_mgy=None)
    upper, lower = (
        replace(scan, slices=scan.voxels()[part], positions_mm=scan.positions_mm[part], acquisition=silent)
        for part in (np.s_[6:], np.s_[:6])
    )
    advice = reconiq.compare(upper, lower).dose
    assert advice.change is None and "the same part of the same patient" in advice.withheld
    assert reconiq.compare(upper, upper).dose.change.value == 0
    assert anatomy_match(upper, lower) == 0
    assert anatomy_match(upper, upper) > 0.99
