"""`--model A+B`."""

import onnx
import pytest
import torch
from huggingface_hub import ModelCard
from safetensors.torch import load_file
from transformers import AutoModel, AutoModelForImageClassification

from spectro_hf import SoundClassifier, SpectroError, SpectroTrainer, export_onnx
from spectro_hf.models.family import ModelFamily
from spectro_hf.models.recipe import CONVOLUTIONAL, EFFICIENTNET

from .helpers import QUICK, read_json, run_without_library, tone
from .test_training import arguments


def test_members_start_from_their_own_weights_and_keep_their_own_rates(backbones, tones, tmp_path):
    trainer = SpectroTrainer(backbones["ensemble"], arguments(tmp_path, learning_rate=None), dataset=tones)
    rates = {id(weight): group["lr"] for group in trainer.create_optimizer().param_groups for weight in group["params"]}
    expected = {"resnet": CONVOLUTIONAL, "timm-efficientnet": EFFICIENTNET}
    for net, (name, recipe) in zip(trainer.model.ensemble.members, expected.items(), strict=True):
        torch.testing.assert_close(net.cpu().state_dict(), AutoModel.from_pretrained(backbones[name]).state_dict())
        first, *_, last = net.parameters()
        assert id(first) not in rates and rates[id(last)] == pytest.approx(recipe.learning_rate)


def test_what_one_member_learns_does_not_depend_on_the_other(backbones, tones, tmp_path):
    trainer = SpectroTrainer(backbones["ensemble"], arguments(tmp_path, use_cpu=True, bf16=False), dataset=tones)
    model, batch = trainer.model.train(), trainer.train_dataset.__getitems__([0, 5, 10, 20])
    first, second = model.classifier.weight.detach().split(model.config.widths, 1)
    first.normal_()

    def gradient():
        second.normal_()
        torch.manual_seed(0)
        loss, outputs = trainer.compute_loss(model, batch, return_outputs=True)
        torch.testing.assert_close(outputs.member_logits.mean(0), outputs.logits)
        return torch.autograd.grad(loss, [*model.ensemble.members[0].parameters()][-1])[0], outputs.logits

    (before, logits), (after, other_logits) = gradient(), gradient()
    assert before.any() and torch.equal(before, after) and not torch.equal(logits, other_logits)


def test_it_loads_without_the_library_and_survives_being_saved_again(trained, tones, tmp_path):
    folder, clip = trained("ensemble"), tones / "low" / "0.wav"
    code = """
import json, soundfile
from transformers import AutoModel, pipeline
pipeline("audio-classification", model=sys.argv[1], trust_remote_code=True).save_pretrained(sys.argv[3])
again = pipeline("audio-classification", model=sys.argv[3], trust_remote_code=True)
image = again.feature_extractor(*soundfile.read(sys.argv[2]))
embedding = AutoModel.from_pretrained(sys.argv[1], trust_remote_code=True)(**image).pooler_output[0].tolist()
print(json.dumps([{row["label"]: row["score"] for row in again(sys.argv[2])}, embedding]))"""
    scores, embedding = run_without_library(code, folder, clip, tmp_path)
    classifier = SoundClassifier.from_pretrained(folder)
    assert scores == pytest.approx(classifier.predict(clip)["scores"], abs=1e-4)
    assert embedding == pytest.approx(classifier.embed(clip).tolist(), abs=1e-3)
    assert "timm" in (folder / "requirements.txt").read_text()
    assert str(folder.parents[1]) not in (folder / "config.json").read_text()


def test_it_takes_the_arguments_of_any_transformers_model(trained):
    full, half = (
        AutoModelForImageClassification.from_pretrained(trained("ensemble"), trust_remote_code=True, dtype=dtype)
        for dtype in (torch.float32, torch.bfloat16)
    )
    image = torch.randn(2, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    logits, _ = half(image.bfloat16(), return_dict=False)
    assert {weight.dtype for weight in half.parameters()} == {torch.bfloat16}
    torch.testing.assert_close(logits.float(), full(image, return_dict=True).logits, atol=0.2, rtol=0.1)


def test_it_exports_explains_and_takes_a_new_head(trained, tones, cli, tmp_path):
    folder = trained("ensemble")
    assert export_onnx(folder, tmp_path / "onnx", dataset=tones)["largest_difference"] < 1e-3
    cli("explain", folder, tones / "low" / "0.wav", "--layer", 1, "--output", tmp_path / "maps.png")
    flags = ("--dataset", tones, "--label_map", "low=middle", "--test_size", 0, "--max_steps", 2)
    cli("train", "--model", folder, "--freeze_backbone", *flags, "--output_dir", out := tmp_path / "out")
    before, after = (load_file(path / "model.safetensors") for path in (folder, out))
    assert {name.split(".")[0] for name in before if not torch.equal(before[name], after[name])} == {"classifier"}
    assert len(SoundClassifier.from_pretrained(out).predict(tone(300), 8000)["scores"]) == 2


def test_int8_rounds_only_the_weights_of_a_model_with_an_efficientnet(trained, tones, tmp_path):
    assert export_onnx(trained("ensemble"), tmp_path, dataset=tones, int8=True)["largest_difference"] < 0.03
    graph = onnx.load(tmp_path / "model.onnx").graph
    assert not any("Quantize" in node.op_type for node in graph.node)
    assert any(weight.data_type == onnx.TensorProto.INT8 for weight in graph.initializer)


def test_the_card_credits_every_member(backbones, train_resnet, tmp_path, monkeypatch):
    monkeypatch.setattr(ModelFamily, "hub_id", property(lambda self: f"someone/{self.config.model_type}"))
    train_resnet(tmp_path, "--model", backbones["ensemble"], "--max_steps", 1)
    card, members = ModelCard.load(tmp_path / "README.md"), ["someone/resnet", "someone/timm_wrapper"]
    assert card.data.base_model == members and all(f"(https://huggingface.co/{name})" in card.text for name in members)
    assert read_json(tmp_path / "metrics.json")["model"] == "+".join(members)


def test_what_cannot_be_a_member_is_named(backbones, trained, tones, cli, tmp_path):
    def refusal(*model):
        return cli("train", "--model", *model, "--dataset", tones, "--output_dir", tmp_path, *QUICK, code=2).err

    resnet = backbones["resnet"]
    refused = {"svm": "svm has no pretrained layers", "": "empty", resnet: "twice"}
    for other, message in (refused | dict.fromkeys([trained("resnet"), trained("ensemble")], "on sound")).items():
        assert message in refusal(f"{resnet}+{other}")
    assert "with +" in refusal(f"{resnet},{resnet}") and "A+B" in refusal(resnet, "+", resnet)
    assert "--gradient_accumulation_steps" in refusal(backbones["ensemble"], "--gradient_checkpointing")
    with pytest.raises(SpectroError, match=r"A\+B"):
        SpectroTrainer([resnet, resnet], arguments(tmp_path), dataset=tones)
