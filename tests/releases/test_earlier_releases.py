"""This release opens the data folder of every release, whole. `make.py` writes them."""

import json
import shutil
from importlib.metadata import version
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from tests.node.nodes import Node
from tests.programs import reconiq
from tests.releases.contents import contents, decisions
from tests.servers import eventually

RELEASES = sorted(Path(__file__).parent.glob("*.zip"))


@pytest.fixture(params=RELEASES, ids=lambda archive: archive.stem)
def facts(request, tmp_path):
    """What that release said of its data, which is unpacked into `tmp_path / "node"`."""
    shutil.unpack_archive(request.param, tmp_path)
    return json.loads((tmp_path / "facts.json").read_text())


def test_this_release_has_left_its_files():
    assert version("reconiq") in [archive.stem for archive in RELEASES]


def test_results_charts_alerts_and_votes_are_as_they_were(facts, tmp_path):
    reconiq("migrate", "--data-dir", tmp_path / "node", check=True)
    then, now = facts["contents"], contents(tmp_path / "node")
    for old, new in zip(then.pop("results"), now.pop("results"), strict=True):
        assert old.items() <= new.items()  # a later release may add fields
    assert now == then and all(then.values())


def test_the_bundle_gives_the_same_values(facts, tmp_path):
    assert_allclose(decisions(tmp_path / "node"), facts["decisions"], atol=1e-3)


def test_a_node_scores_the_owed_series_with_the_promoted_bundle_and_shows_every_page(facts, tmp_path):
    with Node(tmp_path) as node:
        eventually(lambda: node.metric("reconiq_series") == 0, explain=node.log.read_text)
        pages = ["/", "/alerts", "/scanners/1", "/results.csv", "/results/1", "/rank/agreement"]
        assert [page for page in pages if not node.get(page).is_success] == []
    results = contents(node.data_dir)["results"]
    (owed,) = (result for result in results if result["series_uid"] == facts["owed"])
    assert len(results) == len(facts["contents"]["results"]) + 1
    assert owed["slices"] == 2 and owed["models"]["detectability"] == "site-1" and owed["measures"]["dprime"]
