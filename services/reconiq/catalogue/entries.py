"""The entries of the catalogue, but for those that only a CT phantom has."""

from reconiq.catalogue.types import (
    HOUNSFIELD,
    MILLIMETRE,
    PER_MILLIMETRE,
    PERCENT,
    Better,
    Definition,
    DriftScale,
    Method,
    Range,
)
from reconiq.volume import Modality

_AUC_RANGE = Range(0, 1)
_SKIN_EDGE = "axial slices and a skin edge"
_LESION = "axial slices, a skin edge and a slice thickness"
_LUNG = "axial slices, a skin edge, a slice thickness and lung"

# The bundle and the version of the method for each modality. Version 2 for MR ignores a speckled background.
_PERCEPTUAL = ((Modality.CT, "perceptual-ct", 1), (Modality.MR, "perceptual-mr", 2))


def _threshold(function: str, needs: str) -> Method:
    return Method(f"reconiq.measures.thresholds.{function}", 1, "detectability", needs, "detectability")


# Reports, tables and charts list the measures in this order. Each `least_sd` was chosen while looking at
# the synthetic chests of benchmarks/drift.py.
ENTRIES = [
    Definition(
        "dprime",
        "d′",
        "Detectability of a faint lesion against the noise",
        {Modality.CT: Method("reconiq.measures.ct.findings:dprime", 2, "detectability", _LESION)},
        digits=2,
        better=Better.HIGHER,
        drift=DriftScale("d′", logarithmic=True, least_sd=0.02),
        uses_task=True,
        # An ordinary scan with 17 HU of noise gives about 2, so noise from rounding alone would give about 120.
        physical_range=Range(0, 200, grows_with_task=True),
    ),
    Definition(
        "contrast_kept",
        "Contrast kept",
        "Share of the faint lesion's contrast that the reconstruction leaves",
        {
            Modality.CT: Method(
                "reconiq.measures.ct.findings:contrast_kept",
                1,
                "detectability",
                "axial slices, a slice thickness and a conventional reference from the same exposure",
            )
        },
        digits=2,
        better=Better.HIGHER,
        uses_task=True,
        in_brief=False,
        physical_range=Range(0, 10),  # A sharpening kernel gives more than 1.
    ),
    Definition(
        "threshold_hu",
        "Threshold",
        "Contrast that a dark lesion in soft tissue needs, to be seen by the learned observer",
        {Modality.CT: _threshold("ct:threshold_hu", "d′, and even soft tissue")},
        unit=HOUNSFIELD,
        digits=1,
        better=Better.LOWER,
        drift=DriftScale("the lesion threshold", logarithmic=True, least_sd=0.05),
        uses_task=True,
        finds_contrast=True,
        physical_range=Range(0.1, 1000),
    ),
    Definition(
        "lung_threshold_hu",
        "Lung threshold",
        "Peak contrast that the round nodule needs, to be seen by the learned observer",
        {Modality.CT: _threshold("ct:lung_threshold_hu", "d′, and lung")},
        unit=HOUNSFIELD,
        digits=0,
        better=Better.LOWER,
        drift=DriftScale("the lung threshold", logarithmic=True, least_sd=0.05),
        in_brief=False,
        physical_range=Range(0.1, 1000),
    ),
    Definition(
        "threshold_percent",
        "MR threshold",
        "Share of the local signal that a dark lesion must lack, to be seen by the learned observer",
        {Modality.MR: _threshold("mr:threshold_percent", "SNR, a resolution, and no learned reconstruction")},
        unit=PERCENT,
        digits=1,
        better=Better.LOWER,
        drift=DriftScale("the lesion threshold", logarithmic=True, least_sd=0.05),
        uses_task=True,
        finds_contrast=True,
        in_brief=False,
        physical_range=Range(0.01, 100),
    ),
    Definition(
        "auc_ske",
        "AUC, round nodule",
        "Learned observer in this scan's lung, where 0.5 is chance",
        {Modality.CT: Method("reconiq.measures.ct.aucs:auc_ske", 2, "detectability", _LUNG, "detectability")},
        better=Better.HIGHER,
        physical_range=_AUC_RANGE,
    ),
    Definition(
        "auc_sks",
        "AUC, elliptical nodule",
        "Learned observer, with the nodule's angle unknown",
        {Modality.CT: Method("reconiq.measures.ct.aucs:auc_sks", 2, "detectability", _LUNG, "detectability")},
        better=Better.HIGHER,
        in_brief=False,
        physical_range=_AUC_RANGE,
    ),
    Definition(
        "auc_hotelling",
        "AUC, Hotelling",
        "Linear observer on the round nodule",
        {Modality.CT: Method("reconiq.measures.ct.aucs:auc_hotelling", 2, "detectability", _LUNG)},
        better=Better.HIGHER,
        in_brief=False,
        physical_range=_AUC_RANGE,
    ),
    Definition(
        "noise_hu",
        "Noise",
        "Standard deviation in uniform tissue",
        {
            Modality.CT: Method(
                "reconiq.measures.ct.reformats:noise_in_any_plane",
                2,
                "detectability",
                "even soft tissue, in any plane",
            )
        },
        unit=HOUNSFIELD,
        digits=1,
        better=Better.LOWER,
        drift=DriftScale("noise", logarithmic=True, least_sd=0.02),
        # Rounding to whole HU alone gives 0.29 HU, and noise of 1,000 HU would hide the patient in the air.
        physical_range=Range(0.25, 1000),
    ),
    Definition(
        "snr",
        "SNR",
        "Median of local signal over local noise in the tissue",
        {
            Modality.MR: Method(
                "reconiq.measures.mr.snr:snr", 1, "detectability", "some even tissue, in any plane"
            )
        },
        digits=1,
        better=Better.HIGHER,
        # Patients differ by half as much as a failing coil moves SNR, and a fault lowers it. So falls get most of
        # a chart's allowance of false alarms. These settings were chosen on the spines of benchmarks/mr_drift.py.
        drift=DriftScale(
            "SNR",
            logarithmic=True,
            least_sd=0.03,
            pixel_power=2,
            thickness_power=1,
            smoothing=0.2,
            fall_tail=1e-3,
        ),
        # A magnitude image of noise alone gives 1.9, and the best real phantom scans give under 1,000.
        physical_range=Range(2, 5000),
    ),
    Definition(
        "f50_per_mm",
        "Resolution f50",
        "Frequency at which the MTF falls to half",
        {
            Modality.CT: Method(
                "reconiq.measures.ct.skin_findings:f50_per_mm", 2, "detectability", _SKIN_EDGE
            ),
            Modality.MR: Method(
                "reconiq.measures.mr.resolution:f50_per_mm", 1, "detectability", "tissue and a pixel spacing"
            ),
        },
        unit=PER_MILLIMETRE,
        better=Better.HIGHER,
        drift=DriftScale("resolution", logarithmic=True, least_sd=0.03, pixel_power=-1),
        physical_range=Range(
            0.02, 10
        ),  # The upper end is the Nyquist frequency of the smallest pixel allowed.
        in_brief=False,
    ),
    Definition(
        "diameter_mm",
        "Diameter",
        "Water-equivalent size of the patient",
        {
            Modality.CT: Method(
                "reconiq.measures.ct.skin_findings:diameter_mm",
                1,
                "detectability",
                "axial slices with most of the body in view",
            )
        },
        unit=MILLIMETRE,
        digits=0,
        in_brief=False,
        dicom_concept=("113980", "DCM", "Water Equivalent Diameter"),
        physical_range=Range(5, 1000),  # No gantry's bore is a metre wide.
    ),
    # Fat differs between patients by more than air does. Both have narrow tails, to add few false alarms to a chart.
    *(
        Definition(
            f"{name}_hu",
            name.capitalize(),
            meaning,
            {
                Modality.CT: Method(
                    f"reconiq.measures.ct.ct_numbers:{name}_hu", 1, "detectability", needs, patients_only=True
                )
            },
            unit=HOUNSFIELD,
            digits=1,
            drift=DriftScale(
                f"the CT number of {name}",
                False,
                least_sd,
                unit="HU",
                smoothing=0.2,
                fall_tail=2e-5,
                rise_tail=2e-5,
            ),
            in_brief=False,
        )
        for name, meaning, needs, least_sd in (
            ("air", "CT number of the air round the patient", "axial slices and unclipped air", 2.0),
            ("fat", "Commonest CT number of the patient's fat", "axial slices and even fat", 4.0),
        )
    ),
    Definition(
        "ghosting_percent",
        "Ghosting",
        "Signal that falls in the air along the phase direction",
        {
            Modality.MR: Method(
                "reconiq.measures.mr.ghosting:ghosting_percent",
                1,
                "detectability",
                "unmasked background along both axes",
            )
        },
        unit=PERCENT,
        digits=2,
        better=Better.LOWER,
        # Healthy phantom scans read 0 to 0.5%, so a share of the value would mean nothing.
        drift=DriftScale("ghosting", logarithmic=False, least_sd=0.2, unit="points"),
        in_brief=False,
        physical_range=Range(0, 100),
    ),
    Definition(
        "uniformity_percent",
        "Uniformity",
        "How alike the brightest and darkest parts of a phantom are",
        {
            Modality.MR: Method(
                "reconiq.measures.phantom.uniformity:uniformity_percent",
                1,
                "detectability",
                "a plain section of a phantom",
                phantoms_only=True,
            )
        },
        unit=PERCENT,
        digits=1,
        better=Better.HIGHER,
        drift=DriftScale("uniformity", logarithmic=False, least_sd=0.7, unit="points"),
        in_brief=False,
        physical_range=Range(0, 100),
    ),
    Definition(
        "perceptual",
        "Perceptual",
        "Learned preference of readers, in log-odds",
        {
            modality: Method(
                "reconiq.perception.findings:perceptual", version, "perceptual", "a patient in view", bundle
            )
            for modality, bundle, version in _PERCEPTUAL
        },
        digits=2,
        better=Better.HIGHER,
        # A rescan of one patient moves the score by about 0.5, which is a preference of 62 to 38.
        drift=DriftScale("perceptual quality", logarithmic=False, least_sd=0.5),
    ),
    Definition(
        "perceptual_reference",
        "Perceptual, to reference",
        "Likeness to the reference, where 0 is alike",
        {
            modality: Method(
                "reconiq.perception.findings:perceptual_reference",
                version,
                "perceptual",
                "a reference of the same geometry",
                bundle,
            )
            for modality, bundle, version in _PERCEPTUAL
        },
        digits=2,
        better=Better.HIGHER,
        in_brief=False,
        physical_range=Range(high=0),
    ),
]
