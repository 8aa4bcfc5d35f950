"""Write docs/reference/measures.md from the catalogue: `python -m tests.docs.measures_table`."""

import math

from reconiq.catalogue import CATALOGUE
from tests.docs.manual import ROOT

PAGE = ROOT / "docs/reference/measures.md"
TEXT = """# Catalogue of measures

Every measure that reconiq takes. `python -m tests.docs.measures_table` writes this page from the catalogue,
and a server gives its own through `ListMeasures`. [The measures](../methods/measures.md) and
[perceptual quality](../methods/perceptual.md) give the methods and their limits.

| Name | Shown as | Meaning | Unit | UCUM code | Better | Physical range |
|---|---|---|---|---|---|---|
{meanings}

A value outside its physical range is withheld, and an interval is cut to the range. The upper end for `dprime`
is that of the default lesion, and rises in proportion to a lesion's contrast and, above 5 mm, to its area.

## Where each applies

A measure that applies to a series but cannot be taken is listed under `unmeasured`, with the reason.
Two values may be compared only if their method versions, and the versions of the model bundle, are the same.

| Name | Applies to | Needs | Family | Model bundle | Method version |
|---|---|---|---|---|---|
{methods}

## Control charts

These measures are [charted](../methods/drift.md). Their scatter between exams is taken to be at least the figure given.

| Name | Scale | Least scatter |
|---|---|---|
{scales}
"""


def table(rows):
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)


def limits(allowed):
    if math.isinf(allowed.low):
        return "any" if math.isinf(allowed.high) else f"at most {allowed.high:g}"
    return f"{allowed.low:g} to {allowed.high:g}"


def reference():
    meanings, methods, scales = [], [], []
    for entry in CATALOGUE:
        name, unit = f"`{entry.name}`", entry.unit
        meanings.append(
            [
                name,
                entry.label,
                entry.meaning,
                unit.symbol or "none",
                f"`{unit.ucum}`",
                entry.better,
                limits(entry.physical_range),
            ]
        )
        for modality, method in entry.methods.items():
            subject = f"{modality} phantoms" if method.phantoms_only else modality
            methods.append(
                [name, subject, method.needs, method.family, method.bundle or "none", method.version]
            )
        if drift := entry.drift:
            scale = (
                ["logarithmic", f"{drift.least_sd:.0%}"] if drift.logarithmic else ["linear", drift.least_sd]
            )
            scales.append([name, *scale])
    return TEXT.format(meanings=table(meanings), methods=table(methods), scales=table(scales))


if __name__ == "__main__":
    PAGE.write_text(reference())
