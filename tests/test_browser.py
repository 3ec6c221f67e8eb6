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


# The theme's sidebars slide after a change of width, and the text narrows until they stop.
SETTLE = """async () => {
    const frame = () => new Promise(requestAnimationFrame);
    await document.fonts.ready;
    do { await frame(); } while (document.getAnimations().some(a => a.playState == 'running'));
    await frame();
    await frame();
}"""
CUT_WITHOUT_HELP = """[...document.querySelectorAll('article table')].filter(table => {
    const box = table.parentElement, name = table.querySelector('tbody tr > :first-child');
    if (table.scrollWidth <= box.clientWidth + 1) return false;
    const says = getComputedStyle(box, '::before').content.includes('more');
    return !says || getComputedStyle(name).position != 'sticky';
}).map(table => table.innerText.slice(0, 40))"""
CLIPPED_EQUATIONS = """[...document.querySelectorAll('article div.math')].filter(box =>
    box.querySelector('mjx-math').getBoundingClientRect().width
    > box.querySelector('mjx-container').clientWidth + 1
).map(box => box.id)"""
HALF_COVERED = """[...document.querySelectorAll('.overflows tbody tr:first-child')].filter(row => {
    const [name, ...cells] = [...row.children].map(cell => cell.getBoundingClientRect());
    return cells.some(cell => cell.left < name.right - 3 && cell.right > name.right + 3);
}).map(row => row.innerText)"""
SQUEEZED_SENTENCES = """[...document.querySelectorAll('article table.table td')].filter(cell => {
    const {width, right} = cell.getBoundingClientRect();
    return cell.innerText.length > 60 && (width < 0.75 * innerWidth || right > innerWidth);
}).map(cell => cell.innerText.slice(0, 40))"""
RIGHT_EDGE_OF_TABLES = """Math.max(0, ...[...document.querySelectorAll('article table')].map(
    table => table.getBoundingClientRect().right))"""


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
    page.evaluate(SETTLE)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390, "it scrolls sideways"
    assert page.locator("article .stderr").count() == 0
    page.evaluate("document.querySelectorAll('details.folded').forEach(d => d.open = true)")
    for width in (1280, 390, 360):
        page.set_viewport_size({"width": width, "height": 800})
        page.evaluate(SETTLE)
        assert page.evaluate(CUT_WITHOUT_HELP) == [], width
    assert page.evaluate(CLIPPED_EQUATIONS) == []
    assert page.evaluate(SQUEEZED_SENTENCES) == []
    page.set_viewport_size({"width": 700, "height": 800})
    page.emulate_media(media="print")
    page.evaluate(SETTLE)
    assert page.evaluate(RIGHT_EDGE_OF_TABLES) <= 700, "printing would drop columns"


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("Hutchinson", "06_uncertainty"),
        ("Table+1", "09_main_results"),
        ("UC-TPT", "intro"),
        ("load_model", "api.html#uctpt_core.load_model"),
    ],
)
def test_the_first_search_result(page, query, best):
    page.goto(f"{(HTML / 'search.html').as_uri()}?q={query}")
    assert best in page.wait_for_selector("ul.search a", state="attached").get_attribute("href")


def test_search_snippets_leave_out_folded_code(page):
    page.goto((HTML / "search.html").as_uri())
    html = (HTML / "notebooks/06_uncertainty.html").read_text()
    text = page.evaluate("html => Search.htmlToText(html)", html)
    assert "uctpt_book" in html and "import numpy" not in text and "Hutchinson" in text


def test_printing_opens_the_folded_tables_and_folds_them_again(page):
    page.goto((HTML / "notebooks/09_main_results.html").as_uri())
    closed = "document.querySelectorAll('details.folded:not([open])').length"
    before = page.evaluate(closed)
    page.evaluate(f"addEventListener('beforeprint', () => window.whilePrinting = {closed})")
    page.pdf()
    assert before > 0 and page.evaluate("whilePrinting") == 0 and page.evaluate(closed) == before


def test_the_pinned_column_never_covers_part_of_a_number(page):
    page.goto((HTML / "notebooks/09_main_results.html").as_uri())
    page.evaluate("document.querySelectorAll('details.folded').forEach(d => d.open = true)")
    page.evaluate(SETTLE)
    assert page.locator(".overflows").count() > 3
    for distance in (30, 90, 5000):
        page.evaluate(
            f"document.querySelectorAll('.overflows').forEach(box => box.scrollTo({distance}, 0))"
        )
        page.evaluate(SETTLE)
        assert page.evaluate(HALF_COVERED) == [], distance


def test_the_contents_panel_closes_once_a_heading_is_chosen(page):
    page.goto((HTML / "notebooks/09_main_results.html").as_uri())
    page.locator(".secondary-toggle:visible").click()
    link = page.locator("a.nav-link[href='#finding']:visible")
    link.click()
    page.evaluate(SETTLE)
    assert page.url.endswith("#finding")
    assert link.count() == 0


def test_a_figure_enlarges_on_a_tap(page):
    page.goto((HTML / "book/intro.html").as_uri())
    for close in (
        lambda: page.keyboard.press("Escape"),
        page.get_by_text("Close", exact=True).click,
    ):
        page.locator("article img").first.click()
        assert page.locator("dialog.enlarged img").bounding_box()["width"] >= 760
        close()
        page.wait_for_selector("dialog.enlarged", state="detached")


def test_a_downloaded_notebook_is_plain_markdown(browser):
    text = (HTML / "_sources/notebooks/03_tpt.ipynb").read_text()
    assert "Radford et al., 2021" in text and "{cite:p}" not in text and "{py:obj}" not in text


def test_the_devices_dark_setting_is_followed(page):
    page.emulate_media(color_scheme="dark")
    page.goto((HTML / "book/intro.html").as_uri())
    assert page.evaluate("document.documentElement.dataset.theme") == "dark"


def test_the_public_api_links_to_its_source(page):
    page.goto((HTML / "book/api.html").as_uri())
    for name in ("load_model", "Classifier", "run"):
        assert page.locator(f"dt[id='uctpt_core.{name}'] .viewcode-link").count() == 1
