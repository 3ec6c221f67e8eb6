"""The built book in Chromium, opened from disk with every network request refused."""

import os
import shutil
from pathlib import Path
from urllib.parse import unquote, urldefrag, urlparse

import pytest
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).parents[1]
HTML = ROOT / "_build" / "html"
PAGES = [
    f"{file.parent.name}/{file.stem}.html"
    for file in [*ROOT.glob("book/*.md"), *ROOT.glob("notebooks/*.py")]
]


@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    program = os.environ.get("UCTPT_CHROMIUM") or next(filter(None, map(shutil.which, names)), None)
    if not program or not (HTML / "index.html").exists():
        pytest.skip("needs Chromium, and the pages that `make book` builds")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    page, outside = browser.new_page(viewport={"width": 390, "height": 800}), []
    page.route(
        lambda url: url.startswith("http"),
        lambda route: (outside.append(route.request.url), route.abort()),
    )
    yield page
    page.close()
    assert outside == []


@pytest.mark.parametrize("name", sorted(PAGES))
def test_page(page, name):
    page.goto((HTML / name).as_uri())
    if page.locator("article .math").count():
        page.wait_for_function("window.MathJax?.startup?.promise")
        page.evaluate("MathJax.startup.promise")
        assert page.locator("article .math:not(:has(mjx-container))").count() == 0
        assert page.locator("mjx-merror, mjx-mtext[style*='red']").count() == 0
    for width, alt in page.evaluate(
        "[...document.querySelectorAll('article img')].map(i => [i.naturalWidth, i.alt])"
    ):
        assert width > 0 and " " in alt
    for link in set(page.evaluate("[...document.links].map(a => a.href)")):
        address, fragment = urldefrag(link)
        if address.startswith("file:"):
            target = Path(unquote(urlparse(address).path))
            assert target.is_file(), link
            assert not fragment or f'id="{unquote(fragment)}"' in target.read_text(), link
    assert page.evaluate("document.documentElement.scrollWidth") <= 390, "it scrolls sideways"
    assert page.locator("article .stderr").count() == 0


def test_search(page):
    page.goto(f"{(HTML / 'search.html').as_uri()}?q=Hutchinson")
    page.wait_for_selector("ul.search a[href*='06_uncertainty']", state="attached")
