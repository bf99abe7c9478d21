"""The real huggingface_hub client against a stand-in Hub."""

import io
import json
import shutil
from pathlib import Path

import huggingface_hub.constants
import pytest
import soundfile
from datasets import Audio, Dataset
from huggingface_hub import ModelCard

from spectro_hf import SpectroTrainer, SpectroTrainingArguments
from spectro_hf.hub.published import without_fold_names

from .helpers import PITCHES, QUICK, RATE, read_json, run_python, run_without_library, tone, touch, wav_bytes
from .stand_in_hub import TOKEN, StandInHub

PUBLISHED = {
    *("README.md", "config.json", "model.safetensors", "preprocessor_config.json", "metrics.json", "handler.py"),
    *("requirements.txt", "confusion_matrix.png", "pipeline_spectrogram.py", "feature_extraction_spectrogram.py"),
    *("decoding.py", "loading.py", "samples.py", "spectra.py", "windowing.py"),
    *("containers.py", "streams.py", "ffmpeg_decoder.py", "libsndfile_decoder.py"),
    *("front_end.py", "decibels.py", "pooling.py", "errors.py"),
    *("joined.py", "sample_frames.py", "encoder_inputs.py"),
}


@pytest.fixture
def hub(monkeypatch):
    with StandInHub() as server:
        monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", server.url)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr("huggingface_hub.utils._http.time.sleep", lambda _: None)
        for name, value in {"HF_TOKEN": TOKEN, "HF_ENDPOINT": server.url, "HF_HUB_OFFLINE": "0"}.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("HF_UPDATE_DOWNLOAD_COUNTS", "0")
        yield server
        server.shutdown()


def test_three_ways_push_the_same_files_privately_in_one_commit(hub, backbones, tones, cli, tmp_path):
    flags = ("--model", backbones["resnet"], "--dataset", tones, "--max_steps", 2, "--save_steps", 1, *QUICK)
    cli("train", *flags, "--output_dir", tmp_path / "flag", "--push_to_hub", "--hub_token", TOKEN)
    (tmp_path / "flag" / ".env").write_text("SECRET=1")
    cli("push", tmp_path / "flag", "me/command", "--public")
    args = SpectroTrainingArguments(str(tmp_path / "method"), max_steps=1)
    trainer = SpectroTrainer(backbones["resnet"], args, dataset=tones)
    trainer.train()
    assert trainer.push_to_hub() == f"{hub.url}/me/method"
    assert {name: repo["private"] for name, repo in hub.repos.items()} == {
        "me/flag": True,
        "me/command": False,
        "me/method": True,
    }
    for repo in hub.repos.values():
        assert (set(repo["files"]), repo["commits"]) == (PUBLISHED, 1)
        for secret in (TOKEN, str(tmp_path.parent), "low/"):
            assert not [name for name, content in repo["files"].items() if secret.encode() in content]
    assert not [path for path in (tmp_path / "flag").glob("*.*") if TOKEN.encode() in path.read_bytes()]


def test_a_pushed_model_loads_by_id_and_then_offline(hub, trained, tones, cli, tmp_path):
    folder, clip = shutil.copytree(trained("vit"), tmp_path / "model"), tones / "high" / "1.wav"
    cli("push", folder, "me/tones-1.5", "--widget_audio", clip)
    files = hub.repos["me/tones-1.5"]["files"]
    card = ModelCard(files["README.md"].decode())
    (example,) = card.data["widget"]
    assert files[example["src"]] == clip.read_bytes() and 'model_id = "me/tones-1.5"' in card.text
    code = """
import json
from transformers import pipeline
print(json.dumps(pipeline("audio-classification", model="me/tones-1.5", trust_remote_code=True)(sys.argv[1])))"""
    for offline in "01":
        scores = run_without_library(code, clip, env={"HF_HUB_OFFLINE": offline})
        assert example["output"] == [
            {"label": row["label"], "score": pytest.approx(row["score"], abs=1e-4)} for row in scores
        ]


