from playwright.sync_api import expect

from reconiq.ranking.store import RankingStore
from tests.ranking.pairs import add_pairs
from tests.web import voting
from tests.web.people import NAMES, TOKENS, quarantine


def log_in(page, client, role):
    page.goto(str(client.base_url))
    page.get_by_label("Access token").fill(TOKENS[role])
    page.keyboard.press("Enter")
    expect(page.get_by_role("navigation")).to_contain_text(f"{NAMES[role]} {role.title()}")


def test_a_rater_only_ranks_and_then_a_physicist_retries_at_the_same_browser(page, serve, fleet, people):
    add_pairs(ranking := RankingStore(fleet.database), 1)
    quarantine(fleet, "1.2.3")
    client = serve(tokens_file=people)

    page.clock.install()
    log_in(page, client, "rater")
    expect(page.get_by_role("navigation").get_by_role("link")).to_have_text(["reconiq", "Rank"])
    expect(page.get_by_label("Your name")).to_have_count(0)
    page.get_by_role("button", name="Start ranking").click()
    assert voting.ballot(page)
    page.keyboard.press("ArrowLeft")
    expect(page.get_by_text("You have ranked every pair")).to_be_visible()
    voting.await_saved(page)
    assert [vote.rater for vote in ranking.votes()] == ["ann lee"]
    page.goto(str(client.base_url.join("/rank/agreement")))
    expect(page.locator("main")).to_contain_text("needs the role of viewer, physicist or administrator")

    copied = page.context.cookies()
    page.get_by_role("button", name="Log out").click()
    page.wait_for_url("**/login")
    page.context.add_cookies(copied)
    log_in(page, client, "physicist")
    page.get_by_role("link", name="Queue", exact=True).click()
    expect(page.locator("main").get_by_role("button")).to_have_text(["Retry"])
    page.get_by_role("button", name="Retry").click()
    page.get_by_role("link", name="History").click()
    expect(page.locator("tbody")).to_contain_text(NAMES["physicist"])
