"""Reconstructions of a synthetic exposure, and a node without sockets that really scores them."""

import functools
from dataclasses import replace

import cv2
import numpy as np

from reconiq.fleet.drift.monitor import Monitor
from reconiq.fleet.drift.settings import DriftSettings
from reconiq.fleet.query import Query
from reconiq.fleet.store import ResultStore
from reconiq.pacs.settings import WorkerSettings
from reconiq.pacs.worker import Worker
from reconiq.scoring.assessor import FamilyAssessor
from reconiq.scoring.scorer import LocalScorer
from reconiq.synthetic.chest import chest_volume
from reconiq.synthetic.dicom import datasets
from tests.pacs.pipelines import Pipeline
from tests.pacs.sending import SCANNER


@functools.cache
def exposure(seed=0, noise_seed=None, **options):
    """An abdomen, which spares these tests the cost of the lung's observers."""
    options = {
        "slices": 6,
        "pixels": 384,
        "width_mm": 260,
        "lungs": False,
        "thickness_mm": 1.0,
        "step_mm": 5,
    } | options
    return chest_volume(seed=seed, noise_seed=noise_seed, acquisition=SCANNER, **options)


def cropped(volume):
    """The middle of the body, which shows no skin."""
    size, start = volume.rows * 3 // 8, volume.rows * 5 // 16
    voxels = volume.voxels()[:, start : start + size, start : start + size]
    return replace(volume, slices=voxels, rows=size, columns=size)


def denoised(volume):
    """Non-local means, which flattens faint lesions along with the noise."""
    strength = np.array([1.1 * np.median(abs(np.diff(volume.image(0)[::4, ::4]))) + 8], "f4")
    stored = (volume.voxels() + 1100).clip(0, 4000).astype("u2")
    slices = [cv2.fastNlMeansDenoising(each, strength, None, 5, 9, cv2.NORM_L1) for each in stored]
    return replace(volume, slices=np.array(slices, "f4") - 1100)


def series(volume, name, exam=1, **tags):
    """The images of a series, whose description is `name`. Each exam is a day after the last."""
    uids = {"StudyInstanceUID": f"1.{exam}", "FrameOfReferenceUID": f"1.{exam}.0"}
    uids["SeriesInstanceUID"] = f"1.{exam}.{int.from_bytes(name.encode())}"
    made = replace(volume.acquisition, description=name, acquired_at=f"2026-03-{exam:02}T09:30:00")
    return list(datasets(replace(volume, acquisition=made), **uids | tags))


@functools.cache
def physics():
    return LocalScorer([FamilyAssessor("detectability")])


class Site(Pipeline):
    def __init__(self, database, folder):
        super().__init__(database, folder)
        self.store = ResultStore(database, followers=[Monitor(DriftSettings()).follow])
        self.worker = Worker(self.store, self.spool, self, WorkerSettings())

    def score(self, volume, **options):
        self.scorings += 1
        self.on_score()
        return physics().score(volume, **options)

    def settle(self):
        for _ in range(20):
            if not self.work():
                return
        raise AssertionError("the series keep coming due")

    def take(self, *each_series):
        """Receive and score one series after another."""
        for images in each_series:
            self.receive(images)
            self.settle()

    def result(self, name, exam=1):
        [found] = [
            each
            for each in self.store.find(Query(study_uid=f"1.{exam}"))
            if each.acquisition.description == name
        ]
        return found

    def report(self, name, exam=1):
        return self.result(name, exam).report
