"""A training job: its sources of labels, and the steps that train and cross-validate its networks."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from reconiq.cores import usable_cores
from reconiq.errors import InvalidInput
from reconiq.perception.view import CELL_PIXELS
from reconiq.runtime.bundle import Bundle
from reconiq.volume import Modality
from reconiq_training.devices import best_device
from reconiq_training.perceptual import evaluation, ranknet
from reconiq_training.perceptual.evaluation import Scored
from reconiq_training.perceptual.export import load_network
from reconiq_training.perceptual.ladders import CLEAN, faint_noise_ladder, ladder
from reconiq_training.perceptual.lesions import lesion_ladder
from reconiq_training.perceptual.networks import Architecture, Form, Network, build
from reconiq_training.perceptual.networks.bands import BandNetwork
from reconiq_training.perceptual.networks.summaries import SummaryNetwork
from reconiq_training.perceptual.patients import Mention, one_name_each
from reconiq_training.perceptual.rankings import Candidate, Labels, Picture, Ranking, restricted
from reconiq_training.perceptual.ranknet import Lesson, Schedule
from reconiq_training.perceptual.ratings import REFERENCE, RatingsTable
from reconiq_training.perceptual.scans import CleanSlice, clean_slices, series_under
from reconiq_training.perceptual.smoothing import taught_by_noise_floors
from reconiq_training.perceptual.votes import VotesTable

# The scorer with a reference is trained only briefly. It orders corruptions correctly before any training, and
# longer training would only memorise the rated images.
SCHEDULES = {Form.IMAGE: Schedule(), Form.REFERENCE: Schedule(steps=400, pretraining=0, people_weight=4)}
Keep = Callable[[Candidate[Any]], bool]


@dataclass(frozen=True)
class Job:
    """Everything that decides how one modality's two scorers are trained.

    tables: people's votes or ratings.
    scans: folders of clean scans to corrupt.
    start: a bundle to fine-tune, in place of random first weights.
    ladders: how many model-labelled rankings to make from the scans and the tables' references.
    faint_noise: whether to make the same number again of ladders that add faint noise to smooth slices.
    folds: the number of cross-validation folds. With fewer than two, there is no cross-validation.
    subjects_agree: the user vouches that a patient who is in two sources has the same name in both.
    credits: the name, licence and labels of each data set, for the bundle's manifest.
    """

    modality: Modality
    tables: Sequence[RatingsTable | VotesTable] = ()
    scans: Sequence[Path] = ()
    start: Bundle | None = None
    architecture: Architecture = Architecture.BANDS
    schedules: dict[Form, Schedule] = field(default_factory=SCHEDULES.copy)
    ladders: int = 600
    faint_noise: bool = True
    folds: int = 5
    subjects_agree: bool = False
    seed: int = 0
    credits: Sequence[dict[str, str]] = ()

    def fine_tuning(self, start: Bundle) -> "Job":
        """This job as a short fine-tuning of `start`.

        The weights are held near those of `start`, which has learnt anatomy and artefacts that a few votes never
        show.
        """
        gentle = Schedule(
            steps=200,
            learning_rate=2e-3,
            weight_decay=0,
            pretraining=0,
            people_weight=1,
            cohort_weight=0,
            pull_to_start=0.1,
        )
        return replace(self, start=start, schedules=dict.fromkeys(Form, gentle), ladders=60)

    def untrained(self, form: Form) -> Network:
        """A network before this job has trained it: a copy of the starting bundle's, or a new one."""
        if self.start:
            return load_network(self.start, form)
        return build(self.architecture, form, CELL_PIXELS[self.modality])

    @cached_property
    def _mentions(self) -> list[list[Mention]]:
        """What each source says of its patients. The folders of scans are one source, as one rule names them all."""
        scanned = [mention for folder in self.scans for mention, _ in series_under(folder, self.modality)]
        return [source for source in (scanned, *(list(table.mentions()) for table in self.tables)) if source]

    @cached_property
    def _patients(self) -> dict[str, str]:
        return one_name_each(itertools.chain(*self._mentions))

    def check_folds(self) -> None:
        """Refuse to cross-validate if one patient could be in two sources under different names.

        Such a patient could be both trained and tested on. Only Patient IDs, or `subjects_agree`, can rule that
        out.
        """
        if self.folds < 2 or self.subjects_agree or len(self._mentions) < 2:
            return
        if not all(mention.patients for source in self._mentions for mention in source):
            raise InvalidInput(
                "some images have no Patient ID, so a patient who is in two of these sources could fall in two "
                "folds, and the accuracy would read too high. If none is, or each has one subject in all of "
                "them, add --subjects-agree. Otherwise use one source, or --folds 0"
            )

    def clean_slices(self) -> list[CleanSlice]:
        sources = [clean_slices(folder, self.modality) for folder in self.scans]
        clean = list(itertools.chain(*sources, *(table.clean_slices() for table in self.tables)))
        if self.scans and not clean:
            raise InvalidInput(f"no {self.modality} series was found among the scans")
        return [one._replace(subject=self._patients[one.subject]) for one in clean]

    def ladder_makers(self, clean: Sequence[CleanSlice]) -> Sequence[Callable[[], Ranking[Picture]]]:
        """A function to make each ladder, so that its images exist only while they are needed."""
        seeds = range(self.seed * self.ladders, (self.seed + 1) * self.ladders)
        sources = list(zip(seeds, _evenly(clean, self.seed), strict=False))
        plain = [partial(ladder, *source, seed) for seed, source in sources]
        faint = [partial(faint_noise_ladder, one.subject, one.picture, seed) for seed, one in sources]
        return plain + faint if self.faint_noise else plain

    def lesion_ladder_makers(self, clean: Sequence[CleanSlice]) -> Sequence[Callable[[], Ranking[Picture]]]:
        """The same for the rankings of lost lesions, of which there are a fifth as many."""
        seeds = range(self.seed * self.ladders, (self.seed + 1) * self.ladders, 5)
        sources = zip(seeds, _evenly(clean, self.seed + 1), strict=False)
        return [partial(lesion_ladder, one.subject, one.picture, seed) for seed, one in sources]

    def lessons(self, clean: Sequence[CleanSlice]) -> dict[Form, list[Lesson]]:
        """The lessons for each form of scorer.

        Each ranking is reduced to its features as soon as it is made, because all the images would not fit in
        memory.
        """
        networks = {form: self.untrained(form) for form in Form}

        def describe(ranking: Ranking[Picture], forms: Sequence[Form] = tuple(Form)) -> dict[Form, Lesson]:
            return {form: ranknet.described(networks[form], ranking) for form in forms}

        def climb(number: int, make: Callable[[], Ranking[Picture]]) -> dict[Form, Lesson]:
            # The scorer with a reference orders ladders almost correctly before any training. It gets only every
            # third one, unless there are few, and none of the ladders of faint noise, which come last.
            both = number < self.ladders and (number % 3 == 0 or self.ladders <= 30)
            return describe(make(), list(Form) if both else [Form.IMAGE])

        def by_patient(ranking: Ranking[Picture]) -> Ranking[Picture]:
            renamed = [replace(one, subject=self._patients[one.subject]) for one in ranking.candidates]
            return replace(ranking, candidates=renamed)

        made = [describe(by_patient(ranking)) for table in self.tables for ranking in table.rankings()]
        with ThreadPoolExecutor(usable_cores()) as pool:
            made += pool.map(climb, itertools.count(), self.ladder_makers(clean))
            made += pool.map(
                lambda make: describe(make(), [Form.REFERENCE]), self.lesion_ladder_makers(clean)
            )
        return {form: restricted([one[form] for one in made if form in one], lambda _: True) for form in Form}

    def trained(self, form: Form, lessons: Sequence[Lesson]) -> Network:
        if not lessons:
            raise InvalidInput("there are no pairs of images to learn from; use more subjects, or --folds 0")
        network = self.untrained(form)
        if not self.start:
            network.initialise(torch.Generator().manual_seed(self.seed))
            network.adapt(
                [one.samples[0].description for lesson in lessons for one in lesson.candidates[::4]]
            )
        taught = lessons
        if isinstance(network, BandNetwork | SummaryNetwork) and form is Form.IMAGE and not self.start:
            taught = [taught_by_noise_floors(network, lesson) for lesson in lessons]
        ranknet.fit(network.to(best_device()), taught, replace(self.schedules[form], seed=self.seed))
        if form is Form.IMAGE:
            rated = [old for old, new in zip(lessons, taught, strict=True) if old is not new]
            self._set_zero(network, lessons, rated)
        return network.cpu()

    def _set_zero(self, network: Network, lessons: Sequence[Lesson], rated: Sequence[Lesson]) -> None:
        """Set the score's offset, which training leaves free because pairs fix only differences.

        Each fold's network needs it too, since the folds' scores are pooled. Zero is the median of the `rated`
        volumes or, without any, of the clean slices. A fine-tuned network keeps the level of its starting bundle.
        """
        candidates = [one for lesson in rated for one in lesson.candidates] or [
            one for lesson in lessons for one in lesson.candidates if self.start or one.kind == CLEAN
        ]
        if candidates:
            wanted = ranknet.scores(self.untrained(Form.IMAGE), candidates) if self.start else 0
            network.offset += float(np.median(wanted - ranknet.scores(network, candidates)))

    def held_out(self, form: Form, lessons: Sequence[Lesson], folds: Sequence[Keep]) -> list[list[Scored]]:
        """The scores of every lesson, as [fold][lesson], from a network trained without that fold's candidates.

        A lesson that has no candidate in the fold is not scored, and gets NaN.
        """

        def without(fold: Keep) -> list[Scored]:
            network = self.trained(form, restricted(lessons, lambda one: not fold(one)))
            return [scored_by(network, lesson, any(map(fold, lesson.candidates))) for lesson in lessons]

        with ThreadPoolExecutor(usable_cores()) as pool:
            return list(pool.map(without, folds))

    def cross_validated(self, form: Form, lessons: Sequence[Lesson]) -> list[Scored]:
        """Score each candidate with a network that never saw its subject. Empty if there are not two folds."""
        folds = evaluation.folds_of(lessons, self.folds, self.seed)
        if len(folds) < 2:
            return []
        by_fold = self.held_out(form, lessons, [lambda one, fold=fold: one.subject in fold for fold in folds])
        number = {subject: index for index, fold in enumerate(folds) for subject in fold}
        return [
            Scored(
                lesson,
                np.array(
                    [by_fold[number[one.subject]][row].scores[at] for at, one in enumerate(lesson.candidates)]
                ),
            )
            for row, lesson in enumerate(lessons)
        ]

    def on_unseen_methods(self, form: Form, lessons: Sequence[Lesson]) -> dict[str, Any] | None:
        """The accuracy on pairs that involve a method, such as a denoiser, that was left out of training.

        Each method is left out in turn. The result is None with fewer than three methods.
        """
        rated = [lesson for lesson in lessons if lesson.labels is Labels.PEOPLE]
        methods = sorted({one.kind for lesson in rated for one in lesson.candidates} - {"", REFERENCE})
        if len(methods) < 3:
            return None
        by_method = self.held_out(
            form, lessons, [lambda one, kind=kind: one.kind == kind for kind in methods]
        )
        scored = []
        for method, every in zip(methods, by_method, strict=True):
            for one in every:
                holds = one.column("kind") == method
                verdict = one.ranking.verdict * (holds[:, None] | holds)
                scored.append(Scored(replace(one.ranking, verdict=verdict), one.scores))
        return evaluation.accuracy(scored)


def scored_by(network: Network, lesson: Lesson, wanted: bool = True) -> Scored:
    """The lesson with the network's scores, or with NaN for every score if they are not `wanted`."""
    return Scored(
        lesson,
        ranknet.scores(network, lesson.candidates) if wanted else np.full(len(lesson.candidates), np.nan),
    )


def _evenly(clean: Sequence[CleanSlice], seed: int) -> Iterator[CleanSlice]:
    """An endless stream of slices that takes each cohort in turn and, within a cohort, each subject in turn."""
    cohorts: dict[str, dict[str, list[CleanSlice]]] = defaultdict(lambda: defaultdict(list))
    for index in np.random.default_rng(seed).permutation(len(clean)):
        cohorts[clean[index].cohort][clean[index].subject].append(clean[index])
    return _in_turn(_in_turn(map(itertools.cycle, subjects.values())) for subjects in cohorts.values())


def _in_turn(sources: Iterable[Iterator[CleanSlice]]) -> Iterator[CleanSlice]:
    return itertools.chain.from_iterable(zip(*sources, strict=False))
