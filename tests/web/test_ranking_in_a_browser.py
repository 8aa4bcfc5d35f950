import itertools

import numpy as np
import pytest
from playwright.sync_api import expect

from reconiq.ranking.pictures import Pair, Picture
from reconiq.ranking.removal import of_patient, remove
from reconiq.ranking.store import RankingStore
from reconiq.volume import Modality
from tests.ranking.pairs import add_pairs
from tests.ranking.studies import add_study
from tests.web.voting import await_saved, ballot, screen, skip, smoother_side, start


@pytest.fixture
def device():
    """A small window, since reading a canvas back takes time in proportion to its area."""
    return {"viewport": {"width": 800, "height": 520}}


@pytest.fixture
def ranking(fleet):
    return RankingStore(fleet.database)


def test_the_image_chosen_on_the_screen_is_the_one_stored(page, serve, ranking):
    pairs = {pair.id: pair for pair in add_pairs(ranking, 10)}
    start(page, serve().base_url, " (Dr)  Zoë ")
    first = ballot(page)
    page.keyboard.press("ArrowDown")
    assert ballot(page) != first
    page.keyboard.press("u")
    assert ballot(page) == first
    while ballot(page):
        page.keyboard.press(f"Arrow{smoother_side(page)}")
    await_saved(page)

    votes = ranking.votes()
    assert sorted(vote.pair_id for vote in votes) == sorted(pairs)
    for vote in votes:
        pair = pairs[vote.pair_id]
        assert (vote.rater, vote.preference) == ("(dr) zoë", 1 if pair.in_order[0] == pair.one.id else -1)

    page.goto(page.url.partition("?")[0])
    expect(page.get_by_label("Your name")).to_have_value(" (Dr)  Zoë ")
    page.get_by_label("Your name").fill("???")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("holds a letter or digit")
    expect(page.get_by_label("Your name")).to_have_value("???")

    start(page, serve().base_url, "(dr) zoë")  # another replica, or this one restarted
    assert ballot(page) is None
    expect(page.locator("#count")).to_have_text("10")
    page.get_by_role("link", name="how the raters agree").click()
    expect(page.locator("#repeats tbody td").nth(1)).to_have_text("10")


def test_an_open_page_drops_a_removed_patients_images_and_hides_any_that_it_cannot_confirm(
    page, client, ranking
):
    pairs = add_pairs(ranking, 5)
    start(page, client.base_url, "ann")
    ballot(page)
    page.keyboard.press("ArrowLeft")
    await_saved(page)
    ballot(page)
    page.keyboard.press("u")
    removed = ballot(page)
    shown = ranking.pair(page.locator("#pair").inner_text())
    remove(ranking, of_patient(ranking, shown.id))
    skip(page, 3, page.locator(f"#panes:not([data-shown={removed}])"))

    page.context.set_offline(True)
    page.clock.fast_forward(60_000)
    skip(page, 1, page.get_by_text("The images are hidden"))
    page.keyboard.press("ArrowRight")
    assert screen(page, "left").max() == screen(page, "right").max() == 0
    page.context.set_offline(False)
    while ballot(page):
        page.keyboard.press("ArrowLeft")
    kept = [pair for pair in pairs if pair.subject != shown.subject]
    assert sorted((vote.pair_id, vote.choice) for vote in ranking.votes()) == sorted(
        (pair.id, "left") for pair in kept
    )
    for pair in pairs:
        for picture in pair.pictures:
            assert client.get(f"/rank/images/{picture.id}.png").status_code == (200 if pair in kept else 404)


