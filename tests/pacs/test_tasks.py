"""The lesion that each protocol is scored for, from the settings to the stored result."""

import pytest
from pytest import approx

from reconiq.errors import Misconfigured
from reconiq.node.configuration import load_settings
from reconiq.pacs.tasks import Tasks
from reconiq.report import Task
from reconiq.volume import Acquisition


@pytest.mark.parametrize(
    "lesion", ["7.5 mm at -15 HU", "7,5mm −15HU", " 7.5 MM,  -15.0 hu ", "7.5\N{NO-BREAK SPACE}mm / –15 HU"]
)
def test_a_lesion_is_read_as_people_type_it(lesion):
    assert Tasks([f"Liver={lesion}"]).of(Acquisition(protocol="Liver")) == Task(7.5, -15)


@pytest.mark.parametrize(
    ("headers", "diameter_mm"),
    [
        ({"protocol": "HEAD   routine"}, 3),
        ({"protocol": "Head routine 2"}, 5),
        ({"protocol": "6.1 Liver 3-phase"}, 8),
        ({"protocol": "Liver [child]"}, 4),
        ({"protocol": "Liver c"}, 8),
        ({"protocol": "kV=80"}, 6),
        ({"body_part": "LIVER"}, 8),
        ({"protocol": "Pelvis", "body_part": "LIVER"}, 5),
        ({}, 5),
    ],
)
def test_the_first_rule_that_matches_gives_the_task(headers, diameter_mm):
    sizes = {"Head routine": 3, "Liver [child]": 4, "*liver*": 8, "kV=80": 6}
    tasks = Tasks(f"{name} = {size} mm at 20 HU" for name, size in sizes.items())
    assert tasks.of(Acquisition(**headers)).diameter_mm == approx(diameter_mm)


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ("Liver", "not of the form"),
        ("= 8 mm at 5 HU", "not of the form"),
        ("Liver = 8 at 5", "not of the form"),
        ("Liver = 8 mm, 5 HU", "not of the form"),
        ('"Liver = 8 mm at 1,000 HU"', "not of the form"),
        ("Liver = 80 mm at 5 HU", "diameter must be 1 to 30 mm"),
        ("Liver = 8 mm at 0 HU", "contrast must be non-zero"),
        ("* = 8 mm at 5 HU, Liver = 4 mm at 5 HU", "never apply"),
        ("liver = 8 mm at 5 HU, Liver = 4 mm at 5 HU", "never apply"),
    ],
)
def test_a_bad_rule_stops_the_start_with_its_cause(rules, cause):
    with pytest.raises(Misconfigured, match=f"worker.tasks: .*{cause}"):
        load_settings(environment={"RECONIQ_WORKER_TASKS": rules})
