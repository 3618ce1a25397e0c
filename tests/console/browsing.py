"""Debian's Chromium, and a person in it."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

WIDE, NARROW = {"width": 1280, "height": 900}, {"width": 375, "height": 740}


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


def sign_in(page, token):
    page.goto("/")
    page.get_by_label("Token").fill(token)
    press(page, "Sign in")
    page.get_by_role("button", name="Sign out").wait_for()
    return page


def press(within, *names):
    for name in names:
        within.get_by_role("button", name=name, exact=True).click()


def page_of(action):
    return f"/console/actions/{action.id}"