@pytest.mark.parametrize(
    ("where", "status", "advice"),
    [
        ("create", 401, "hf auth login"),
        ("commit", 403, "write access"),
        ("commit", 429, "Wait"),
        ("blobs", 500, "later"),
        ("preupload", 503, "later"),
    ],
)
def test_a_failed_upload_keeps_the_model_and_its_retry_command_works(
    hub, backbones, tones, cli, tmp_path, where, status, advice
):
    hub.failures[where] = status
    flags = ("--model", backbones["resnet"], "--dataset", tones, "--max_steps", 1, "--output_dir", tmp_path, *QUICK)
    error = cli("train", *flags, "--push_to_hub", "--hub_model_id", "me/m", code=2).err
    assert advice in error and str(status) in error and TOKEN not in error
    hub.failures.clear()
    cli(*error.partition("To retry: spectro-hf ")[2].split())
    assert hub.repos["me/m"]["files"]["model.safetensors"] == (tmp_path / "model.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("flags", "message"), [(["--hub_token", "hf_x"], "401"), (["--hub_model_id", "you/m"], "under me")]
)
def test_a_bad_token_or_owner_is_found_before_training(hub, tones, cli, tmp_path, flags, message):
    assert (
        message in cli("train", "--dataset", tones, "--output_dir", tmp_path / "o", "--push_to_hub", *flags, code=2).err
    )
    assert not (tmp_path / "o").exists()


SPEAKERS = ("georgina", "theo_b", "yweweler")


def tagged_clip(path):
    with soundfile.SoundFile(path, "w", RATE, 1) as file:
        file.title = file.artist = SPEAKERS[0]
        file.write(tone(300))
    assert SPEAKERS[0].encode() in path.read_bytes()
    return path


def names_in(repo):
    everything = [*repo["files"].values(), " ".join(repo["files"]).encode()]
    return [
        name
        for name in ("georgina", "theo_b", "yweweler", "kitchen")
        if any(name.encode() in one for one in everything)
    ]


def test_no_speaker_or_file_is_named_in_what_is_pushed(hub, backbones, tones, cli, tmp_path):
    rows = [f"{path},{path.parent.name},{SPEAKERS[int(path.stem) % 3]}" for path in tones.rglob("*.wav")]
    (tmp_path / "table.csv").write_text("\n".join(["file,label,speaker", *rows]))
    clips = [tagged_clip(tmp_path / f"kitchen.{suffix}") for suffix in ("wav", "flac", "ogg", "mp3")]
    data = ("--dataset", tmp_path / "table.csv", "--fold_column", "speaker", "--max_steps", 1, *QUICK)
    flags = ("--model", backbones["resnet"], *data, "--validation_fold", SPEAKERS[0])
    cli("train", *flags, "--output_dir", tmp_path / "one", "--push_to_hub", "--widget_audio", *clips)
    cli("cv", *flags, "--output_dir", tmp_path / "cv")
    cli("push", fold := tmp_path / "cv" / f"fold-{SPEAKERS[1]}", "me/fold")
    cli("train", "--model", fold, *data, "--test_fold", SPEAKERS[1], "--output_dir", tmp_path / "next", "--push_to_hub")
    assert {name: names_in(repo) for name, repo in hub.repos.items()} == {"me/one": [], "me/fold": [], "me/next": []}
    files = hub.repos["me/one"]["files"]
    for example, clip in zip(ModelCard(files["README.md"].decode()).data["widget"], clips, strict=True):
        assert soundfile.read(io.BytesIO(files[example["src"]]))[0] == pytest.approx(soundfile.read(clip)[0], abs=1e-4)


def test_names_that_the_first_release_wrote_are_not_pushed(hub, released, cli):
    folder = released("0.1.0")[0] / "resnet"
    named = "test on fold yweweler, train on fold theo_b; validation on fold georgina"
    metrics, card = read_json(folder / "metrics.json"), ModelCard.load(folder / "README.md")
    card.text = card.text.replace(metrics["split"], named)
    card.data["widget"] = [{"src": "widget/example_1.flac", "example_title": "kitchen"}]
    card.save(folder / "README.md")
    (folder / "metrics.json").write_text(json.dumps(metrics | {"split": named}))
    (folder / "widget").mkdir()
    tagged_clip(folder / "widget" / "example_1.flac")
    assert "names" in cli("push", folder, "me/old").err
    files = hub.repos["me/old"]["files"]
    assert not names_in(hub.repos["me/old"]) and "widget/example_1.wav" in files
    assert json.loads(files["metrics.json"]) == metrics | {"split": without_fold_names(named)}
    assert named in (folder / "README.md").read_text()


