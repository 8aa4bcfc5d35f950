"""NIfTI files of a few made-up patients, as a researcher's methods would write them."""

import cv2
import nibabel
import numpy as np


def patient(seed, slices=3, pixels=128):
    """(slice, row, column) MR with an outline and a texture of the patient's own."""
    rng = np.random.default_rng(seed)
    rows, columns = np.ogrid[-1 : 1 : pixels * 1j, -1 : 1 : pixels * 1j]
    body = np.hypot(*(rng.uniform(0.9, 1.3) * each + rng.normal(0, 0.05) for each in (rows, columns))) < 0.8
    texture = [
        sum(sd * cv2.GaussianBlur(rng.normal(size=body.shape), (0, 0), sd) for sd in (0.6, 3))
        for _ in range(slices)
    ]
    return np.abs(body * (400 + 200 * np.array(texture))).astype(np.float32)


def zero_filled(voxels, every=4):
    lines = np.fft.fftfreq(voxels.shape[-1], 1 / voxels.shape[-1])
    return np.abs(np.fft.ifft(np.fft.fft(voxels) * ((lines % every == 0) | (np.abs(lines) < 3))))


def noisy(voxels, sd=15):
    return np.abs(voxels + np.random.default_rng(int(voxels.sum())).normal(0, sd, voxels.shape))


def write(path, voxels):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(voxels.T.astype(np.float32), np.diag([1.5, 1.5, 5, 1])), path)


def write_methods(folder, patients=3):
    for number in range(patients):
        truth = patient(number)
        for method, voxels in {"truth": truth, "zero": zero_filled(truth), "learned": noisy(truth)}.items():
            write(folder / method / f"Plantagenet{number}.nii", voxels)
    return folder
