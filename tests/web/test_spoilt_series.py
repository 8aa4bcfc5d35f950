"""What the dashboard and the charts make of a real series with ruined or damaged slices."""

import pydicom
from scipy import ndimage

from reconiq.pacs.revisits import Holdings
from reconiq.pacs.series import score_series
from reconiq.report import Status
from reconiq.scoring.api import default_scorer


def stored(fleet, images, folder, damaged=0):
    paths = [folder / f"{index}.dcm" for index in range(len(images))]
    for index, (image, path) in enumerate(zip(images, paths, strict=True)):
        image.save_as(path)
        if index < damaged:
            path.write_bytes(path.read_bytes()[:100_000])
    series = score_series(images[0].SeriesInstanceUID, paths, default_scorer(), Holdings(fleet.store))
    [result_id] = fleet.store.save(series)
    return fleet.store.get(result_id)


def chest(data):
    images = map(pydicom.dcmread, (data / "ct/chest/lidc-0002").iterdir())
    return sorted(images, key=lambda image: image.InstanceNumber)


def test_the_page_names_a_smeared_image_as_the_pacs_does(data, fleet, client, tmp_path):
    images = chest(data)
    smeared = images[3]
    smeared.PixelData = ndimage.uniform_filter1d(smeared.pixel_array, 15, axis=1).tobytes()
    page = client.get(f"/results/{stored(fleet, images, tmp_path).id}").text
    assert f"Worst: image {smeared.InstanceNumber} at {smeared.SliceLocation:g} mm: smeared" in page


def test_a_mostly_damaged_series_is_charted_only_once_it_is_sent_whole(data, fleet, tmp_path):
    report = stored(fleet, chest(data), tmp_path, damaged=11).report
    assert report.status is Status.FAILED and "11 of 12 slices are damaged" in report.reason
    assert not fleet.charts()
    assert stored(fleet, chest(data), tmp_path).report.status is Status.SCORED
    assert len(fleet.charts()) == 1
