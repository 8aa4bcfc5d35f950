import numpy as np
import pytest
from playwright.sync_api import expect

from reconiq.ranking.removal import of_patient, remove
from reconiq.ranking.store import RankingStore
from reconiq.ranking.studies.organising import set_closed
from reconiq.web.server import WebServer
from reconiq.web.settings import WebSettings
from tests.ranking.pairs import add_pairs
from tests.ranking.studies import NOISE, add_study
from tests.web.voting import await_saved, ballot, screen, skip, start

VOTES = "**/rank/votes/*"


@pytest.fixture
def device():
    return {"viewport": {"width": 390, "height": 664}, "has_touch": True, "is_mobile": True}


@pytest.fixture
def ranking(fleet):
    return RankingStore(fleet.database)


def enter(page, url, study, rater):
    page.goto(f"{str(url).rstrip('/')}/rank?study={study}")
    page.get_by_label("Your name").fill(rater)
    page.get_by_role("button", name="Enter the study").tap()


def test_a_study_loses_and_doubles_no_vote_through_a_stall_a_reload_and_a_restart(page, fleet, ranking):
    study, meant, stalled = add_study(ranking, ["(Dr) Li"], cases=3), {}, []
    page.on("dialog", lambda dialog: dialog.accept())
    page.clock.install()

    def vote(*choices):
        for choice in choices:
            meant[ballot(page)] = choice
            box = page.locator(f"[data-action={choice}]").bounding_box()
            for _ in range(2):  # a double tap
                page.touchscreen.tap(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)

    def stored():
        return {each.ballot: each.choice for each in ranking.votes()}

    with WebServer(WebSettings(port=0), fleet.store) as node:
        enter(page, node.url, study, "(dr) li")
        ballot(page)
        # From here on the clock moves only when told to, so a busy machine cannot part the taps of a double tap.
        page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 5)
        vote("left")
        await_saved(page)

        page.route(VOTES, lambda route: stalled.append(route.request))
        vote("right")
        page.clock.fast_forward(3100)
        skip(page, 1, page.get_by_text("1 vote is not saved yet"))
        page.get_by_role("button", name="Undo").tap()
        vote("tie", "left")
        page.reload()
        vote("right")
        expect(page.locator("#count")).to_have_text("4")
        assert len(stored()) == 1
        ballot(page)

    page.unroute(VOTES)
    vote("tie")
    with WebServer(WebSettings(port=node.port), fleet.store):
        # The node now stores a vote, but its answer is lost.
        page.route(VOTES, lambda route: (route.fetch(), route.abort()), times=2)
        skip(page, 3, page.get_by_text("saved", exact=True))
        vote("left", "right", "left", "tie")
        skip(page, 1, page.get_by_text("You have finished this study"))
        expect(page.locator(".standing")).to_contain_text("9 of 9")
        # The requests that stalled arrive after all, the last first.
        for request in reversed(stalled):
            assert page.request.fetch(request.url, method=request.method, data=request.post_data_json).ok
    assert len(meant) == len(ranking.votes()) == 9
    assert stored() == meant


def test_a_stalled_image_is_fetched_again_and_a_vote_is_saved_only_when_the_node_says_so(
    page, client, ranking
):
    add_pairs(ranking, 4)
    page.on("dialog", lambda dialog: dialog.accept())
    page.route("**/rank/images/*", lambda route: None, times=1)  # This request is never answered.
    with page.expect_request("**/rank/images/*"):
        start(page, client.base_url, "ann")
    expect(page.get_by_role("status")).to_have_text("Loading the next pair…")
    page.keyboard.press("ArrowDown")
    page.clock.fast_forward(8000)
    ballot(page)
    # A proxy's own pages are no answer, and the vote outlasts the page on which it was cast.
    page.route(VOTES, lambda route: route.fulfill(status=404, body="no such service"))
    page.keyboard.press("ArrowUp")
    expect(page.locator("#unsaved")).to_contain_text("the server answered 404")
    page.route(VOTES, lambda route: route.fulfill(json={"wifi": "log in"}))
    page.goto(str(client.base_url.join("/rank")))
    expect(page.locator("#unsaved")).to_contain_text("not from reconiq")
    page.unroute(VOTES)
    skip(page, 2, page.locator("main:has(#unsaved[hidden])"))
    page.get_by_role("button", name="Start ranking").tap()

    ballot(page)
    page.route("**/rank/progress", lambda route: route.abort())
    page.route(
        VOTES,
        lambda route: (
            remove(ranking, of_patient(ranking, route.request.post_data_json["pair"])),
            route.continue_(),
        ),
    )
    page.keyboard.press("ArrowDown")
    expect(page.locator("#refused")).to_contain_text("1 vote is not saved: there is no such pair")
    expect(page.locator("#saved")).to_have_text("1 not saved")
    page.get_by_role("button", name="Discard").tap()
    await_saved(page)
    assert [vote.choice for vote in ranking.votes()] == ["left"]


