"""Typed text keeps a word only if it is known radiology, or has come with several different patients."""

import json
import logging
import random
import re
from copy import copy
from dataclasses import replace

import httpx
import pytest
from prometheus_client import CollectorRegistry, generate_latest
from pydicom import dcmread

from reconiq import logs
from reconiq.acquisition.typed import masked, pieces
from reconiq.fleet.drift import metrics
from reconiq.fleet.query import Query
from reconiq.fleet.words import typed_in
from reconiq.pacs.privacy import Identifiers
from reconiq.pacs.settings import WorkerSettings
from reconiq.pacs.worker import Worker
from reconiq.reading import Blob
from reconiq.web.server import WebServer
from reconiq.web.settings import WebSettings
from tests.databases import new_sqlite
from tests.fleet.drift.exams import SOFT, START, Fleet, series
from tests.pacs import planting
from tests.pacs.pipelines import Pipeline
from tests.pacs.sending import images
from tests.pacs.test_privacy import encoded

HIDDEN = re.compile(r"\[word \d+\]|\[removed\]")
STRANGERS = [("Okafor^Ada", "5550101"), ("Lindqvist^Bo", "5550202"), ("Haddad^Samir", "5550303")]


def hidden(text):
    return masked(text, lambda piece: None if piece.known else 0)


@pytest.fixture
def fleet(tmp_path):
    database = new_sqlite(tmp_path / "reconiq.db")
    yield Fleet(database)
    database.close()


def save(fleet, exam, name, number, text):
    """Store an exam whose protocol and description are `text`."""
    known = Identifiers.read([Blob.of(encoded(PatientName=name, PatientID=number))])
    scored = series(exam, replace(SOFT, description=text), protocol=text)
    fleet.store.save(replace(scored, stacks=[*map(known.scrubbed, scored.stacks)], marks=known.marks))


def descriptions(fleet):
    return [result.acquisition.description for result in fleet.store.find(Query())]


@pytest.mark.parametrize(
    "text",
    [
        *("Trauma CAP", "5.1 ROUTINE HEAD W/O", "ThoraxAbdomen  3.0  Br40  3", "C/A/P W 1.25mm ASiR-V 50%"),
        *("Thorax^01_Thorax_nativ (Erwachsener)", "Schädel nativ 5.0 H31s", "Ax T2 FLAIR FS +C"),
        *("t1_mprage_sag_p2_iso", "ep2d_diff_b1000", "Rachis lombaire sans injection", "TC torace con mdc"),
        *("Tórax con contraste", "Lungenfenster 1/0.7", "L4-L5 120 kV", "Omnipaque 350", "ОГК натив"),
        *(
            "CT Abd/Pel W/ IV CONT",
            "ABDPELWO",
            "Code Stroke",
            "Flank pain",
            "Tib/Fib Lt",
            "Ped Head 0-18 mos",
        ),
        *(
            "Chest Hi-Res 64x0.625",
            "RTP_4DCT_Thorax",
            "Sag 3DFLAIR",
            "Apparent Diffusion Coefficient (mm2/s)",
        ),
    ],
)
def test_ordinary_names_are_known_in_any_case(text):
    assert [hidden(each) for each in (text, text.upper())] == [text, text.upper()]


def test_most_real_protocol_names_are_known(data):
    paths = [*data.glob("ct/odd/*/*.dcm"), *data.glob("mr/dicom/*.dcm")]
    names = {dcmread(path, stop_before_pixels=True).get("ProtocolName") or "" for path in paths}
    known = [piece.known for name in names for piece in pieces(name)]
    assert len(known) > 30 and sum(known) > 0.85 * len(known)


def test_no_piece_of_an_identifier_is_known_though_no_tag_holds_it():
    rng = random.Random(1)
    for _ in range(400):
        for typed in planting.person(rng, rng.choice(planting.FAMILIES))[1]:
            left = HIDDEN.sub("", hidden(f"Chest {typed} axial"))
            assert re.findall(r"[^\W_]+", left) == ["Chest", "axial"], typed


def test_a_word_is_admitted_by_its_third_patient_and_no_chart_notices(database):
    fleet = Fleet(database)
    for exam, stranger in enumerate(STRANGERS[:2]):
        save(fleet, exam, *stranger, "Chest Nordvik")
    save(fleet, 2, *STRANGERS[0], "Chest Sundby")
    assert descriptions(fleet) == ["Chest [word 1]", "Chest [word 1]", "Chest [word 2]"]
    save(fleet, 3, *STRANGERS[2], "Chest Nordvik")
    save(fleet, 4, *STRANGERS[2], "CHEST  NORDVIK")
    assert descriptions(fleet) == [
        *["Chest Nordvik"] * 2,
        "Chest [word 2]",
        "Chest Nordvik",
        "CHEST  Nordvik",
    ]
    assert [(chart.protocol, chart.exams) for chart in fleet.charts()] == [
        ("Chest Nordvik", 4),
        ("Chest [word 2]", 1),
    ]
    assert fleet.store.protocols.named("chest nordvik").result_count == 4


