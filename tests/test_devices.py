"""Hardware that CI lacks, by simulation."""

import pytest
import torch
from torch._subclasses import FakeTensorMode
from transformers import TrainingArguments

from spectro_hf import SoundClassifier, SpectroTrainingArguments
from spectro_hf.models.family import in_image_layout
from spectro_hf.models.hardware import choose_device
from spectro_hf.runs import outputs
from spectro_hf.training.runtime import mention_idle_gpus

from .helpers import RATE, read_json, tone

K80, P100, T4, A10, FUTURE = (3, 7), (6, 0), (7, 5), (8, 6), (13, 0)


@pytest.fixture
def with_gpus(monkeypatch):
    """Arguments as they are made beside GPUs of some compute capability."""

    def arguments(capability, count=1, built_for=("sm_60", "sm_70", "sm_80", "sm_90a", "compute_90"), **options):
        answers = {
            "is_available": True,
            "device_count": count,
            "get_device_capability": capability,
            "get_arch_list": built_for,
            "is_bf16_supported": capability >= (8, 0),
        }
        for name, answer in answers.items():
            monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
        monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
        monkeypatch.setattr(TrainingArguments, "__post_init__", lambda self: setattr(self, "_n_gpu", count))
        monkeypatch.setattr(TrainingArguments, "world_size", 1)
        return SpectroTrainingArguments("out", **options)

    return arguments


@pytest.mark.parametrize(
    ("capability", "options", "chosen"),
    [
        (A10, {}, ["bf16"]),
        (FUTURE, {}, ["bf16"]),
        (T4, {}, ["fp16"]),
        (P100, {}, []),
        (A10, {"fp16": True}, ["fp16"]),
        (T4, {"fp16": False}, []),
        (T4, {"recipe": "tutorial"}, []),
    ],
)
def test_the_precision_suits_the_gpu(with_gpus, capability, options, chosen):
    args = with_gpus(capability, **options)
    assert [name for name in ("bf16", "fp16", "use_cpu") if getattr(args, name)] == chosen
    assert choose_device(None).type == "cuda"


@pytest.mark.parametrize(("capability", "built_for"), [(K80, ["sm_60", "compute_90"]), (FUTURE, ["sm_90", "sm_120"])])
def test_a_gpu_that_torch_was_not_built_for_is_not_picked(with_gpus, capsys, capability, built_for):
    args = with_gpus(capability, built_for=built_for)
    assert args.use_cpu and not args.fp16 and choose_device(None).type == "cpu"
    assert "does not support the GPU" in capsys.readouterr().err


def test_of_two_gpus_with_no_launcher_one_is_used(with_gpus, capsys):
    args = with_gpus(T4, count=2, per_device_train_batch_size=16)
    mention_idle_gpus(args)
    assert (args.n_gpu, args.train_batch_size) == (1, 16) and "--nproc_per_node 2" in capsys.readouterr().err


@pytest.mark.parametrize(("device", "is_channels_last"), [("cpu", True), ("mps", False)])
def test_mps_gets_no_channels_last(device, is_channels_last):
    with FakeTensorMode():
        image = in_image_layout({"image": torch.empty(2, 3, 8, 8, device=device)})["image"]
    assert image.is_contiguous() != is_channels_last


@pytest.mark.parametrize("command", ["predict", "detect", "explain", "embed", "evaluate", "soundscape", "app"])
def test_commands_take_a_device(trained, cli, tones, tmp_path, command):
    clip, data = tones / "low" / "0.wav", ("--dataset", tones, "--output_dir", tmp_path)
    inputs = {"embed": (clip, "--output", tmp_path / "a.parquet"), "evaluate": data, "soundscape": data, "app": ()}
    arguments = (command, trained("resnet"), *inputs.get(command, (clip,)))
    assert "--device cuda:99 cannot be used" in cli(*arguments, "--device", "cuda:99", code=2).err


@pytest.mark.parametrize(("failing", "lost"), [("render_report", "report.html"), ("write_card", "README.md")])
def test_a_fault_in_a_page_does_not_cost_the_model(train_resnet, tmp_path, monkeypatch, failing, lost):
    monkeypatch.setattr(outputs, failing, lambda *_, **__: 1 / 0)
    train_resnet(tmp_path)
    assert [name for name in ("report.html", "README.md") if not (tmp_path / name).exists()] == [lost]
    assert SoundClassifier.from_pretrained(tmp_path).predict(tone(300), RATE)["label"] == "low"
    assert read_json(tmp_path / "metrics.json")["accuracy"] > 0.8
