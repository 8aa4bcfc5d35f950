"""The recipes of the bundles that ship with reconiq."""

from dataclasses import replace
from pathlib import Path

from reconiq.volume import Modality
from reconiq_training.perceptual.job import SCHEDULES, Job
from reconiq_training.perceptual.networks import Architecture, Form
from reconiq_training.perceptual.ranknet import Schedule
from reconiq_training.perceptual.ratings import RatingsTable

VERSIONS = {Modality.CT: "1.1.0", Modality.MR: "2.1.0"}
_BY_RULE = "model-labelled: less of a corruption is preferred to more, and a mild fault to lost lesions"


def default_job(modality: Modality, data: Path) -> Job:
    """The job that rebuilds the built-in bundle of a modality.

    `data` is the folder of public scans and ratings that docs/guides/training-perceptual.md describes.
    """
    if modality is Modality.CT:
        return Job(
            modality,
            tables=[RatingsTable(data / "rated/ct/ratings.csv", modality, "structure", ideal_noise=7)],
            scans=[data / "ct/chest", data / "ct/chest-slices"],
            subjects_agree=True,  # the collections are unrelated, so they share no patient
            credits=_CT_CREDITS,
        )
    return Job(
        modality,
        tables=[RatingsTable(data / "rated/mr/ratings.csv", modality, "mos")],
        scans=[data / "mr/brain", data / "mr/spine", data / "mr/acr"],
        architecture=Architecture.SUMMARIES,
        schedules={
            Form.IMAGE: Schedule(
                steps=1000,
                learning_rate=0.02,
                pretraining=0,
                people_weight=0.3,
                cohort_weight=0.003,
                level_weight=0.002,
                rankings_weigh_alike=True,
                slices_per_batch=100,
            ),
            Form.REFERENCE: replace(SCHEDULES[Form.REFERENCE], steps=250, slices_per_batch=30),
        },
        subjects_agree=True,
        credits=_MR_CREDITS,
    )


_CT_CREDITS = [
    {
        "name": "Reader study of MTD-GAN (babbu3682/MTD-GAN): 20 brain and abdomen slices, 12 denoisers",
        "licence": "MIT; some images derive from the AAPM/Mayo low-dose challenge, whose terms it does not state",
        "labels": "people: structure and noise scores of three board-certified radiologists, turned into pairs. "
        "Model-labelled: the full-dose image is preferred to each denoised one, and to its own corruptions",
    },
    {"name": "LIDC-IDRI (TCIA)", "licence": "CC BY 3.0", "labels": _BY_RULE},
    {"name": "Lung-PET-CT-Dx (TCIA)", "licence": "CC BY 4.0", "labels": _BY_RULE},
    {"name": "TCGA-LUAD and TCGA-LUSC (TCIA)", "licence": "CC BY 3.0", "labels": _BY_RULE},
]
_MR_CREDITS = [
    {
        "name": "62 IXI T1 heads at 2 mm, with the ratings of TheAxonLab/defacing-and-qc-analysis",
        "licence": "images CC BY-SA 3.0; ratings Apache-2.0",
        "labels": "people: the mean of four trained raters, which weighs two noise floors that the scorer without "
        "a reference then learns. Model-labelled: corruptions of the same heads",
    },
    {"name": "Ljubljana MS databases (Lesjak et al.)", "licence": "CC BY", "labels": _BY_RULE},
    {
        "name": "Lumbar Spine MRI Dataset (Sudirman et al.): 100 patients, from a second-hand copy",
        "licence": "CC BY 4.0; the copy states none",
        "labels": _BY_RULE,
    },
    {"name": "Nine scans of the ACR phantom (GSTT-CSC/hazen)", "licence": "Apache-2.0", "labels": _BY_RULE},
]
