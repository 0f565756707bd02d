import pytest
from playwright.sync_api import expect, sync_playwright

from tests.processes import needed

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
        yield playwright.chromium.launch(executable_path=needed("chromium"), args=flags)


@pytest.fixture
def page(browser):
    """The test fails if the page throws, breaks its security policy or asks another host."""
    faults = []
    with browser.new_context(
        viewport={"width": 1280, "height": 900}, permissions=["clipboard-read", "clipboard-write"]
    ) as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on(
            "console",
            lambda message: "Content Security" in message.text and faults.append(message.text),
        )
        page.on(
            "request",
            lambda request: (
                request.url.startswith(("http://127.0.0.1:", "blob:", "data:"))
                or faults.append(request.url)
            ),
        )
        yield page
    assert faults == []
