import pytest
from playwright.sync_api import expect

from support.browser import chromium, signed_in

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser(gate):  # after the gate, whose set-up needs an event loop of its own
    with chromium() as browser:
        yield browser


@pytest.fixture
def inbox(browser, gate):
    """Opens the inbox as a person. Any script error, or breach of the content security policy, fails the test."""
    pages, errors = [], []

    def open_at(action=None, who="clerk", path=None, **options):
        page = signed_in(browser, gate.url, who, **options)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: "Content Security Policy" in message.text and errors.append(message.text))
        page.goto(f"{gate.url}/#/{path or 'queue'}" + (f"/{action['id']}" if action else ""))
        pages.append(page)
        return page

    yield open_at
    for page in pages:
        page.context.close()
    assert errors == []
