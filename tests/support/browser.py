"""The system's Chromium and Firefox, driven by Playwright, which downloads no browser."""

import os
import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

# The first has no windows, and so takes a third of the CPU time.
_NAMES = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
_QUIET = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
)


def _in_utc():
    """The pages follow the zone of the device."""
    return os.environ | {"TZ": "UTC"}


@contextmanager
def chromium():
    program = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, _NAMES)), None)
    assert program, "Install Chromium, or set CHROMIUM to its path."
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_QUIET, env=_in_utc())
        yield browser
        browser.close()


@contextmanager
def firefox():
    program = os.environ.get("FIREFOX") or shutil.which("firefox-esr") or shutil.which("firefox")
    assert program, "Install Firefox, or set FIREFOX to its path."
    with sync_playwright() as playwright:
        # This channel speaks WebDriver BiDi, and so needs no build with Playwright's patches.
        browser = playwright.firefox.launch(
            channel="moz-firefox", executable_path=program, env=_in_utc()
        )
        yield browser
        browser.close()


def log_in(page, cluster, token=None):
    if page.url != "about:blank":
        page.goto("about:blank")  # or it could find its session gone, and leave for the login page
    link = cluster.request("GET", "/login-link", token=token).json()["path"]
    page.goto(cluster.url + link)
    return page


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def type_over(field, text):
    """In place of `fill`, which in Firefox adds to the number that a field has."""
    field.press("ControlOrMeta+a")
    field.press_sequentially(text)
