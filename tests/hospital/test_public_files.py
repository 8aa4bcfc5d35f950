"""Every public file, taken alone, ends as an image or as a reason that names the cause."""

import pytest

import reconiq
from reconiq.reading import read

LOSSLESS = ("Endian", "Lossless", "Process14", "CTImage")
REFUSED = {
    "ct/odd/damaged/j2k-bad-tile-length.dcm": ("failed", "pixels are damaged"),
    "ct/odd/damaged/lidc-0001-truncated-pixels.dcm": ("failed", "cut short"),
    "ct/odd/codecs/CT0012.fragmented_no_bot_jpeg_baseline.51.dcm": ("skipped", "not HU"),
    "ct/odd/perfusion-map.dcm": ("skipped", "not HU"),
    "ct/odd/dose-report.dcm": ("skipped", "dose report"),
    "ct/odd/scout/000.dcm": ("skipped", "localizer"),
    "ct/odd/tilted-export/DIRFILE": ("skipped", "directory file"),
    "ct/odd/tilted-export/S1000/DIRFILE": ("skipped", "directory file"),
    "ct/odd/tilted-export/S2010/DIRFILE": ("skipped", "directory file"),
    "ct/odd/tilted-export/S1000/I10": ("skipped", "localizer"),
    "ct/odd/tilted-export/S4010/I10": ("skipped", "screen capture"),
    "mr/dicom/philips-raw-data.dcm": ("skipped", "raw data"),
    "mr/dicom/LICENSE": ("skipped", "not a DICOM"),
}


def files(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def what_it_lacks(name):
    """The options that a user would give, going by the data's own description."""
    if "/lcd/" in name:
        denoised = "DL_denoised" in name and "ground_truth" not in name
        return {"modality": "CT", "hu_offset": 1000 - 32768 * denoised}
    return {"modality": "MR" if "mr/" in name else "CT"}


@pytest.mark.long
def test_every_image_is_read_and_every_other_file_has_a_reason(data):
    for path in files(data):
        if (name := path.relative_to(data).as_posix()) in REFUSED or name.startswith("ct/dose-reports/"):
            continue
        found = list(read(path, **what_it_lacks(name)))
        volumes = [each.volume for each in found if each.volume]
        assert volumes or (found and path.suffix not in (".dcm", ".gz", ".mhd", ".png")), name
        assert all(volume.image(len(volume) // 2).std() > 0 for volume in volumes), name
        reasons = [each.report.reason for each in found if each.report]
        assert all(reason and str(data) not in reason for reason in reasons), name


def test_each_dose_report_is_skipped_as_a_report(data):
    reasons = {path.name: reconiq.score(path)[0] for path in files(data / "ct/dose-reports")}
    assert len(reasons) == 11
    for name, report in reasons.items():
        # One GE scanner sends its doses in a general Enhanced SR, whose class does not say what it holds.
        cause = "structured report" if "-ESR-" in name else "dose report"
        assert report.status == "skipped" and cause in report.reason, name


@pytest.mark.parametrize("folder", ["ct/odd", "mr/dicom"])
def test_each_odd_file_is_scored_or_refused_for_the_right_reason(data, folder):
    names = {path.relative_to(data).as_posix() for path in files(data / folder)}
    refused = {name for name in REFUSED if name.startswith(f"{folder}/")}
    assert refused and refused < names  # every refusal is tried, and so is some file that must be scored
    for name in sorted(names):
        reports = reconiq.score(data / name)
        if name in REFUSED:
            (report,), (status, cause) = reports, REFUSED[name]
            assert report.status == status and cause in report.reason and not report.measures, name
        else:
            assert any(report.measures for report in reports), name


def test_one_slice_scores_alike_in_each_lossless_syntax_and_is_warned_of_in_the_lossy(data):
    reports = {
        path.name: reconiq.score(path)[0]
        for path in files(data / "ct/odd/codecs")
        if "1.2.840" in path.name or path.name == "CTImage.dcm"
    }
    plain = reports["CTImage.dcm"]
    assert len(reports) == 16 and "dprime" in plain.measures
    for name, report in reports.items():
        if any(word in name for word in LOSSLESS):
            assert report.measures == plain.measures and not report.warnings, name
        else:
            assert any("lossy" in warning for warning in report.warnings), name
