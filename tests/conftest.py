import atexit
import gc
import os
import shutil
import tempfile

# Before the Hugging Face libraries read them: no test touches the network, or the user's token and settings.
_HOME = tempfile.mkdtemp(prefix="spectro-hf-tests-")
atexit.register(shutil.rmtree, _HOME, ignore_errors=True)
for _name in ("HF_TOKEN", "HF_HUB_CACHE", "HF_DATASETS_CACHE", "HF_HUB_ETAG_TIMEOUT"):
    os.environ.pop(_name, None)
os.environ |= {"HF_HOME": _HOME, "HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_XET": "1", "GOMP_SPINCOUNT": "10000"}

import csv  # noqa: E402
from types import SimpleNamespace  # noqa: E402

import pytest  # noqa: E402
from hypothesis import HealthCheck, settings  # noqa: E402

from spectro_hf.cli.main import main  # noqa: E402

from . import tiny_models  # noqa: E402
from .helpers import PITCHES, QUICK, RELEASED, read_json, tone, write, write_classes  # noqa: E402

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, suppress_health_check=HealthCheck)
settings.load_profile("quick")
AWKWARD_LABELS = ['=1+1 "q" | it\'s', "<script>alert(1)</script>", "鳥の声 $x$"]


@pytest.fixture(scope="module", autouse=True)
def _frozen_heap():
    """Each Trainer run collects garbage, which would otherwise walk every object of the imported libraries."""
    gc.freeze()


@pytest.fixture
def cli(capsys):
    """The real command line, in this process. Returns its exit code, standard output and standard error."""

    def run(*arguments, code=0):
        capsys.readouterr()
        try:
            main([str(argument) for argument in arguments])
            exit_code = 0
        except SystemExit as stop:
            exit_code = stop.code
        out, err = capsys.readouterr()
        assert exit_code == code, err
        return SimpleNamespace(out=out, err=err)

    return run


@pytest.fixture
def train_resnet(cli, backbones, tones):
    """Train the tiny ResNet on the tones, into a folder and with more flags."""

    def run(folder, *flags):
        cli("train", "--model", backbones["resnet"], "--dataset", tones, "--output_dir", folder, *flags, *QUICK)

    return run


@pytest.fixture
def released(tmp_path):
    """A fresh copy of the folders that a release wrote, and the record of its commands and scores."""

    def unpack(version):
        shutil.unpack_archive(RELEASED / f"{version}.tar.xz", tmp_path / version, filter="data")
        return tmp_path / version, read_json(RELEASED / f"{version}.json")

    return unpack


@pytest.fixture(scope="session")
def tones(tmp_path_factory):
    return write_classes(tmp_path_factory.mktemp("data") / "tones")


@pytest.fixture(scope="session")
def awkward_table(tones):
    """The tones under names that are dangerous in pages and spreadsheets, in folds, with one clip mislabelled."""
    with open(path := tones.parent / "awkward.csv", "w", newline="", encoding="utf-8") as file:
        rows = [
            [f"tones/{folder}/{number}.wav", label, number % 3 + 1]
            for folder, label in zip(PITCHES, AWKWARD_LABELS)
            for number in range(12)
        ]
        rows[2][1] = AWKWARD_LABELS[1]
        csv.writer(file).writerows([["file", "label", "fold"], *rows])
    return path


@pytest.fixture(scope="session")
def chords(tmp_path_factory):
    """Multi-label: every combination of the three tones, the empty one included."""
    folder, lines = tmp_path_factory.mktemp("chords"), ["file,labels"]
    for number in range(96):
        present = [name for bit, name in enumerate(PITCHES) if number >> bit & 1]
        write(
            folder / f"{number}.wav",
            sum((tone(PITCHES[name], seed=number) for name in present), tone(0, seed=number)) / 2,
        )
        lines.append(f"{number}.wav,{';'.join(present)}")
    (folder / "labels.csv").write_text("\n".join(lines))
    return folder


@pytest.fixture(scope="session")
def backbones(tmp_path_factory):
    return tiny_models.save_all(tmp_path_factory.mktemp("backbones"))


@pytest.fixture(scope="session")
def trained(tmp_path_factory, backbones, tones, awkward_table, chords):
    """Checkpoints by name, each trained once through the command line."""
    runs = {name: ("--model", path, "--dataset", tones, *QUICK) for name, path in backbones.items()}
    runs["ast"] = ("--model", backbones["ast"], "--dataset", tones, *QUICK[4:])
    runs["wav2vec2"] = ("--model", backbones["wav2vec2"], "--dataset", tones, *QUICK[4:], "--frozen_share", 0)
    runs["whisper"] = ("--model", backbones["whisper"], "--dataset", tones, *QUICK[4:])
    runs["clap"] = ("--model", backbones["clap"], "--dataset", tones, *QUICK[4:], "--max_steps", 20)
    runs["probe"] = ("--model", backbones["probe"], "--dataset", tones, "--recipe", "probe")
    runs["ast-from-vit"] = (
        "--model",
        backbones["vit"],
        "--architecture",
        "ast",
        "--dataset",
        tones,
        *QUICK[:2],
        *QUICK[4:],
    )
    runs["vit"] += ("--patch_keep", 0.75)
    resnet = ("--model", backbones["resnet"], *QUICK)
    runs["awkward"] = (*resnet, "--dataset", awkward_table, "--widget_audio", tones / "low" / "0.wav")
    runs["multi-label"] = (*resnet, "--dataset", chords, "--validation_size", 0.25, "--num_train_epochs", 30)
    root = tmp_path_factory.mktemp("trained")

    def get(name):
        if not (folder := root / f"{name}.v1").exists():
            main(["train", "--output_dir", str(folder), *map(str, runs[name])])
        return folder

    return get
