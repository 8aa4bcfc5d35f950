import re
import shlex
from pathlib import Path

import pytest

from reconiq.rpc.client import Client
from reconiq.runtime.bundle import Bundle
from reconiq.synthetic.chest import chest_volume
from reconiq.synthetic.dicom import write_series
from tests.node.nodes import Node
from tests.programs import reconiq
from tests.servers import eventually
from tests.web.voting import await_saved, ballot, smoother_side, start

MANUAL = Path(__file__).parents[2] / "docs/guides/ranking.md"
BRIEFLY = {
    "add": ["--pairs", 2],
    "pair": ["--pairs", 1],
    "perceptual": ["--steps", 3, "--folds", 0, "--ladders", 2],
}


@pytest.mark.timeout(900)  # six programs start, and one exports ONNX graphs
@pytest.mark.long
def test_the_manuals_commands_lead_from_votes_in_a_browser_to_a_served_model(page, tmp_path):
    for patient in range(2):
        for kernel in ("soft", "sharp"):
            volume = chest_volume(slices=2, pixels=192, seed=patient, kernel=kernel)
            tags = {"PatientID": str(patient), "StudyInstanceUID": f"2.25.{patient + 1}"}
            write_series(volume, tmp_path / "scans" / f"{patient}-{kernel}", **tags)

    with Node(tmp_path, name="reconiq-data") as node, Client(node.grpc_address) as client:
        before = client.score(volume)
        for line in re.findall(r"```sh\n(.*?)```", MANUAL.read_text(), re.S)[0].splitlines():
            if words := shlex.split(line, comments=True):
                done = reconiq(*words[1:], *BRIEFLY.get(words[2], []), cwd=tmp_path)
                assert done.returncode == 0, done.stderr
            else:
                start(page, node.url, "scripted")
                while ballot(page):
                    page.keyboard.press(f"Arrow{smoother_side(page)}")
                await_saved(page)

        trained = Bundle.open(tmp_path / "site-ct").manifest.version
        eventually(lambda: trained in client.score(volume).models.values())
        after = client.score(volume)
    assert len((tmp_path / "site-votes" / "votes.csv").read_text().splitlines()) == 1 + 4 * 2 + 2
    assert trained not in before.models.values()
    assert after.measures["perceptual"].value != before.measures["perceptual"].value