@pytest.mark.parametrize(
    ("patients", "typed"),
    [
        ([("Smith^John", f"77{n}0001") for n in range(4)], "JSmyth"),
        ([(name, f"{'0' * n}7710001") for n, (name, _) in enumerate(STRANGERS)], "JSmyth"),
        ([(f"Ivanov^{name.split('^')[1]}", number) for name, number in STRANGERS], "Иванов"),
        ([("", "")] * 4, "JSmyth"),
        (STRANGERS, "Dr Nordvik"),
        (STRANGERS, "23rd July 1961"),
    ],
    ids=["several IDs", "several names", "one surname", "nobody", "staff", "a date"],
)
def test_these_are_not_several_patients_with_a_common_word(fleet, patients, typed):
    for exam, patient in enumerate(patients):
        save(fleet, exam, *patient, f"Chest {typed}")
    assert {text.replace("Dr ", "") for text in descriptions(fleet)} == {"Chest [word 1]"}


def test_a_series_that_is_moved_between_patients_counts_once(fleet):
    for stranger in STRANGERS:
        save(fleet, 0, *stranger, "Chest JSmyth")
    assert descriptions(fleet) == ["Chest [word 1]"]


@pytest.mark.parametrize("name", ["Trauma^Alpha", "Head^John", "Brain^Cap"])
def test_a_patient_who_is_named_like_a_protocol_leaves_it_whole(fleet, name):
    save(fleet, 0, name, "5550101", "Trauma CAP Head Brain")
    assert descriptions(fleet) == ["Trauma CAP Head Brain"]


def test_a_masked_word_still_names_the_contrast_phase(fleet):
    save(fleet, 0, *STRANGERS[0], "Nephrographique")
    assert [(chart.protocol, chart.phase) for chart in fleet.charts()] == [("[word 1]", "nephrographic")]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_planted_identifiers_are_found_nowhere(fleet, tmp_path, capfd, monkeypatch):
    for name in ("handlers", "level"):  # These are put back afterwards.
        monkeypatch.setattr(logging.root, name, copy(getattr(logging.root, name)))
    logging.root.handlers.clear()
    logs.configure("DEBUG")
    monkeypatch.setattr(metrics, "now", lambda: START)
    rng, planted, pipeline = random.Random(2), [], Pipeline(fleet.database, tmp_path / "spool")
    pipeline.score = lambda volume, **_: replace(series(len(planted)).stacks[0].report, slices=len(volume))
    pipeline.worker = Worker(fleet.store, pipeline.spool, pipeline, WorkerSettings())
    for family in planting.FAMILIES[:7] * 4:  # Each surname comes with four patients.
        tags, own = planting.person(rng, family)
        _, others = planting.person(rng, family)  # No tag holds these.
        chosen = [*rng.sample(own, 2), *rng.sample([others[0], *others[2:]], 2)]
        rng.shuffle(chosen)
        fields = ("ProtocolName", "SeriesDescription", "ContrastBolusAgent", "BodyPartExamined")
        tags |= {field: f"Chest {text}" for field, text in zip(fields, chosen, strict=True)}
        tags["BodyPartExamined"] = tags["BodyPartExamined"] if tags["BodyPartExamined"].isascii() else "Chest"
        tags["StationName"] = f"CT {' '.join(tags['PatientID'])}"
        planted += [*chosen, tags["PatientID"], " ".join(tags["PatientID"]), tags["AccessionNumber"], *family]
        pipeline.receive(images(2, pixels=32, **tags))
        assert pipeline.work()

    results, charts = list(fleet.store.find(Query())), fleet.charts()
    assert len(results) == 28 and charts
    for result in results:
        for text in typed_in(result.acquisition).values():
            assert re.findall(r"[^\W_]+", HIDDEN.sub("", text)) == ["Chest"]
    fleet.store.protocols.merge(results[0].protocol_id, into=fleet.store.protocols.all()[0].id)
    (registry := CollectorRegistry()).register(metrics.DriftCollector(fleet.database))
    places = {"metrics": generate_latest(registry).decode()}
    pages = [
        "/",
        "/results",
        "/results.csv",
        "/alerts",
        "/history",
        "/queue",
        "/names",
        "/compare",
        "/scanners/1",
    ]
    with WebServer(WebSettings(port=0), fleet.store) as web, httpx.Client(base_url=web.url) as client:
        for page in [*pages, *(f"/results/{result.id}" for result in results)]:
            places[page] = client.get(page).raise_for_status().text
    places["log"] = "".join(capfd.readouterr())
    places["database"] = b"".join(map(type(tmp_path).read_bytes, tmp_path.glob("reconiq.db*"))).decode(
        errors="ignore"
    )
    assert "series stored" in places["log"]
    assert all("[word " in places[name] for name in ("database", "/results", "/results.csv"))
    # A short number occurs by chance among so many. The check above, of what is left of each text, covers those.
    telling = [text for text in planted if not (text.isdecimal() and len(text) < 8)]
    forms = {form.lower() for text in telling for form in (text, json.dumps(text)[1:-1])}
    lowered = {name: text.lower() for name, text in places.items()}
    assert [(name, form) for name, text in lowered.items() for form in forms if form in text] == []
