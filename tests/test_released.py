"""What users stored with a release opens in every later one, and scores the same. See released/make.py."""

import numpy as np
import pytest

from spectro_hf import SoundClassifier

from .helpers import RELEASED, read_json

MODELS = [(path.stem, name) for path in sorted(RELEASED.glob("*.json")) for name in read_json(path)["outputs"]]


@pytest.mark.parametrize(("release", "name"), MODELS)
def test_stored_models_score_as_they_did(released, release, name):
    folder, record = released(release)
    classifier, expected = SoundClassifier.from_pretrained(folder / name), record["outputs"][name]
    for probe, then in expected["predict"].items():
        now = classifier.predict(folder / "probes" / probe)
        assert now["scores"] == pytest.approx(then["scores"], abs=2e-4), probe
        assert (now.get("label"), now.get("labels")) == (then.get("label"), then.get("labels"))
    # Windows are scored in bfloat16 where the hardware has it.
    windows = classifier.detect(folder / "probes" / "long.wav", per_window=True)
    assert np.allclose(windows, expected["windows"], atol=0.03)
