"""Model families at one address or at several, and the joining of their reports."""

import asyncio
from dataclasses import replace

import pytest
from scipy.ndimage import gaussian_filter

from reconiq.catalogue import CATALOGUE, MEASURES, methods_for
from reconiq.errors import Misconfigured
from reconiq.families import FAMILIES, Family
from reconiq.measures.scans import scan_of
from reconiq.report import Artefact, Measure, Report, Status
from reconiq.rpc import client as client_module
from reconiq.rpc.async_client import AsyncClient
from reconiq.rpc.client import Client
from reconiq.rpc.joining import NOT_TAKEN, joined
from reconiq.rpc.resume import fits_fingerprint
from reconiq.rpc.volumes import volume_chunks
from reconiq.scoring.live import LiveScorer
from reconiq.scoring.models import Models
from reconiq.v1.services_pb2 import ListMeasuresRequest
from reconiq.v1.services_pb2_grpc import ScoringServiceStub
from reconiq.volume import Modality, Units
from tests.rpc.stand_ins import flat

ONE = Measure(1, 1, 1)


def names_in(family, modality="CT"):
    return [entry.name for entry, method in methods_for(modality, None) if method.family == family]


@pytest.fixture(scope="module")
def blurred(chest):
    return replace(chest, slices=gaussian_filter(chest.voxels(), (0, 1.5, 1.5)))


@pytest.fixture
def apart(serve):
    """The address of a server for each family."""
    return {family: serve(LiveScorer(families=[family])).address for family in FAMILIES}


@pytest.fixture
def uploads(monkeypatch):
    """For each volume that the client uploads, whether the reference went with it."""
    sent = []

    def recorded(volume, task, reference, **more):
        sent.append(reference is not None)
        return volume_chunks(volume, task, reference, **more)

    monkeypatch.setattr(client_module, "volume_chunks", recorded)
    return sent


def test_families_that_run_apart_give_the_report_of_one_process(apart, live, chest, blurred):
    displayed = replace(chest, slices=((chest.voxels() + 160) * 0.64).clip(0, 255), units=Units.DISPLAY)
    mr = replace(chest, slices=chest.voxels() + 1100, modality=Modality.MR, units=Units.ARBITRARY)
    with Client(apart["detectability"], **apart) as client:
        for volume, reference, status in [
            (blurred, chest, Status.SCORED),
            (displayed, None, Status.SCORED),  # by the perceptual family alone
            (mr, None, Status.SCORED),
            (flat(0), None, Status.SKIPPED),
        ]:
            remote = client.score(volume, reference=reference)
            assert remote == live.score(volume, reference=reference) and remote.status is status
        assert client.versions() == live.versions
        (unreadable,) = client.score_files([b"\0" * 128 + b"DICM" + b"\xff" * 50])
        assert unreadable.reason and not (unreadable.unmeasured or unreadable.measures)


def test_the_asyncio_client_takes_the_same_addresses(apart, live, chest):
    async def run():
        async with AsyncClient(apart["perceptual"], **apart) as client:
            return await client.score(chest)

    assert asyncio.run(run()) == live.score(chest)


def test_an_address_gets_one_upload_and_the_reference_only_if_it_needs_it(server, apart, uploads):
    with Client(server.address, perceptual=server.address) as client:
        client.score(flat(0), reference=flat(0))
    assert uploads == [True]
    with Client(server.address, **apart) as client:
        client.score(flat(0), reference=flat(0))
    assert uploads[1:] == [family.uses_reference for family in FAMILIES.values()]


@pytest.mark.parametrize("family", FAMILIES)
def test_the_registry_knows_which_families_read_the_reference(live, chest, blurred, family):
    mr = replace(chest, slices=chest.voxels() + 1100, modality=Modality.MR, units=Units.ARBITRARY)
    assess = live.models.assessors[family].assess
    differs = [assess(scan_of(each)) != assess(scan_of(each, None, chest)) for each in (blurred, mr)]
    assert any(differs) == FAMILIES[family].uses_reference


