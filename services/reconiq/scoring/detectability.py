"""Could a faint lesion be seen? The physical measures, and the observers' AUCs in the lung."""

from collections.abc import Callable

import numpy as np

from reconiq.cores import map_slices
from reconiq.errors import InvalidBundle, InvalidInput, Unmeasurable
from reconiq.measures.diameter import mean_diameter
from reconiq.measures.dprime import measure_dprime
from reconiq.measures.faint import is_heavily_smoothed
from reconiq.measures.hotelling import hotelling_scores
from reconiq.measures.insertion import Floor
from reconiq.measures.nodules import nodule_patches
from reconiq.measures.patches import INPUT_SPEC, PATCH_PIXELS
from reconiq.measures.resolution import FREQUENCY_PER_MM
from reconiq.measures.roc import auc_measure
from reconiq.measures.scan import Scan
from reconiq.measures.section import Section
from reconiq.measures.survey import Survey
from reconiq.report import Curve, Measure, Report, Site, Task
from reconiq.runtime.bundle import Bundle
from reconiq.runtime.session import open_session
from reconiq.volume import FloatArray, Image, Modality, Volume

AUCS = ("auc_ske", "auc_sks", "auc_hotelling")
GRAPH = "observer.onnx"
_PATCHES = 1200
_BATCH = 64  # keeps the feature maps in cache


class DetectabilityAssessor:
    def __init__(self, bundle: Bundle, device: str = "cpu") -> None:
        manifest = bundle.manifest
        if manifest.name != "detectability" or manifest.inputs != INPUT_SPEC:
            raise InvalidBundle(
                f"{manifest.name} {manifest.version} is not a detectability model for {INPUT_SPEC}"
            )
        self.version = manifest.version
        self._session = open_session(bundle.file(GRAPH), device)
        self._batch = _BATCH if device == "cpu" else 64 * _BATCH

    def score_patches(self, patches_hu: Image) -> Image:
        """(patch, 2) decision values for the round and the elliptical nodule; higher means present."""
        if patches_hu.shape[1:] != (PATCH_PIXELS, PATCH_PIXELS) or not len(patches_hu):
            raise InvalidInput(f"patches must be n × {PATCH_PIXELS} × {PATCH_PIXELS}, not {patches_hu.shape}")
        patches_hu = np.asarray(patches_hu, np.float32)
        if len(patches_hu) <= self._batch:
            return self._session.run(["decisions"], {"patches_hu": patches_hu})[0]
        starts = range(0, len(patches_hu), self._batch)
        return np.concatenate(
            [self.score_patches(patches_hu[start : start + self._batch]) for start in starts]
        )

    def assess(self, survey: Survey, task: Task, reference: Volume | None) -> Report:
        if survey.volume.modality is not Modality.CT:
            return Report()
        report = Report(models={"detectability": self.version}, task=task)
        steps: dict[tuple[str, ...], Callable[[Scan], list[Measure]]] = {
            ("dprime",): lambda scan: [_dprime(scan, task, report)],
            AUCS: lambda scan: self.aucs(scan, report),
            ("noise_hu",): lambda scan: [_noise(scan, report)],
            ("f50_per_mm",): lambda scan: [_resolution(scan, report)],
            ("diameter_mm",): lambda scan: [_diameter(scan, report)],
        }
        scan = None
        for names, step in steps.items():
            try:
                scan = scan or Scan(survey)
                report.measures.update(zip(names, step(scan), strict=True))
            except Unmeasurable as reason:
                report.unmeasured.update(dict.fromkeys(names, str(reason)))
        return report

    def aucs(self, scan: Scan, report: Report) -> list[Measure]:
        """The three AUCs. Each patch is shown with and without a nodule, which cancels most sampling error."""
        patches = scan.patches(_PATCHES)
        nodules = nodule_patches(scan.nodule_resolution.mtf, scan.thickness_mm)
        floor = Floor.of(patches.hu, min(float(section.hu.min()) for section in scan.lung_sections))
        angles = 1 + np.arange(len(patches.hu)) % (len(nodules) - 1)

        def observe(start: int) -> Image:
            hu, turned = patches.hu[start : start + _BATCH], nodules[angles[start : start + _BATCH]]
            shown = (hu, floor.added(hu, nodules[0]), floor.added(hu, turned))
            return np.stack([self.score_patches(each) for each in shown])

        absent, with_round, with_ellipse = np.hstack(map_slices(observe, range(0, len(angles), _BATCH)))
        # The two halves are the two sides of the body, so no vessel runs through both.
        across = patches.centres[:, patches.centres.std(axis=0).argmax()]
        half = across.argsort(kind="stable").argsort() < len(across) // 2
        pairs = [
            (absent[:, 0], with_round[:, 0]),
            (absent[:, 1], with_ellipse[:, 1]),
            hotelling_scores(patches.hu, nodules[0], half),
        ]
        report.evidence.sites["patches"] = _sites(scan, scan.lung_sections, patches.slices, patches.centres)
        return [auc_measure(*pair, patches.clusters, patches.clusters) for pair in pairs]


