"""A scripted rater, who sees only what is on the screen."""

import base64

import numpy as np
from playwright.sync_api import expect

from reconiq.ranking.pictures import decode


def start(page, url, rater):
    page.goto(f"{str(url).rstrip('/')}/rank")
    page.get_by_label("Your name").fill(rater)
    page.get_by_role("button", name="Start ranking").click()


def ballot(page):
    """The id of the pair on the screen once there is one, or None if the rater has finished."""
    page.locator("#panes[data-ballot^=v], #finished:not([hidden])").wait_for()
    return page.locator("#panes").get_attribute("data-ballot") or None


def screen(page, side):
    address = page.locator(f"#{side}-image").evaluate("canvas => canvas.toDataURL()")
    return decode(base64.b64decode(address.partition(",")[2]))[..., 0].astype(float)


def smoother_side(page):
    return min(["Left", "Right"], key=lambda side: np.abs(np.diff(screen(page, side.lower()))).mean())


def await_saved(page):
    expect(page.locator("#saved")).to_have_text("saved")
