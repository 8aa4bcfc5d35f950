"""A scripted rater, who sees only what is on the screen."""

import base64

import numpy as np
from playwright.sync_api import TimeoutError, expect

from reconiq.ranking.pictures import decode
from tests.servers import eventually


def start(page, url, rater):
    page.clock.install()
    page.goto(f"{str(url).rstrip('/')}/rank")
    page.get_by_label("Your name").fill(rater)
    page.get_by_role("button", name="Start ranking").click()


def ballot(page):
    """The id of the pair on the screen once it may be voted on, or None if the rater has finished.

    The page's clock is moved on, which spares the test the moment for which a rater must look.
    """
    skip(page, 1, page.locator("#panes[data-shown^=v], #finished:not([hidden])"))
    page.clock.run_for(20)  # the frame that paints the pair
    page.clock.fast_forward(650)
    skip(page, 1, page.locator("#panes[data-ballot^=v], #finished:not([hidden])"))
    return page.locator("#panes").get_attribute("data-ballot") or None


def skip(page, seconds, until):
    """Move the page's clock on by this much at a time, until the locator is visible.

    Real time passes between the steps, or the page would give up on each request before the node could answer it.
    """

    def appears():
        try:
            until.wait_for(timeout=150 * seconds)
        except TimeoutError:
            return page.clock.fast_forward(seconds * 1000)
        return True

    eventually(appears)


def screen(page, side):
    address = page.locator(f"#{side}-image").evaluate("canvas => canvas.toDataURL()")
    return decode(base64.b64decode(address.partition(",")[2]))[..., 0].astype(float)


def smoother_side(page):
    return min(["Left", "Right"], key=lambda side: np.abs(np.diff(screen(page, side.lower()))).mean())


def await_saved(page):
    expect(page.locator("#saved")).to_have_text("saved")