def _dprime(scan: Scan, task: Task, report: Report) -> Measure:
    dprime = measure_dprime(scan.noise, scan.faint_resolution, task, scan.thickness_mm)
    if is_heavily_smoothed(scan.resolution, scan.noise):
        report.warnings.append(
            "the noise is far smoother than the skin edge, from heavy denoising or from anatomy in too "
            "few slices; d′ may be out by a factor of two, so check it on a phantom with `reconiq observe`"
        )
    report.evidence.profiles["dprime"] = _noise_profile(scan, dprime, -0.5)
    return dprime


def _noise(scan: Scan, report: Report) -> Measure:
    noise = scan.noise
    shown = np.arange(0, 0.5 / max(scan.pixel_mm), 0.025)
    report.evidence.curves["nps"] = _curve(shown, noise.nps_hu2_mm2(shown))
    report.evidence.profiles["noise_hu"] = _noise_profile(scan, noise.noise_hu, 0.5)
    report.evidence.sites["noise"] = _sites(scan, scan.sections, noise.slices, noise.centres)
    return noise.noise_hu


def _resolution(scan: Scan, report: Report) -> Measure:
    mtf, strips = scan.resolution.mtf, scan.resolution.strips
    shown = np.s_[: np.flatnonzero(mtf > 0.01)[-1] + 2 : 2]
    report.evidence.curves["mtf"] = _curve(FREQUENCY_PER_MM[shown], mtf[shown])
    owners = np.repeat(np.arange(len(strips)), [len(points) for points in strips])
    report.evidence.sites["edges"] = _sites(scan, scan.sections, owners, np.concatenate(strips))
    return scan.resolution.f50_per_mm


def _diameter(scan: Scan, report: Report) -> Measure:
    diameter = mean_diameter(scan.diameters_mm)
    report.evidence.profiles["diameter_mm"] = _profile(scan.sections, scan.diameters_mm[:, 1])
    return diameter


def _noise_profile(scan: Scan, whole: Measure, exponent: float) -> Curve:
    """A measure that goes as a power of the noise variance, for each slice with enough tissue to tell."""
    places, levels = zip(*scan.noise.levels.items(), strict=True)
    return _profile([scan.sections[place] for place in places], whole.value * np.power(levels, exponent))


def _profile(sections: list[Section], values: FloatArray) -> Curve:
    indices = np.array([section.index for section in sections], float)
    return _curve(np.sort(indices), values[indices.argsort()])


def _curve(x: FloatArray, y: FloatArray) -> Curve:
    return Curve(x.round(4).tolist(), y.round(4).tolist())


def _sites(scan: Scan, sections: list[Section], owners: np.ndarray, points: FloatArray) -> list[Site]:
    pose, shape = scan.survey.pose, scan.survey.volume.shape[1:]
    return [
        site
        for place, section in enumerate(sections)
        for site in pose.sites(section.index, points[owners == place], shape)
    ]