def test_only_the_invited_enter_a_study_nothing_names_a_method_and_closing_it_stops_the_page(
    page, client, ranking
):
    study, received = add_study(ranking, cases=1, question="Which shows the liver better?"), []
    page.on(
        "response",
        lambda response: "/rank" in response.url.replace("/static/rank", "") and received.append(response),
    )
    page.clock.install()
    enter(page, client.base_url, study, "Anne")
    expect(page.get_by_role("alert")).to_contain_text("Anne is not invited")
    page.goto(str(client.base_url.join("/rank")))
    page.get_by_label("Your name").fill("Ann")
    page.get_by_role("button", name="Find my studies").tap()
    expect(page.locator("#invitations")).to_contain_text("0 of 3 pairs done")
    told = page.content().encode()
    received.clear()
    page.get_by_role("link", name="Begin").tap()
    ballot(page)
    expect(page.get_by_role("heading", level=1)).to_have_text("Which shows the liver better?")
    page.get_by_role("button", name="Top is better").tap()
    await_saved(page)
    expect(page.locator(".standing")).to_contain_text("1 of 3")

    set_closed(ranking, study, True)
    skip(page, 3, page.get_by_text("Voting has stopped: this study is closed"))
    assert screen(page, "left").max() == 0
    assert {each.url.split("/")[4] for each in received[1:]} == {"ballots", "images", "votes", "progress"}
    told += b"".join(f"{each.url} {each.headers}".encode() + each.body() for each in received)
    assert [method for method in NOISE if method.encode() in told.lower()] == []


def test_fingers_zoom_move_and_window_and_every_screen_has_each_button_by_its_image(page, client, ranking):
    add_pairs(ranking, 1, extra_noise=40)
    start(page, client.base_url, "ann")
    ballot(page)
    fingers = page.context.new_cdp_session(page)

    def touch(*places):
        """Put fingers down at the first list of points, slide them through the others, and lift them."""
        for kind, points in zip(("touchStart", "touchMove", "touchEnd"), (*places, []), strict=True):
            touches = [{"x": x, "y": y, "id": index} for index, (x, y) in enumerate(points)]
            fingers.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": touches})
        return screen(page, "left"), screen(page, "right")

    home, box = screen(page, "right"), page.locator("#right-image").bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    row, column = np.array(home.shape) // 2
    near = np.arange(-40, 40)
    _, doubled = touch([(x - 30, y), (x + 30, y)], [(x - 60, y), (x + 60, y)])
    assert np.corrcoef(doubled[row, column + 2 * near], home[row, column + near])[0, 1] > 0.9
    before = screen(page, "left"), doubled
    moved = touch([(x, y)], [(x + 40, y)])
    for old, new in zip(before, moved, strict=True):
        assert np.abs(new[row, column + near + 40] - old[row, column + near]).max() <= 2
    page.get_by_role("button", name="Window").tap()
    expect(page.get_by_role("button", name="Window")).to_have_attribute("aria-pressed", "true")
    for old, new in zip(moved, touch([(x, y)], [(x, y + 40)]), strict=True):
        assert np.median(old - new) == pytest.approx(20, abs=1)  # half a grey level a pixel
    page.get_by_role("button", name="Reset").tap()
    assert np.array_equal(screen(page, "right"), home)

    # A phone and a tablet, each both ways up and less its browser's bars, with the least size of a square slice.
    for width, height, least in [(390, 664, 270), (750, 342, 280), (768, 954, 400), (1024, 698, 480)]:
        page.set_viewport_size({"width": width, "height": height})
        boxes = page.locator("main figure:visible, main button:visible").evaluate_all(
            """all => Object.fromEntries(all.map(
                each => [each.dataset.action ?? each.firstChild.id, each.getBoundingClientRect()]))"""
        )
        assert len(boxes) == 9
        for box in boxes.values():
            assert 0 <= box["left"] <= box["right"] - 44 <= width - 44
            assert 0 <= box["top"] <= box["bottom"] - 44 <= height - 44
        low, high = ("top", "bottom") if height > width else ("left", "right")
        for side in ("left", "right"):
            image, button = boxes[f"{side}-image"], boxes[side]
            assert min(image["width"], image["height"]) >= least
            assert image[low] - 1 <= button[low] < button[high] <= image[high] + 1
