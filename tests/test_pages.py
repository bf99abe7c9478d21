"""Pages in a real browser, with label names that must stay text."""

import shutil
import socket
import subprocess
import sys
import time

import pandas as pd
import pytest
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt
from playwright.sync_api import expect, sync_playwright

from .conftest import AWKWARD_LABELS
from .helpers import DATA, run_python


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        # Only loopback resolves, so a page cannot pass by fetching from elsewhere.
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=chromium, args=[rules])


@pytest.fixture
def page(browser):
    page, dialogs = browser.new_page(), []
    page.on("dialog", lambda dialog: (dialogs.append(dialog.message), dialog.dismiss()))
    yield page
    page.close()
    assert not dialogs


def test_the_report_stands_alone_and_its_players_play(trained, page, tmp_path):
    page.goto(shutil.copy(trained("awkward") / "report.html", tmp_path / "report.html").as_uri())
    assert sorted(page.locator(".matrix .column").all_inner_texts()) == sorted(AWKWARD_LABELS)
    assert page.locator("script").count() == 0 and "tones/low/2.wav" in page.locator(".clip").first.inner_text()
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 100)")[:2] == [True, True]
    page.locator("h1").click()
    seconds = page.evaluate(
        "async () => { const a = document.querySelector('audio'); await a.play(); return a.duration }"
    )
    assert seconds == pytest.approx(0.4, abs=0.15)


def test_labels_stay_text_in_the_card_and_the_spreadsheet(trained, page):
    card = ModelCard.load(trained("awkward") / "README.md")
    assert sorted(row["label"] for row in card.data["widget"][0]["output"]) == sorted(AWKWARD_LABELS)
    page.set_content(MarkdownIt("commonmark").enable("table").render(card.text))
    assert sorted(page.locator("table").nth(1).locator("td:nth-child(2)").all_inner_texts()) == sorted(AWKWARD_LABELS)
    table = pd.read_csv(trained("awkward") / "predictions.csv")
    assert set(table["label"]) == {f"'{AWKWARD_LABELS[0]}", *AWKWARD_LABELS[1:]}


def test_the_app_scores_an_upload(trained, tones, page, tmp_path):
    real = DATA / "esc10" / "001 - Dog bark" / "1-100032-A.ogg"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "spectro_hf", "app", trained("awkward"), "--port", str(port)]
    with subprocess.Popen(command, cwd=tmp_path) as server:
        try:
            while server.poll() is None and socket.socket().connect_ex(("127.0.0.1", port)):
                time.sleep(0.3)
            page.goto(f"http://127.0.0.1:{port}", wait_until="domcontentloaded")
            page.locator("input[type=file]").first.set_input_files(real if real.exists() else tones / "low" / "0.wav")
            for label in AWKWARD_LABELS:
                expect(page.get_by_text(label, exact=True).first).to_be_visible(timeout=60_000)
            expect(page.locator("img[src*='.png']").first).to_be_visible()
        finally:
            server.terminate()


def test_the_report_draws_curves_and_shows_unknown_sources(trained, page):
    page.goto((trained("multi-label") / "report.html").as_uri())
    assert page.locator("img.roc").evaluate("image => image.naturalWidth") > 500
    assert "share a source with training: unknown" in page.locator("body").inner_text()


def test_a_space_runs_from_its_own_files(trained, tones, cli, tmp_path):
    cli("app", trained("resnet"), "--space", tmp_path)
    code = """
import gradio, runpy, sys
gradio.Blocks.launch = lambda app, **_: print(max((scores := app.fns[0].fn(sys.argv[1])[0]), key=scores.get))
runpy.run_path("app.py")
print(sys.modules["spectro_hf"].__file__)"""
    label, library = run_python("-c", code, tones / "high" / "1.wav", cwd=tmp_path).stdout.splitlines()
    assert label == "high" and library.startswith(str(tmp_path))
    assert "sdk: gradio" in (tmp_path / "README.md").read_text() and not list(tmp_path.glob("model/*.csv"))
