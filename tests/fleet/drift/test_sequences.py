from types import SimpleNamespace

import pytest

from reconiq.acquisition.sequences import kind_of
from reconiq.fleet.drift.roles import reconstruction_of
from reconiq.fleet.result import ScoredSeries, Stack
from reconiq.reading import read
from reconiq.report import Measure, Report
from reconiq.volume import Acquisition


@pytest.mark.parametrize(
    ("sequence", "description", "echo_ms", "repetition_ms", "kind"),
    [
        ("*epfid2d1_64", "REST1 w SMS", 30, 500, "EPI"),
        ("EP\\GR", "Ax task", 35, 2000, "EPI"),
        ("FEEPI", None, 30, 2000, "EPI"),
        ("*ep_b1000t", "trace", 90, 5000, "diffusion"),
        ("*ep_b0", None, 90, 5000, "diffusion"),
        ("EP\\SE", "Ax DWI b1000", 80, 6000, "diffusion"),
        ("*fm2d2r", "gre", 4.9, 400, "field map"),
        ("epse2d1_104", "SpinEchoFieldMap_AP", 66, 8000, "field map"),
        ("*epfid2d1_128", "ep2d_perf", 30, 1500, "perfusion"),
        ("*fl3d1r_t70", "TOF_3D_multi-slab", 3.4, 21, "angiography"),
        ("*swi3d1r", None, 20, 28, "T2*"),
        ("*fl2d1", "hemo", 20, 700, "T2*"),
        ("*tfi2d1_15", "cine", 1.2, 40, "balanced SSFP"),
        ("*tfl3d1_16ns", "Epilepsy MPRAGE", 3, 2300, "T1"),
        ("*se2d1", "diffuse disease, nasal", 12, 500, "T1"),
        ("*tse2d1_5", "knee", 30, 3000, "PD"),
        ("*tse2d1_15", "b1000 planning", 100, 4000, "T2"),
        ("research", None, 35, 500, "research"),
    ],
)
def test_the_kind_of_a_sequence(sequence, description, echo_ms, repetition_ms, kind):
    timing = {"echo_time_ms": echo_ms, "repetition_time_ms": repetition_ms}
    assert kind_of(Acquisition(sequence=sequence, description=description, **timing)) == kind


@pytest.mark.parametrize(
    ("name", "stacks", "role"),
    [
        ("siemens-enhanced", 4, "EPI axial"),
        ("siemens-mosaic", 2, "EPI axial"),
        ("philips-enhanced-fieldmap.dcm", 1, "field map axial"),
        ("philips-t1", 1, "T1 sagittal"),
    ],
)
def test_a_real_series_is_one_point_on_one_chart_of_its_kind(fleet, data, name, stacks, role):
    report = Report(modality="MR", slices=9, measures={"perceptual": Measure(0, -1, 1)})
    found = [each for each in read(data / "mr/dicom" / name) if each.volume]
    scored = [Stack.of(each.volume, report, label=each.stack) for each in found]
    assert len(fleet.store.save(ScoredSeries("1.2", scored, 9))) == stacks
    assert [(chart.anatomy, chart.exams) for chart in fleet.charts()] == [(role, 1)]


@pytest.mark.parametrize(
    ("kernel", "strength", "technique", "sharp"),
    [
        ("FC30", "AIDR 3D STD", "FC30, AIDR 3D STD, 1 mm", True),
        ("STANDARD", "ASiR-V 50%", "STANDARD, ASiR-V 50%, 1 mm", False),
        ("Br40f\\3", "iterative level 3", "Br40f\\3, 1 mm", False),
    ],
)
def test_a_reconstruction_is_known_by_its_kernel_and_strength(kernel, strength, technique, sharp):
    made = Acquisition(kernel=kernel, strength=strength)
    found = reconstruction_of(SimpleNamespace(acquisition=made, thickness_mm=1, report=Report(), label=""))
    assert (found.technique, found.sharp) == (technique, sharp)
