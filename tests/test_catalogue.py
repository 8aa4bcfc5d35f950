from dataclasses import replace
from pkgutil import resolve_name

import pytest
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from reconiq import catalogue
from reconiq.catalogue import CATALOGUE, MEASURES, Definition, Method, versions_in
from reconiq.families import FAMILIES
from reconiq.report import Anatomy, Artefact, Finding, Measure, Report
from reconiq.scoring.assessor import BundledScorer
from reconiq.synthetic.chest import chest_volume
from reconiq.volume import Modality
from tests.docs import measures_table
from tests.measures.scans import gaussian_spectrum, water_disc


def ringed(scan):
    return Finding(
        Measure(1, 0, 2), warnings=["look again"], artefacts=[Artefact("ring", [len(scan.volume) - 1])]
    )


@pytest.mark.parametrize("entry", CATALOGUE, ids=lambda entry: entry.name)
def test_an_entry_names_a_function_and_a_bundle_of_its_family(entry):
    assert MEASURES[entry.name] is entry and entry.methods
    assert len(entry.label) <= 64  # the longest DICOM Code Meaning
    for method in entry.methods.values():
        assert callable(resolve_name(method.function))
        assert method.bundle in (None, *FAMILIES[method.family].bundles)


def test_standard_codes_are_those_of_the_dicom_dictionary():
    assert Code(*MEASURES["diameter_mm"].dicom_concept) == codes.DCM.WaterEquivalentDiameter
    units = {entry.unit.ucum for entry in CATALOGUE}
    assert {codes.UCUM.NoUnits.value, codes.UCUM.Millimeter.value, codes.UCUM.HounsfieldUnit.value} <= units


def test_the_manuals_table_is_current():
    assert measures_table.PAGE.read_text() == measures_table.reference(), (
        "run python -m tests.docs.measures_table"
    )


def test_a_report_accounts_for_every_measure_that_applies_and_survives_json():
    report = BundledScorer({}).score(chest_volume(slices=2, pixels=256))
    for_ct = [
        each.name for each in CATALOGUE if "CT" in each.methods and not each.methods["CT"].phantoms_only
    ]
    assert [*report.methods] == for_ct
    assert sorted([*report.measures, *report.unmeasured]) == sorted(for_ct)
    assert report.to_json()["artefacts"] == []
    assert Report.from_json(report.to_json(evidence=True)) == report


def test_a_measures_version_holds_only_its_own_model():
    models = {"detectability": "site-1", "perceptual-ct": "1.0.0"}
    versions = versions_in(report := Report(modality="CT", models=models, methods={"noise_hu": 3}))
    assert (versions["noise_hu"], versions["auc_ske"]) == ("method 3", "method 1, detectability site-1")
    promoted = versions_in(replace(report, models=models | {"perceptual-ct": "2"}))
    assert {name for name in versions if promoted[name] != versions[name]} == {
        "perceptual",
        "perceptual_reference",
    }


def test_a_phantom_measure_and_its_artefact_reach_only_a_phantoms_report(monkeypatch):
    method = Method(f"{__name__}:ringed", 4, "detectability", "a phantom", phantoms_only=True)
    entries = [*CATALOGUE, Definition("rings", "Rings", "", {Modality.CT: method})]
    monkeypatch.setattr(catalogue, "CATALOGUE", entries)
    monkeypatch.setattr("reconiq.scoring.assessor.CATALOGUE", entries)
    scorer = BundledScorer({})
    phantom, chest = map(
        scorer.score, (water_disc(gaussian_spectrum(10, 0.6)), chest_volume(slices=2, pixels=256))
    )
    assert (phantom.anatomy, phantom.methods["rings"]) == (
        Anatomy.PHANTOM,
        4,
    ) and "look again" in phantom.warnings
    assert phantom.to_json()["artefacts"] == [{"kind": "ring", "slices": [7]}]
    assert "rings" not in {*chest.measures, *chest.unmeasured} and chest.artefacts == []