def test_no_double_click_stray_key_or_early_press_votes_on_a_pair_that_nobody_saw(page, client, ranking):
    add_pairs(ranking, 6)
    start(page, client.base_url, "ann")
    ballot(page)
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 5)
    left = page.get_by_role("button", name="Left is better")

    def double_click():
        left.dblclick()

    def slow_double_click():
        left.click()
        ballot(page)
        page.mouse.down(click_count=2)
        page.mouse.up(click_count=2)

    def space_after_a_click():
        left.click()
        ballot(page)
        page.keyboard.press("Space")
        page.keyboard.press("Enter")

    def press_that_began_too_soon():
        left.click()
        page.mouse.down()
        ballot(page)
        page.mouse.up()

    def held_enter_and_then_drumming():
        left.focus()
        page.keyboard.down("Enter")
        ballot(page)
        page.keyboard.down("Enter")
        page.keyboard.up("Enter")
        page.keyboard.press("u")
        ballot(page)
        for _ in range(5):
            page.keyboard.press("ArrowLeft")
            page.clock.run_for(300)

    slips = [double_click, slow_double_click, space_after_a_click, press_that_began_too_soon]
    for count, slip in enumerate([*slips, held_enter_and_then_drumming], 1):
        ballot(page)
        slip()
        assert page.locator("#count").inner_text() == str(count), slip.__name__
    page.get_by_role("button", name="Undo").dblclick()
    await_saved(page)
    assert len(ranking.votes()) == 4


def test_zoom_position_and_window_are_linked_and_the_reference_comes_on_request(page, client, ranking):
    clean = np.random.default_rng(0).uniform(60, 200, (64, 64))
    ranking.add(Pair(Picture.of(clean + 1), Picture.of(clean - 1), Picture.of(clean), Modality.MR, "s"))
    start(page, client.base_url, "ann")
    ballot(page)
    expect(page.locator("#reference-image")).to_be_hidden()
    page.keyboard.press("r")
    page.wait_for_function("document.getElementById('left-image').width < 300")

    def views():
        left, reference, right = (screen(page, side) for side in ("left", "reference", "right"))
        assert max(np.abs(left - reference).max(), np.abs(right - reference).max()) < 6
        return left

    def drag(button):
        page.mouse.down(button=button)
        page.mouse.move(100, 220, steps=2)
        page.mouse.up(button=button)

    seen = [views()]
    for gesture in (lambda: page.mouse.wheel(0, -100), lambda: drag("left"), lambda: drag("right")):
        page.mouse.move(150, 250)
        gesture()
        page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
        seen.append(views())
        assert np.abs(seen[-1] - seen[-2]).mean() > 3
    page.keyboard.press("0")
    assert np.array_equal(views(), seen[0])


def test_a_ballot_names_no_source_and_only_its_rater_can_undo_it(serve, ranking):
    add_pairs(ranking, 1)
    one, other = serve(), serve()
    [offered] = one.post("/rank/ballots", json={"rater": "ann", "modality": "CT", "count": 5}).json()
    assert set(offered) == {"id", "pair", "left", "right", "reference"}
    address = f"/rank/votes/{offered['id']}"
    vote = {"rater": "ann", "pair": offered["pair"], "left": offered["left"], "choice": "left"}
    assert other.put(address, json=vote | {"left": offered["reference"]}).status_code == 400
    other.put(address, json=vote).raise_for_status()
    one.request("DELETE", address, json={"rater": "bob"})
    [_, row] = other.get("/rank/votes.csv").text.splitlines()
    assert f"images/{offered['left']}.png,images/{offered['right']}.png" in row
    one.request("DELETE", address, json={"rater": "ann"})
    assert ranking.votes() == []


def test_requests_that_arrive_late_or_twice_leave_the_raters_last_word(client, ranking):
    study = add_study(ranking, cases=1)
    [offered] = client.post("/rank/ballots", json={"rater": "ann", "study": study, "count": 1}).json()

    def send(method, stamp, choice=None):
        body = offered | {"rater": "ann", "choice": choice, "stamp": f"t{stamp:024x}"}
        return client.request(method, f"/rank/votes/{offered['id']}", json=body)

    # The first vote stalls on its way. Its undo and the second vote overtake it, and then copies of all arrive.
    sent = [("PUT", 1, "left"), ("DELETE", 1), ("PUT", 2, "right")]
    for late in itertools.permutations(sent):
        for request in [*sent[1:], *late]:
            send(*request).raise_for_status()
        assert [vote.choice for vote in ranking.votes()] == ["right"]
    assert "already voted otherwise" in send("PUT", 3, "tie").json()["error"]  # from a second tab
