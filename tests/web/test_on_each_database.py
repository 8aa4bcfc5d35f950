"""What the other tests do on SQLite alone, briefly on PostgreSQL too, across two replicas."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from reconiq.fleet.drift.resets import edition
from reconiq.pacs.metrics import BacklogCollector
from reconiq.ranking.store import RankingStore
from tests.fleet.drift.exams import Fleet
from tests.fleet.drift.test_inheritance import with_fault
from tests.pacs.pipelines import give_up_report
from tests.ranking.pairs import add_pairs
from tests.web.people import quarantine


@pytest.fixture
def fleet(database):
    return Fleet(database)


def test_raters_vote_at_once_and_each_ballot_counts_once_on_whichever_replica(serve, fleet):
    ranking, replicas = RankingStore(fleet.database), [serve(), serve()]
    pairs = {pair.id for pair in add_pairs(ranking, 14)}

    def rank(rater):
        cast = 0
        wanted = {"rater": rater, "modality": "CT", "count": 1}
        while ballots := replicas[cast % 2].post("/rank/ballots", json=wanted).raise_for_status().json():
            [ballot] = ballots
            vote = {"rater": rater, "pair": ballot["pair"], "left": ballot["left"], "choice": "left"}
            for replica in replicas:
                replica.put(f"/rank/votes/{ballot['id']}", json=vote).raise_for_status()
            cast += 1
        return cast

    with ThreadPoolExecutor() as pool:
        total = sum(pool.map(rank, ["ann", "bob"]))
    votes = ranking.votes()
    assert len(votes) == total
    assert {(vote.rater, vote.pair_id) for vote in votes} == {
        (rater, pair) for rater in ("ann", "bob") for pair in pairs
    }
    assert "ann and bob" in replicas[0].get("/rank/agreement").text


def test_the_pages_answer(client, fleet):
    fleet.scan(range(22))
    quarantine(fleet, f"1.2 in {fleet.store.get(22).study_uid}")
    for path in (
        "/",
        "/scanners/1",
        "/alerts",
        "/compare",
        "/compare?day=2026-03-02",
        "/review?since=2026-03-01&until=2026-03-02",
        "/results/1",
        "/results.csv",
        "/results",
        "/results?before=3&modality=CT",
        "/?search=chest&sort=dose",
        "/exams?since=2026-03-01",
        "/exams.csv",
        f"/exams/{fleet.store.get(22).study_uid}",
        "/queue",
        "/names",
        "/history",
    ):
        assert client.get(path).status_code == 200, path
    filtered = client.get("/results?scanner_id=1&status=scored&cohort=patient&since=2026-03-01&after=3")
    assert filtered.text.count('href="/results/') == 2


def test_an_undelivered_report_is_shown_and_counted(client, fleet):
    fleet.scan(range(2))
    give_up_report(fleet.database, 2, "refused with status A900")
    shown = ["status A900" in client.get(path).text for path in ("/queue", "/results/2", "/results/1")]
    metrics = {metric.name: metric.samples for metric in BacklogCollector(fleet.database).collect()}
    assert (shown, metrics["reconiq_reports_undelivered"][0].value) == ([True, True, False], 1)


def test_a_chart_that_waits_for_a_baseline_says_so_and_can_be_reset(client, fleet):
    with_fault(fleet).scan([40], method=2)
    for path in ("/", "/alerts", "/scanners/1"):
        assert "The method or model for d′ and noise has changed since" in client.get(path).text, path
    assert "Waiting for the alert to end" in client.get("/scanners/1").text
    form = {"cause": "intended", "edition": fleet.read(edition, 1)}
    after = client.post("/charts/1/reset", data=form, follow_redirects=True).text
    assert "Learning its baseline" in after and "Waiting for the alert" not in after
