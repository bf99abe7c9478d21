"""The shape that docs/architecture.md describes."""

import ast
import inspect
import re
from importlib.util import resolve_name

import numpy as np
import pytest
import torch
import transformers as hf
from torch import nn

import spectro_hf
from spectro_hf import SoundClassifier, SpectroError, SpectroTrainer
from spectro_hf.frontends.registry import FRONT_ENDS
from spectro_hf.frontends.waveform import WaveformFrontEnd
from spectro_hf.models import registry
from spectro_hf.models.family import ModelFamily
from spectro_hf.models.head import Head

from .helpers import ROOT, run_python, tone
from .test_training import arguments

PACKAGE = ROOT / "spectro_hf"


def test_a_folder_imports_only_from_those_above_it_in_the_docs():
    order = re.findall(r"(?m)^\| `(\w+)/` \|", (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8"))
    assert sorted(order) == sorted(path.parent.name for path in PACKAGE.glob("*/__init__.py"))
    wrong = []
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py", PACKAGE / "__main__.py"}:
        parts = path.relative_to(ROOT).parts
        allowed = order[: order.index(parts[1]) + 1] if parts[1] in order else []
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                target = resolve_name("." * node.level + (node.module or ""), ".".join(parts[:-1])).split(".")
                if target[0] == "spectro_hf" and set(target[1:2]) & set(order) - set(allowed):
                    wrong.append(f"{'/'.join(parts)} imports {'.'.join(target)}")
    assert wrong == []


def test_every_folder_is_installed():
    listed = set(re.findall(r"(?m)^    (spectro_hf[\w.]*)$", (ROOT / "setup.cfg").read_text()))
    assert {".".join(path.parent.relative_to(ROOT).parts) for path in PACKAGE.rglob("__init__.py")} <= listed


def test_loading_a_pipeline_changes_nothing_in_transformers(trained):
    hf.pipeline("audio-classification", model=str(trained("resnet")), trust_remote_code=True)
    assert "TFPreTrainedModel" not in vars(hf)


def test_help_and_import_leave_torch_alone():
    code = "import sys, spectro_hf.cli.main as m\ntry: m.main(['--help'])\nfinally: assert 'torch' not in sys.modules"
    assert "predict" in run_python("-c", code).stdout


FUNCTIONS = [thing for name in spectro_hf.__all__ if inspect.isfunction(thing := getattr(spectro_hf, name))]
FUNCTIONS += [getattr(SoundClassifier, name) for name in ("predict", "detect", "listen", "embed", "explain")]


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_public_functions_name_type_and_describe_each_parameter(function):
    text = inspect.getdoc(function)
    assert "Returns:" in text and ">>>" in text
    for name, parameter in inspect.signature(function).parameters.items():
        if name != "self":
            assert parameter.kind != parameter.VAR_KEYWORD and parameter.annotation != parameter.empty
            assert f"\n    {name}: " in text


def test_errors_of_public_calls_are_spectro_errors(trained, tones, tmp_path):
    classifier, clip = SoundClassifier.from_pretrained(trained("resnet")), tones / "low" / "0.wav"
    (tmp_path / "file").touch()
    calls = {
        "gone.wav": lambda: classifier.predict("gone.wav"),
        "gone.flac": lambda: classifier.detect("gone.flac"),
        "sampling_rate": lambda: classifier.embed(tone(300)),
        "NaN": lambda: classifier.explain(np.full(9, np.nan), 8000),
        "Expected audio": lambda: list(classifier.listen(["text"], 8000)),
        "gone.parquet": lambda: classifier.find_similar(clip, tmp_path / "gone.parquet"),
        "Did you mean threshold": lambda: classifier.detect(clip, treshold=0.2),
        "Did you mean test_fold": lambda: spectro_hf.split_dataset(tones, testfold=1),
        "f_min": lambda: spectro_hf.SpectrogramFeatureExtractor(f_min=9000),
        "directory": lambda: spectro_hf.featurize(tones, cache_dir=tmp_path / "file" / "cache"),
    }
    for message, call in calls.items():
        with pytest.raises(SpectroError, match=message):
            call()


def odd_heads():
    def timm(name, **settings):
        config = hf.TimmWrapperConfig(architecture=name, model_args=settings or None, num_labels=5)
        return hf.TimmWrapperForImageClassification(config)

    deit = hf.DeiTConfig(
        hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=16, image_size=32
    )
    return {
        "dla": lambda: timm("dla46_c"),
        "dpn": lambda: timm("dpn68", k_sec=[1, 1, 1, 1]),
        "timm-distilled": lambda: timm("deit_tiny_distilled_patch16_224", embed_dim=18, depth=1, img_size=32),
        "distilled": lambda: hf.DeiTForImageClassificationWithTeacher(deit),
    }


@pytest.mark.parametrize("name", odd_heads())
def test_a_family_knows_its_head(name, tones, tmp_path):
    odd_heads()[name]().save_pretrained(tmp_path / "start")
    args = arguments(tmp_path / "out", max_steps=4, validation_size=0.3, freeze_backbone=True, bf16=False)
    trainer = SpectroTrainer(tmp_path / "start", args, dataset=tones)
    trainer.train()
    trainer.save_model()
    engine = SoundClassifier.from_pretrained(tmp_path / "out").torch_engine
    batch, head = engine.encode([(tone(300, 0.3), 8000)]), engine.family.head(engine.model)
    head.reset(np.array([0.5, -1, 2]), zero_weights=False)
    logits, offsets = engine.logits(*batch), np.array([1.0, 0, -2])
    assert len(head) == 1 + ("distilled" in name)
    torch.testing.assert_close(head(engine.window_embeddings(*batch)[0]), logits, atol=1e-4, rtol=1e-4)
    head.calibrate(4, offsets)
    assert engine.logits(*batch).numpy() == pytest.approx(logits.numpy() / 4 - offsets, abs=1e-4)


class ToyConfig(hf.PretrainedConfig):
    model_type = "toy"


class ToyModel(hf.PreTrainedModel):
    config_class = ToyConfig

    def __init__(self, config):
        super().__init__(config)
        self.filters, self.output = nn.Conv1d(1, 16, 32, 8), nn.Linear(16, config.num_labels)
        self.post_init()

    def forward(self, signal):
        return hf.modeling_outputs.SequenceClassifierOutput(logits=self.output(self.filters(signal).abs().mean(2)))


class ToyFrontEnd(WaveformFrontEnd):
    model_input_names = ["signal"]
    from_saved = classmethod(lambda cls, saved: cls(sampling_rate=8000, num_frames=saved["num_frames"]))
    save_pretrained = hf.FeatureExtractionMixin.save_pretrained

    def model_inputs(self, windows, lengths=None):
        return {"signal": super().model_inputs(windows)["input_values"][:, None]}


class Toy(ModelFamily):
    model_types, config_class, auto_class, packaging = ("toy",), ToyConfig, ToyModel, "library"
    recipe = registry.Wav2Vec2.recipe

    def head(self, model):
        return Head([model.output])

    def choose_front_end(self, surveys, options):
        return ToyFrontEnd(sampling_rate=8000, num_frames=40)


def test_a_new_family_and_front_end_need_only_their_registration(tones, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "FAMILIES", [Toy, *registry.FAMILIES])
    monkeypatch.setitem(FRONT_ENDS, "ToyFrontEnd", ToyFrontEnd)
    torch.manual_seed(0)
    ToyModel(ToyConfig()).save_pretrained(tmp_path / "toy")
    flags = ("--dataset", tones, "--learning_rate", 0.01, "--output_dir", out := tmp_path / "out")
    cli("train", "--model", tmp_path / "toy", *flags)
    classifier = SoundClassifier.from_pretrained(out)
    assert [classifier.predict(tone(hertz), 8000)["label"] for hertz in (300, 2800)] == ["low", "high"]
    assert list(classifier.detect(np.pad(tone(1000), 8000), 8000)["label"]) == ["middle"]
    cli("plot", tones / "low" / "0.wav", "--model", out, "--output", tmp_path / "seen.png")
