import io
from datetime import date

import pydicom
import pytest

from reconiq.errors import Misconfigured, Unavailable
from reconiq.pacs.retrieve import dicomweb, query
from reconiq.pacs.settings import DicomSettings
from reconiq.synthetic.chest import chest_volume
from reconiq.synthetic.dicom import datasets
from tests.pacs.orthanc import isolated, orthanc
from tests.programs import free_port

SINCE, UNTIL = date(2024, 2, 28), date(2024, 3, 1)


def upload(pacs, images, **tags):
    for image in images:
        image.update(tags)
        image.save_as(file := io.BytesIO(), enforce_file_format=True)
        pacs.post("/instances", content=file.getvalue()).raise_for_status()
    return {image.SOPInstanceUID: image.PixelData for image in images}


def contents(studies):
    found = []
    for study in studies:
        assert study.problem is None
        images = map(pydicom.dcmread, study.folder.rglob("*.dcm"))
        found.append({image.SOPInstanceUID: image.PixelData for image in images})
    return found


@isolated
def test_both_protocols_fetch_exactly_the_ct_of_a_range_of_days(tmp_path, data):
    dicom_port, our_port, scratch = free_port(), free_port(), tmp_path / "scratch"
    volume = chest_volume(slices=3, pixels=64)
    compressed = [pydicom.dcmread(path) for path in sorted((data / "ct/chest/lidc-0003").iterdir())[:3]]
    with orthanc(tmp_path / "pacs", dicom_port=dicom_port, knows={"BACKFILL": our_port}) as pacs:
        for day in ("20240227", "20240302"):
            upload(pacs, list(datasets(volume)), StudyDate=day)
        upload(pacs, list(datasets(volume)), StudyDate="20240229", Modality="US")
        mixed = {"StudyDate": "20240228", "StudyInstanceUID": "1.2.3"}
        upload(pacs, list(datasets(volume)), Modality="PT", **mixed)
        expected = [
            upload(pacs, list(datasets(volume)), **mixed) | upload(pacs, list(datasets(volume)), **mixed),
            upload(pacs, compressed, StudyDate="20240301"),
        ]
        assert [len(study) for study in expected] == [6, 3]

        assert contents(dicomweb.studies(f"{pacs.base_url}/dicom-web", SINCE, UNTIL, scratch)) == expected

        def moved(**receiver):
            settings = DicomSettings(**{"ae_title": "BACKFILL", "port": our_port} | receiver)
            return query.studies(f"ORTHANC@127.0.0.1:{dicom_port}", SINCE, UNTIL, scratch, settings)

        assert contents(moved()) == expected
        assert list(scratch.iterdir()) == []

        misdirected = ["check the address that the PACS has" in study.problem for study in moved(port=0)]
        assert misdirected == [True, True]
        with pytest.raises(Unavailable, match="STRANGER"):
            next(moved(ae_title="STRANGER"))
        with pytest.raises(Unavailable, match="404"):
            next(dicomweb.studies(f"{pacs.base_url}/wrong", SINCE, UNTIL, scratch))
    with pytest.raises(Unavailable, match="cannot be reached"):
        next(moved())
    with pytest.raises(Misconfigured, match="AE_TITLE@host:port"):
        next(query.studies("127.0.0.1", SINCE, UNTIL, scratch, DicomSettings()))


@isolated
@pytest.mark.long
def test_both_protocols_get_past_a_cap_on_answers(tmp_path):
    """Orthanc ends a capped C-FIND with the status FE00, and cuts a DICOMweb search short without a word."""
    dicom_port, our_port, scratch = free_port(), free_port(), tmp_path / "scratch"
    volume, receiver = chest_volume(slices=1, pixels=64), DicomSettings(ae_title="BACKFILL", port=our_port)
    times = ["000000", "0801", "115959.5", "12", "120000", "120001", "180000", "235959.9"]
    knows = {"BACKFILL": our_port}
    with orthanc(tmp_path / "pacs", dicom_port=dicom_port, knows=knows, LimitFindResults=3) as pacs:

        def study(day, time, **tags):
            return upload(pacs, list(datasets(volume)), StudyDate=day, StudyTime=time, **tags)

        def by_each_protocol(since, until):
            yield dicomweb.studies(f"{pacs.base_url}/dicom-web", since, until, scratch)
            yield query.studies(f"ORTHANC@127.0.0.1:{dicom_port}", since, until, scratch, receiver)

        expected = [study("20240228", time) for time in times]
        expected += [study("20240228", "120000", Modality="MR"), study("20240301", "090000")]
        for _ in range(6):  # These could not be told apart by time, so they must not be asked for.
            study("20240228", "120000", Modality="US")
        for studies in by_each_protocol(SINCE, UNTIL):
            assert sorted(contents(studies), key=list) == sorted(expected, key=list)

        # What cannot be listed is reported, and the next day is fetched all the same.
        for time in ["100000"] * 5 + ["150000"]:
            study("20240302", time)
        for _ in range(5):
            study("20240303", "100000", StudyInstanceUID="1.2.3")
        for studies in by_each_protocol(date(2024, 3, 2), date(2024, 3, 3)):
            (day, _), *_, (last, has_images) = [(s.problem, any(s.folder.iterdir())) for s in studies]
            assert day.startswith("studies of 2024-03-02 may be missing")
            assert last.startswith("study 1.2.3: series may be missing") and has_images