@pytest.mark.parametrize(
    ("description", "expected"),
    [
        ("test on fold 9,10, train on folds 1, 2 and 3 more; validation on fold 8", None),
        ("about 20% of each class for testing, keeping together groups, identical audio", None),
        (
            "test on fold 3, train on folds 1, Lee; Ann, Bo and 2 more; 10% of the rest for validation",
            "test on fold 3, train on folds (not named here); 10% of the rest for validation",
        ),
        (
            "the dataset's own test split; validation on fold p7, less 2 test clips that the starting model had heard",
            "the dataset's own test split; validation on fold (not named here), less 2 test clips that the starting "
            "model had heard",
        ),
    ],
)
def test_only_numbered_folds_keep_their_names(description, expected):
    assert without_fold_names(description) == (expected or description)


def urbansound_parquet():
    """The shape of danavery/urbansound8K: start and end are offsets in the source recording, not cuts."""
    rows = [
        {
            "audio": {"bytes": wav_bytes(tone(hertz, seed=take)), "path": f"{hertz}-{take}.wav"},
            **{"slice_file_name": f"{hertz}-{take}.wav", "fsID": hertz + take, "start": 30.0, "end": 34.0},
            **{"salience": 1, "fold": take % 10 + 1, "classID": number, "class": label},
        }
        for number, (label, hertz) in enumerate(PITCHES.items())
        for take in range(20)
    ]
    Dataset.from_list(rows).cast_column("audio", Audio()).to_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


def test_configurations_and_archives_on_the_hub(hub, tmp_path):
    clip = wav_bytes(tone(500))
    card = "".join(
        f"- config_name: {name}\n  data_files:\n"
        f"  - split: train\n    path: {train}\n  - split: test\n    path: {test}\n"
        for name, train, test in [
            ("birds", "b1/**", "b2/**"),
            ("pets", "p1/**", "p2/**"),
            ("listed", "l1.csv", "l2.csv"),
        ]
    )
    files = {f"{part}/{label}/1.wav": clip for part in ("b1", "b2") for label in ("owl", "wren")}
    files |= {f"{part}/{label}/1.wav": clip for part in ("p1", "p2") for label in ("cat", "dog")}
    files |= {"l1.csv": b"file,label\nb1/owl/1.wav,x\n", "l2.csv": b"file,label\np2/dog/1.wav,y\n"}
    hub.add_repo("me/several", {"README.md": f"---\nconfigs:\n{card}---\n".encode(), **files})
    touch(tmp_path / "audio", "1.wav", "2.wav")
    archive = Path(shutil.make_archive(tmp_path / "audio", "zip", tmp_path / "audio"))
    hub.add_repo("me/zipped", {"audio.zip": archive.read_bytes(), "labels.csv": b"file,label\n1.wav,x\n2.wav,y\n"})
    code = """
import json
from spectro_hf import load_audio_dataset
found = [load_audio_dataset("me/several", dataset_config=name) for name in ("birds", "pets", "listed")]
found.append(load_audio_dataset("me/zipped"))
print(json.dumps([[one.features["label"].names, one.to_dict().get("split")] for one in found]))"""
    halves = ["train", "train", "test", "test"]
    assert json.loads(run_python("-c", code).stdout.splitlines()[-1]) == [
        [["owl", "wren"], halves],
        [["cat", "dog"], halves],
        [["x", "y"], ["train", "test"]],
        [["x", "y"], None],
    ]


def test_hub_datasets_need_no_flags(hub, backbones, tones, tmp_path):
    hub.add_repo("me/urbansound8K", {"data/train-00000-of-00001.parquet": urbansound_parquet()})
    hub.add_repo("me/folders", {path.relative_to(tones).as_posix(): path.read_bytes() for path in tones.rglob("*.wav")})
    code = """
import json, sys
from spectro_hf import inspect_dataset
from spectro_hf.cli.main import main
main(sys.argv[1:])
streamed, folders = inspect_dataset("me/urbansound8K", streaming=True), inspect_dataset("me/folders")
print(json.dumps([streamed["clips"], folders["labels"]]))"""
    flags = ("--model", backbones["resnet"], "--dataset", "me/urbansound8K", "--output_dir", tmp_path, *QUICK)
    done = run_python("-c", code, "train", *flags)
    assert json.loads(done.stdout.splitlines()[-1]) == [60, dict.fromkeys(PITCHES, 12)]
    metrics = read_json(tmp_path / "metrics.json")
    assert (metrics["n_test"], metrics["accuracy"], set(metrics["per_class"])) == (6, 1, set(PITCHES))
    assert "fold 10" in metrics["split"] and ModelCard.load(tmp_path / "README.md").data.datasets == ["me/urbansound8K"]
