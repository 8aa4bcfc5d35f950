"""The model card that goes into a detectability bundle."""

from typing import Any

from reconiq.measures.ct.aucs import AUCS
from reconiq.runtime.bundle import Manifest
from reconiq.scoring.observer import is_weak
from reconiq_training.detectability.evaluation import FEW_LABELS, THIN_MM

_GROUPS = {"thin": f"up to {THIN_MM} mm", "thick": f"over {THIN_MM} mm"}


def model_card(manifest: Manifest) -> str:
    """Write the card in Markdown, from the training record and the evaluation in the manifest."""
    training, observers = manifest.evaluation["training"], manifest.evaluation["observers"]
    shape = training["architecture"]
    sources = "\n".join(f"- {source['name']} ({source['licence']})" for source in manifest.training_data)
    trained = "\n".join(f"- **{label}.** {_training(record)}" for label, record in observers.items())
    return f"""# Detectability observer {manifest.version}

Tells patches with an inserted lesion from those without. That gives `auc_ske`, `auc_sks` and `lung_threshold_hu` in
lung, `threshold_hu` in CT soft tissue, and `threshold_percent` in MR.
It monitors image quality. It is not a lesion detector, and not a diagnostic device.

## Model

`observer.onnx` takes float32 `patches_hu` (n × 32 × 32, in HU, 0.7 mm pixels) and gives `decisions`
(n × 2: round nodule, elliptical nodule; higher means present). `soft_tissue.onnx` and `mr_tissue.onnx` take `patches`
(n × 15 × 15, with the lesion 5 pixels across, less their level and over their clutter) and give n × 1.
Each has an encoder graph that gives the latent units, which the scikit-learn pipelines in `svm_*.joblib` take.
Loading a joblib file runs code, so no service does.

Lung has one encoder, and CT and MR tissue share another. Each has {shape["depth"]} convolutions, the first of \
{shape["filters"]} filters,
and {shape["units"]} latent units. Each learned for {training["steps"]:,} steps (seed {training["seed"]}) to recover \
lesions that were inserted into
unlabelled patches, and jointly to tell whether there was one.

## Training data

{sources}

Two thirds of the patches were altered to another dose, kernel and thickness. No person labelled anything: a label
records whether the program inserted a lesion.

{trained}

## Evaluation

{_against_hotelling(observers)}

{_lung_aucs(manifest.evaluation["held_out"])}
{_beside_built_in(observers)}
## Limits

It has seen only the scans above. Scores of two model versions must not be compared.
"""


def _training(record: dict[str, Any]) -> str:
    if "copied_from" in record:
        return f"No scans were given for it, so it is that of the built-in model {record['copied_from']}."
    svms = "; ".join(
        f"`{task}` has C = {svm['C']:g}, γ = {svm['gamma']:.3g} and {svm['support_vectors']} support vectors"
        for task, svm in record["svms"].items()
    )
    return (
        f"{record['patches']:,} patches from {record['series']} series of {record['patients']} patients. "
        f"Each RBF SVM was fitted to {record['labels']:,} labels: {svms}."
    )


def _against_hotelling(observers: dict[str, Any]) -> str:
    tested = {label: record["held_out"] for label, record in observers.items() if record.get("held_out")}
    if not tested:
        return "Not evaluated: there were too few patients to leave any out."
    columns = ("learned", "learned_from_few", "hotelling", "hotelling_from_few")
    lines = [
        "The mean AUC for the round lesion, on patients left out of every stage of training, beside the best of five",
        "channelized Hotelling observers (CHO). Only the SVM's labels are counted, and not the encoder's training.",
        "",
        f"| Observer | Patients | Learned | Learned, {FEW_LABELS} labels | CHO | CHO, {FEW_LABELS} labels |",
        "|---" * (2 + len(columns)) + "|",
    ]
    for label, found in tested.items():
        lines.append(
            f"| {label} | {found['patients']} | {' | '.join(f'{found[each]:.3f}' for each in columns)} |"
        )
    return "\n".join(lines)


def _beside_built_in(observers: dict[str, Any]) -> str:
    """A section, with a blank line before it, or nothing if no observer was compared."""
    lines = []
    for label, record in observers.items():
        if found := record.get("beside_built_in"):
            patients = "left-out patients" if record["held_out"] else "the patients that it was trained on"
            lines.append(f"- {label}: {found['trained']:.3f} against {found['built_in']:.3f}, on {patients}.")
            if is_weak(record):
                lines[-1] += (
                    " **It is weaker than the built-in observer, so this bundle withholds its threshold."
                    " Train it for more steps, or on more patients.**"
                )
    title = "The AUC for the round lesion against that of the built-in observer, on the same patches:"
    return "\n".join(["", title, "", *lines, ""]) if lines else ""


def _lung_aucs(held_out: dict[str, Any]) -> str:
    if not held_out:
        return "No series of lung was left out to be scored."
    lines = [
        "The scores of the left-out series of lung, as the median with the lowest in brackets.",
        "",
        f"| Slices | Patients | Series | {' | '.join(f'`{name}`' for name in AUCS)} |",
        "|---" * (3 + len(AUCS)) + "|",
    ]
    for group, found in held_out.items():
        cells = " | ".join(f"{found['median'][name]:.3f} ({found['lowest'][name]:.3f})" for name in AUCS)
        lines.append(f"| {_GROUPS[group]} | {found['patients']} | {found['series']} | {cells} |")
    return "\n".join(lines)
