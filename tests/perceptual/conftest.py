import pytest

from reconiq.runtime.bundle import Bundle
from reconiq.scoring.perceptual import PerceptualAssessor
from reconiq.scoring.scorer import LocalScorer


@pytest.fixture(scope="session")
def assessor():
    return PerceptualAssessor(Bundle.default("perceptual-ct"), Bundle.default("perceptual-mr"))


@pytest.fixture(scope="session")
def score(assessor):
    return LocalScorer([assessor]).score
