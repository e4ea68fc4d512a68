"""Chromium, and a person signed in to the inbox."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from support.deployment import secret_of
from support.programs import program

DESKTOP, PHONE = {"width": 1280, "height": 720}, {"width": 390, "height": 844}
_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@contextmanager
def chromium():
    path = program("chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=_OFFLINE) as browser:
        yield browser


def signed_in(browser, url, who, viewport=DESKTOP, **options):
    context = browser.new_context(viewport=viewport, **options)
    if who:
        response = context.request.post(
            f"{url}/v1/session", data={"token": secret_of(who)}, headers={"Signoff-CSRF": "1"}
        )
        assert response.status == 204, response.text()
    return context.new_page()