def test_a_family_that_no_address_serves_is_unmeasured_with_the_reason(apart, chest):
    with Client(apart["perceptual"]) as client:
        report = client.score(chest)
        with pytest.raises(Misconfigured, match="UNIMPLEMENTED"):
            client.score_patches(chest.voxels()[:, :32, :32])
    assert report.status is Status.SCORED and "perceptual" in report.measures
    reasons = {report.unmeasured[name] for name in names_in("detectability")}
    assert reasons == {"this server does not run the detectability service"}
    assert report.unmeasured.keys() <= MEASURES.keys()


def test_any_caller_can_limit_an_upload_to_some_families(channel, chest):
    header = [("reconiq-families", "one-from-a-later-release, perceptual")]
    reply = ScoringServiceStub(channel).ScoreVolume(volume_chunks(chest), metadata=header)
    assert [each.name for each in (*reply.measures, *reply.unmeasured)] == names_in("perceptual")


def test_a_mistyped_family_or_option_is_named():
    with pytest.raises(TypeError, match=r"'perceptaul'.*perceptual"):
        Client("127.0.0.1:1", perceptaul="127.0.0.1:2")


@pytest.mark.parametrize("name", ["MR", "mr_physics", "mr-physics", ""])
def test_a_family_needs_a_name_that_python_and_kubernetes_both_take(name):
    with pytest.raises(ValueError, match="one word"):
        Family(name, {})


def test_methods_and_artefacts_cross_grpc(serve):
    found = Report(
        measures={"dprime": ONE},
        methods={"dprime": 7},
        artefacts=[Artefact("ring", [0, 2]), Artefact("from a later release", [1])],
    )

    class Finding:
        def assess(self, scan):
            return found

    scorer = LiveScorer(families=["detectability"])
    scorer.models = Models(scorer.models.bundles, {"detectability": Finding()})
    with Client(serve(scorer).address) as client:
        report = client.score(flat(0, slices=3))
    assert (report.methods, report.artefacts) == (found.methods, found.artefacts)


def test_the_server_describes_every_measure(channel):
    described = ScoringServiceStub(channel).ListMeasures(ListMeasuresRequest()).measures
    by_name = {each.name: each for each in described}
    assert [*by_name] == [entry.name for entry in CATALOGUE]
    noise = by_name["noise_hu"]
    assert (noise.label, noise.unit, noise.ucum, noise.better) == ("Noise", "HU", "[hnsf'U]", "lower")
    methods = [(each.modality, each.family, each.bundle) for each in by_name["perceptual"].methods]
    assert methods == [("CT", "perceptual", "perceptual-ct"), ("MR", "perceptual", "perceptual-mr")]
    assert noise.methods[0].version == MEASURES["noise_hu"].methods[Modality.CT].version


def test_joining_keeps_only_what_each_server_was_asked_for_and_fills_the_gaps():
    first = Report(
        modality="CT",
        measures={"from_a_later_release": ONE, "noise_hu": ONE, "dprime": ONE, "perceptual": ONE},
        models={"detectability": "1", "perceptual-ct": "unwanted"},
    )
    # Release 0.1.0 gives one reason for a family that it does not run.
    second = Report(modality="CT", status=Status.SKIPPED, reason="no", unmeasured={"perceptual": "not here"})
    report = joined([(["detectability"], first), (["perceptual"], second)])
    assert (report.status, report.reason, report.models) == (Status.SCORED, None, {"detectability": "1"})
    assert [*report.measures] == ["dprime", "noise_hu", "from_a_later_release"]
    assert {report.unmeasured[name] for name in names_in("perceptual")} == {"not here"}
    assert report.unmeasured["auc_ske"] == NOT_TAKEN


def test_a_series_that_fails_at_any_server_has_failed():
    scored = (["detectability"], Report(modality="CT", measures={"dprime": ONE}))
    failed = (["perceptual"], Report(modality="CT", status=Status.FAILED, reason="cut short"))
    assert joined([scored, failed]) == joined([failed, scored]) == failed[1]


def test_a_report_from_another_release_is_not_kept_under_this_ones_fingerprint(live, chest):
    report = live.score(chest)
    assert fits_fingerprint(report, live.versions)
    for change in (
        {"methods": report.methods | {"dprime": report.methods["dprime"] + 1}},
        {"models": {"detectability": "promoted since"}},
        {"unmeasured": {"auc_ske": NOT_TAKEN}},
    ):
        assert not fits_fingerprint(replace(report, **change), live.versions)
