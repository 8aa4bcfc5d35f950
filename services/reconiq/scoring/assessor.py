"""Taking the catalogue's measures with the models of their families."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial, reduce
from pkgutil import resolve_name
from typing import Any

from reconiq.catalogue import CATALOGUE, SEARCHES, Definition, Method, Search, methods_for
from reconiq.cores import from_both_ends, map_slices
from reconiq.errors import Absent, InvalidBundle, ReconiqError, Unmeasurable
from reconiq.families import FAMILIES, family_of
from reconiq.measures.common.scan import Scan
from reconiq.report import Anatomy, Artefact, Evidence, Report, Verdict
from reconiq.runtime.bundle import RETRAIN, Bundle
from reconiq.scoring.scorer import LocalScorer
from reconiq.tolerances import NO_LIMIT
from reconiq.volume import Modality, Units

_MOST_PIXELS_SIDE_BY_SIDE = 1024**2


class FamilyAssessor:
    """The measures of one or more families, with their models from the given bundles or else built-in ones.

    `models` holds the loaded models by bundle name.
    """

    def __init__(
        self, *families: str, bundles: Mapping[str, Bundle] | None = None, device: str = "cpu"
    ) -> None:
        loaders = {
            name: resolve_name(loader) for each in families for name, loader in FAMILIES[each].bundles.items()
        }
        chosen = {name: (bundles or {}).get(name) or Bundle.default(name) for name in loaders}
        self._versions = {name: bundle.manifest.version for name, bundle in chosen.items()}
        # ONNX Runtime releases the interpreter lock while it loads a graph, so the models load side by side.
        loaded = map_slices(lambda name: loaders[name](chosen[name], device), list(chosen))
        self.models: dict[str, Any] = dict(zip(chosen, loaded, strict=True))
        self._functions = {
            method: resolve_name(method.function)
            for entry in CATALOGUE
            for method in entry.methods.values()
            if method.family in families
        }
        self._searches = {each: resolve_name(each.function) for each in SEARCHES if each.family in families}

    def assess(self, scan: Scan) -> Report:
        modality = scan.volume.modality
        jobs = [
            *(
                partial(self._take, *each, scan)
                for each in methods_for(modality, scan.anatomy)
                if each[1] in self._functions
            ),
            *(partial(self._look_for, each, scan) for each in self._searches if each.modality == modality),
        ]
        # Two measures at once would need more memory than is set aside for a large matrix.
        is_large = scan.volume.rows * scan.volume.columns > _MOST_PIXELS_SIDE_BY_SIDE
        return reduce(Report.merged, from_both_ends(jobs, alone=is_large), Report())

    def _look_for(self, search: Search, scan: Scan) -> Report:
        """A report of one kind of artefact, which is empty unless it is seen."""
        try:
            sighting = self._searches[search](scan)
        except Unmeasurable:
            sighting = None
        if sighting is None:
            return Report()
        kind = search.kind.value
        return Report(
            artefacts=[Artefact(kind, sighting.slices, [*sighting.radii_mm])],
            evidence=Evidence(sites={kind: sighting.marks}),
        )

    def _take(self, entry: Definition, method: Method, scan: Scan) -> Report:
        """A report of one measure, with its value or the reason that it has none."""
        name = entry.name
        needed = [method.bundle] if method.bundle else []
        report = Report(
            methods={name: method.version},
            models={each: self._versions[each] for each in needed},
            task=scan.task if entry.uses_task else None,
        )
        try:
            finding = self._functions[method](
                scan, *(self.models[each] for each in needed), *method.arguments
            )
            measure = entry.physical_range.confined(finding.measure, scan.task)
        except Unmeasurable as reason:
            if method.if_present and isinstance(reason, Absent):
                return Report()
            return replace(report, unmeasured={name: str(reason)})
        verdict = finding.verdict
        if verdict is None and scan.anatomy is Anatomy.PHANTOM:
            verdict = Verdict.not_assessed(NO_LIMIT)
        return replace(
            report,
            measures={name: measure},
            evidence=finding.evidence,
            warnings=finding.warnings,
            artefacts=finding.artefacts,
            borrowed=finding.borrowed,
            verdicts={name: verdict} if verdict else {},
        )


class BundledScorer(LocalScorer):
    """Every family, on the `chosen` bundles and on built-in ones for the rest."""

    def __init__(self, chosen: Mapping[str, Bundle], device: str = "cpu") -> None:
        super().__init__([FamilyAssessor(*FAMILIES, bundles=chosen, device=device)])
        self.chosen, self.device = chosen, device


def try_out(name: str, bundles: Mapping[str, Bundle], device: str = "cpu") -> FamilyAssessor:
    """Load the family of bundle `name`, and check that every measure that uses the bundle can be taken.

    A bundle's hashes show only that it is intact, so it is run on a synthetic chest as well.
    """
    from reconiq.synthetic.chest import chest_volume

    ct = chest_volume(slices=4)
    mr = replace(ct, slices=(ct.voxels() + 1000).clip(min=0), modality=Modality.MR, units=Units.ARBITRARY)
    try:
        assessor = FamilyAssessor(family_of(name).name, bundles=bundles, device=device)
        for chest in (ct, mr):
            wanted = [
                entry.name for entry, method in methods_for(chest.modality, None) if method.bundle == name
            ]
            reasons = LocalScorer([assessor]).score(chest, reference=chest).unmeasured if wanted else {}
            failed = (each for each in wanted if not reasons.get(each, RETRAIN).endswith(RETRAIN))
            if missing := next(failed, None):
                raise InvalidBundle(
                    f"the {name} bundle gives no {missing} for a synthetic chest: {reasons[missing]}"
                )
    except ReconiqError:
        raise
    except Exception as error:  # a graph may fail in any way, and no patient's data is in the message
        raise InvalidBundle(f"the {name} bundle fails on a synthetic chest: {error}") from error
    return assessor
