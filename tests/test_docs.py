"""The manual's snippets run, with tiny models in place of those on the Hub."""

import re
import runpy
import shlex
import shutil

import pytest

from spectro_hf.models.recipe import PROBE_MODELS

from .helpers import ROOT, tone, write

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These need the Hub, a microphone, a browser or data that is not here, or are run before the others.
NOT_RUN = re.compile(
    r"push|MIT/|UrbanSound8K|shared/data|runs/| listen | app out$|--dataset clips --output_dir out( |$)"
)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_snippets_run(page, backbones, trained, tones, cli, tmp_path, monkeypatch):
    shutil.copytree(trained("resnet"), tmp_path / "out")
    (tmp_path / "clips").symlink_to(tones)
    write(tmp_path / "clip.wav", tone(300))
    write(tmp_path / "long.wav", tone(300, 3))
    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8")
    text = re.sub(r"(cv|train) --dataset(?!.*--model)", r"\1 --model microsoft/resnet-18 --dataset", text)
    text = text.replace("microsoft/resnet-18", str(backbones["resnet"]))
    text = text.replace("google/vit-base-patch16-224", str(backbones["vit"]))
    text = text.replace("timm/efficientnet_b0.ra_in1k", str(backbones["timm-efficientnet"]))
    text = text.replace("openai/whisper-tiny", str(backbones["whisper"]))
    monkeypatch.setitem(PROBE_MODELS, "probe", backbones["probe"])
    names = {}
    for language, code in re.findall(r"```(python|bash)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(code, names)
        for line in code.splitlines():
            if line.startswith("spectro-hf ") and not NOT_RUN.search(line):
                cli(*shlex.split(line, comments=True)[1:])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_reference_is_what_the_code_says():
    page = runpy.run_path(str(ROOT / "docs" / "make_reference.py"))["page"]()
    assert page == (ROOT / "docs" / "reference.md").read_text(encoding="utf-8"), "Run `make reference`."
