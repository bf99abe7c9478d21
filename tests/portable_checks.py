"""Run by test_portability.py in a process that cannot import spectro_hf. It prints what it finds as JSON."""

import base64
import json
import re
import runpy
import sys
from pathlib import Path

import evaluate
import numpy as np
import soundfile
import soxr
import torch
import transformers
from datasets import Dataset
from transformers import AutoFeatureExtractor, AutoModel, AutoModelForImageClassification, pipeline

TASK = "audio-classification"


def as_scores(rows):
    return {row["label"]: row["score"] for row in rows}


def shared_checks(folder, clip):
    handler = runpy.run_path(f"{folder}/handler.py")["EndpointHandler"](folder)
    content = Path(clip).read_bytes()
    try:
        path_answer = handler({"inputs": clip})
    except Exception as error:
        path_answer = str(error)
    snippets = re.findall(r"```python\n(.*?)```", Path(folder, "README.md").read_text(encoding="utf-8"), re.DOTALL)
    for snippet in snippets:
        exec(snippet.replace('"clip.wav"', repr(clip)), {})
    return {
        "handler": [as_scores(handler({"inputs": given})) for given in (content, base64.b64encode(content).decode())],
        "handler_raw": handler({"inputs": content, "parameters": {"top_k": 1, "function_to_apply": "none"}}),
        "handler_path": path_answer,
        "snippets": len(snippets),
    }


def stock_checks(folder, clip):
    samples, rate = soundfile.read(clip, dtype="float32")
    classify = pipeline(TASK, model=folder, trust_remote_code=False)
    return {"classes": [type(part).__name__ for part in (classify, classify.model, classify.feature_extractor)]} | {
        "scores": as_scores(classify(soxr.resample(samples, rate, 16_000)))
    }


def remote_checks(folder, clip, long_clip):
    samples, rate = soundfile.read(clip, dtype="float32")
    classify = pipeline(TASK, model=folder, trust_remote_code=True)
    stereo = np.stack([samples, samples])
    forms = [clip, Path(clip).read_bytes(), samples, stereo, stereo.T, torch.from_numpy(samples)]
    forms += [
        {"raw": samples, "sampling_rate": rate},
        {"array": stereo, "sampling_rate": rate},
        {"path": clip, "bytes": None},
    ]

    extractor = AutoFeatureExtractor.from_pretrained(folder, trust_remote_code=True)
    AutoModelForImageClassification.from_pretrained(folder).save_pretrained(f"{folder}.auto")
    extractor.save_pretrained(f"{folder}.auto")
    classify.save_pretrained(f"{folder}.again")
    embeddings, missing = [], []
    for auto, name in ((AutoModelForImageClassification, folder), (AutoModel, folder), (AutoModel, f"{folder}.again")):
        model, report = auto.from_pretrained(name, trust_remote_code=False, output_loading_info=True)
        missing += [*report["missing_keys"], *map(str, report["mismatched_keys"])]
        if auto is AutoModel:
            embeddings.append(model(**extractor(samples, sampling_rate=rate)).pooler_output.flatten().tolist())
    return {
        "forms": [as_scores(classify(form)) for form in forms],
        "batches": [list(map(as_scores, classify([clip, long_clip, clip], batch_size=size))) for size in (1, 2)],
        "top_k": [len(classify(clip, top_k=count)) for count in (1, 2, 99, None)],
        "saved_again": [
            as_scores(pipeline(TASK, model=f"{folder}.{how}", trust_remote_code=True)(clip))
            for how in ("auto", "again")
        ],
        "missing": missing,
        "embeddings": embeddings,
    }


def evaluator_accuracy(folder, clips):
    class Accuracy(evaluate.Metric):
        def _info(self):
            features = Dataset.from_dict({"predictions": [0], "references": [0]}).features
            return evaluate.MetricInfo(description="", citation="", features=features)

        def _compute(self, predictions, references):
            return {"accuracy": float(np.mean(np.equal(predictions, references)))}

    classify = pipeline(TASK, model=folder, trust_remote_code=True)
    numbers, files = classify.model.config.label2id, sorted(Path(clips).rglob("*.wav"))
    data = Dataset.from_dict({"file": list(map(str, files)), "label": [numbers[file.parent.name] for file in files]})
    evaluator = evaluate.evaluator(TASK)
    evaluator.prepare_pipeline = lambda **_: classify  # As docs/hub.md says.
    return evaluator.compute(classify, data, metric=Accuracy(), label_mapping=numbers)["accuracy"]


def main():
    clip, long_clip, clips, *folders = sys.argv[1:]
    found = {"transformers": transformers.__version__}
    for folder in folders:
        checks = (
            stock_checks(folder, clip)
            if folder.startswith(("ast", "wav2vec2"))
            else remote_checks(folder, clip, long_clip)
        )
        found[folder] = checks | shared_checks(folder, clip)
    print(json.dumps(found | {"evaluator": evaluator_accuracy("resnet.v1", clips)}))


if __name__ == "__main__":
    main()
