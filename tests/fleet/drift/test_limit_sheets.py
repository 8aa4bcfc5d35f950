"""Limits from spreadsheets as people save them."""

import random
import zipfile
from functools import partial

import openpyxl
import pytest
from typer.testing import CliRunner

from reconiq.cli.limits import app
from reconiq.database.copying import snapshot
from reconiq.errors import InvalidInput, LimitExceeded
from reconiq.fleet.limits.entering import enter
from reconiq.fleet.limits.levels import ALL_SIZES, Band, Limit, Limits
from reconiq.fleet.limits.sheet import csv_of_site, read_limits

NAME = "Thorax, Übersicht"
EXPECTED = {
    NAME: [
        Limit(None, NAME, Band(None, 250), {"ctdivol_mgy": 4.5, "dlp_mgy_cm": 200, "dprime": 2}),
        Limit(None, NAME, Band(250, None), {"ctdivol_mgy": 12, "dlp_mgy_cm": 1200}),
    ]
}
SAVED = {
    "clean": f'protocol,from_mm,to_mm,ctdivol_mgy,dlp_mgy_cm,dprime\n"{NAME}",,250,4.5,200,2\n"{NAME}",250,,12,1200,\n',
    "continental": "Referenzwerte 2026;;;;;\r\n\r\nProtocol;From (cm);To (cm);CTDIvol [mGy];DLP (mGy·cm);d'\r\n"
    f"{NAME};0;24;4,5;200;2\r\n;;;;;\r\n;25;;12;1.200;-\r\n",
    "spelt out": "Protocol;Water-equivalent diameter (mm);CTDIvol;DLP;d'\n"
    f"{NAME};<250;4.5;200;2\n;250+;12;1200;\n",
    "worded": "PROTOCOL NAME\tSize band\tDRL CTDIvol\tDLP\tMin d'\tNotes\n"
    f" {NAME} \t< 250 mm\t4.5 mGy\t200 mGy.cm\t2\tsee report\n{NAME.upper()}\t25+ cm\t12\t1,200\tn/a\t\n",
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("style", SAVED)
def test_a_table_means_the_same_however_it_is_saved(tmp_path, style, encoding):
    (tmp_path / "t").write_bytes(SAVED[style].encode(encoding))
    assert read_limits(tmp_path / "t") == EXPECTED


def test_a_workbook_may_have_a_cover_sheet_a_title_and_merged_cells(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Reference levels"])
    sheet = book.create_sheet("CT")
    headings = [None, "Protocol", "Size\n(mm)", "CTDIvol (mGy)", "DLP", "d′ floor"]
    for row in (
        ["Approved levels"],
        [],
        headings,
        [None, NAME, "under 250", 4.5, 200, 2],
        [None, None, "≥250", 12, 1200],
    ):
        sheet.append(row)
    sheet.merge_cells("B4:B5")
    book.save(tmp_path / "t.xlsx")
    assert read_limits(tmp_path / "t.xlsx") == EXPECTED
    book.copy_worksheet(sheet)
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InvalidInput, match="several sheets"):
        read_limits(tmp_path / "t.xlsx")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,ctdivol\nChest,5", "lacks these columns: protocol"),
        ("protocol,ctdivol,weight\nChest,5,70", "weight is not understood"),
        ("protocol,ctdivol,CTDIw\nChest,5,7", "both give ctdivol_mgy"),
        ("protocol,CTDIvol (cGy)\nChest,0.5", "must be in mGy"),
        ("protocol,ctdivol\nChest,5\nHead,-3", "line 3: CTDIvol must be a positive number"),
        ("protocol,ctdivol\nChest,0", "must lie between"),
        ("protocol,from_mm,ssde\nChest,25,5", "25 mm is no patient's diameter"),
        ("protocol,size,ssde\nChest,large,5", "a range of diameters"),
        ("protocol,size,ssde\nChest,300-250,5", "ends before it begins"),
        ("protocol,size,ssde\nHead,,5\nChest,200-300,5\nChest,250-350,6", "bands that overlap"),
        ("protocol,ssde\nChest,5\nchest,6", "two rows for all sizes"),
        ("protocol,snr\nChest,5", "is a protocol of CT"),
        ("protocol,ssde\nChest,", "sets no limit"),
        ("PK\x03\x04 cut short", "not a readable Excel workbook"),
    ],
)
def test_a_bad_table_names_its_fault_and_changes_nothing(fleet, tmp_path, text, cause):
    fleet.scan([0])
    (tmp_path / "t").write_text(text)
    with pytest.raises(InvalidInput, match=cause):
        enter(fleet.database, read_limits(tmp_path / "t"))
    assert fleet.read(Limits.load).all == []


def test_a_workbook_that_unpacks_to_too_much_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "t", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(40 * 2**20))
    with pytest.raises(LimitExceeded, match="unpacks"):
        read_limits(tmp_path / "t")


def test_any_limits_survive_an_export_and_each_size_finds_its_own_band(fleet, tmp_path):
    rng, entered = random.Random(1), {}
    for name in ("Chest", "=SUM(A1)", 'a "b"; c', "-x"):
        ends = [None, *sorted(rng.sample(range(100, 500, 5), 4)), None]
        bands = [ALL_SIZES, *map(Band, ends, ends[1:])]
        entered[name] = [
            Limit(None, name, band, {"ssde_mgy": round(rng.uniform(1, 40), 3)}, 32) for band in bands
        ]
    fleet.scan([0])
    assert len(enter(fleet.database, entered)) == 3
    (tmp_path / "t").write_text(text := csv_of_site(fleet.store))
    assert "\n=" not in text and read_limits(tmp_path / "t") == entered
    site, [chest] = fleet.read(Limits.load), fleet.store.protocols.all()
    for limit in entered["Chest"]:
        size_mm = None if limit.band == ALL_SIZES else limit.band.from_mm or 60
        assert site.for_exam(chest.id, size_mm) == limit.values


def test_limits_follow_a_merge_and_come_back_when_it_is_undone(fleet):
    fleet.scan([0], protocol="Chest")
    fleet.scan([1], protocol="Thorax")
    chest, thorax = (each.id for each in fleet.store.protocols.all())
    enter(
        fleet.database, {"Chest": [Limit(None, "Chest", ALL_SIZES, {"ctdivol_mgy": 9, "ssde_mgy": 11}, 32)]}
    )
    fleet.store.protocols.merge(chest, into=thorax)
    assert fleet.read(Limits.load).for_exam(thorax, 280, phantom_cm=16) == {"ssde_mgy": 11}
    fleet.store.protocols.unmerge(chest)
    site = fleet.read(Limits.load)
    assert (site.for_exam(thorax, 280), site.for_exam(chest, 280)) == ({}, {"ctdivol_mgy": 9, "ssde_mgy": 11})


def test_the_command_imports_a_table_and_exports_it_again(fleet, tmp_path):
    fleet.scan([0])
    (tmp_path / "t").write_text("Protocol;SSDE\nchest;12,5\nLiver;15")
    run = partial(CliRunner().invoke, app, env={"RECONIQ_DATA_DIR": str(tmp_path)})
    snapshot(fleet.database, tmp_path / "reconiq.db")
    assert "the protocol Liver yet" in run(["import", str(tmp_path / "t")]).stderr
    assert run(["export"]).stdout.splitlines()[1:] == ["Chest,,,,,12.5,,,", "Liver,,,,,15,,,"]
