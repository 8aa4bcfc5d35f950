"""What pylinac reads in one Catphan module, and how long it takes. `benchmarks.catphan` runs this.

It runs in pylinac's own environment, as `python pylinac_peer.py inserts|uniform FOLDER REPEATS`, and prints JSON.
pylinac's `analyze` insists on a scan of the whole phantom, so its steps for one module are called here.
"""

import json
import sys
import time

import numpy as np
from pylinac.ct import CTP404CP600, CTP486, CatPhan600, CatPhanBase

# The row and column midway between the two air holes of the public module of inserts.
INSERTS_CENTRE = (257.2, 250.0)


class OneModule(CatPhan600):
    min_num_images = 1
    clear_borders = False
    clip_in_localization = True
    x_adjustment = y_adjustment = roll_slice_offset = 0
    roi_size_factor = scaling_factor = 1
    _phantom_center_func = None


def analyse(kind: str, folder: str, *, every_slice: bool) -> list[dict[str, tuple[float, float]]]:
    """The median and the mean of each region, in every slice or, as pylinac does, in the middle one."""
    phantom = OneModule(folder)
    try:
        phantom._phantom_center_func = phantom.find_phantom_axis()
    except TypeError:
        # pylinac's search fails where the field cuts off the phantom's outline, so it is then told the centre.
        phantom._phantom_center_func = (lambda _: INSERTS_CENTRE[1], lambda _: INSERTS_CENTRE[0])
    middle = phantom.origin_slice = len(phantom.dicom_stack) // 2
    if kind == "inserts":
        phantom.catphan_roll = CatPhanBase.find_phantom_roll(phantom)
    found = []
    for index in range(len(phantom.dicom_stack)) if every_slice else [middle]:
        phantom.origin_slice = index
        if kind == "inserts":
            module = CTP404CP600(phantom, 0, 40, 0.2, 1, clear_borders=False, thickness_slice_straddle=0)
        else:
            module = CTP486(phantom, tolerance=40, clear_borders=False)
        found.append({name: (roi.pixel_value, roi.mean) for name, roi in module.rois.items()})
    return found


def main() -> None:
    kind, folder, repeats = sys.argv[1:]
    slices = analyse(kind, folder, every_slice=True)
    seconds = []
    for _ in range(int(repeats)):
        start = time.process_time()
        analyse(kind, folder, every_slice=False)
        seconds.append(time.process_time() - start)
    means = {name: np.mean([each[name] for each in slices], axis=0).tolist() for name in slices[0]}
    print(json.dumps({"regions": means, "seconds": min(seconds)}))


if __name__ == "__main__":
    main()
