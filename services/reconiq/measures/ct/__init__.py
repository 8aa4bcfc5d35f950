"""The physics of axial CT in Hounsfield units: noise, resolution, patient size and detectability.

Start at `findings`, `skin_findings` and `aucs`, which hold the measures, and at `scan`, which holds their shared work:

    scale          refuses values that are not HU, and `clipping` those that were cut off by a window
    compression    withholds what a lossy codec has spoilt
    segmentation   finds the body and the lungs in each sampled slice, on a grid of cells about 3 mm wide
    noise          estimates the noise power spectrum (NPS) from regions of interest (ROIs) in soft tissue
    reformats      gives the noise of slices that are not axial
    resolution     estimates the modulation transfer function (MTF) from the skin's edge spread function (ESF)
    diameter       gives the water-equivalent diameter
    dprime         combines the NPS and the MTF into the detectability index d′
    routes         finds d′ alone (`denoised`, `overstatement`), or through a second reconstruction (`twin`)
    patches        cuts the lung patches into which `aucs` inserts nodules

Images are (row, column) arrays in HU, and spatial frequencies are in cycles per mm.

A constant that follows from a paper or from mathematics says so. Every other number is an empirical choice
of this project, and no standard stands behind it. Each module says what its choices were tuned or checked
on, in these terms:

    the tuning subjects   simulated repeat scans of patient LIDC-IDRI 0001 and of the FDA's thorax phantom;
                          docs/validation/validity.md gives the results, and those of a held-out subject
    the water discs       synthetic scans whose answers are known, in tests/measures/test_closed_forms.py
    the public scans      chests, an abdomen and phantoms, in tests/measures/test_real_scans.py

A check on the water discs or the public scans guards against regressions. It is not a held-out validation.
"""
