import numpy as np
import pytest
from scipy.special import expit, logit, softmax
from scipy.stats import binomtest
from sklearn import metrics

from spectro_hf.evaluation.metrics import accuracy_interval, compute_metrics
from spectro_hf.tasks.calibration import fit_temperature, fit_thresholds
from spectro_hf.tasks.task import MULTI_LABEL


@pytest.mark.parametrize("classes", [2, 5])
def test_single_label_metrics_match_scikit_learn(classes):
    random = np.random.default_rng(classes)
    scores, targets = random.dirichlet(np.ones(classes), 200), random.integers(classes, size=200)
    assert compute_metrics(scores, targets) == pytest.approx(
        {
            "accuracy": (scores.argmax(1) == targets).mean(),
            "balanced_accuracy": metrics.balanced_accuracy_score(targets, scores.argmax(1)),
            "macro_f1": metrics.f1_score(targets, scores.argmax(1), average="macro"),
            "map": metrics.average_precision_score(np.eye(classes)[targets], scores),
        }
        | ({"auc": metrics.roc_auc_score(targets, scores[:, 1])} if classes == 2 else {})
    )


def test_multi_label_metrics_skip_classes_without_positives():
    random = np.random.default_rng(0)
    scores, truth = random.random((100, 4)), random.random((100, 4)) < [0.3, 0.2, 0.5, 0]
    found, decided = compute_metrics(scores, truth), scores >= 0.5
    assert found["map"] == pytest.approx(metrics.average_precision_score(truth[:, :3], scores[:, :3]))
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(truth[:, :3], scores[:, :3]))
    assert found["macro_f1"] == pytest.approx(metrics.f1_score(truth[:, :3], decided[:, :3], average="macro"))
    assert found["micro_f1"] == pytest.approx(metrics.f1_score(truth, decided, average="micro"))
    assert found["hamming_loss"] == pytest.approx(metrics.hamming_loss(truth, decided))


@pytest.mark.parametrize("right", [0, 72, 80])
def test_the_interval_is_binomial_and_no_narrower_for_slices_of_the_same_sources(right):
    correct = np.arange(80) < right
    exact = list(binomtest(right, 80).proportion_ci())
    assert accuracy_interval(correct, np.arange(80)) == pytest.approx(exact, abs=0.003)
    assert accuracy_interval(correct.repeat(10), np.arange(80).repeat(10)) == pytest.approx(exact, abs=0.003)


def test_calibration_recovers_a_known_temperature_and_known_thresholds():
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, (4000, 5))
    targets = (softmax(logits, 1).cumsum(1) < random.random((4000, 1))).sum(1)
    assert fit_temperature(logits * 3, targets[:, None] == np.arange(5)) == pytest.approx(3, rel=0.07)
    scores = random.random((20_000, 2))
    assert fit_thresholds(scores, scores > [0.2, 0.8]) == pytest.approx([0.2, 0.8], abs=0.01)


@pytest.mark.parametrize("frequency", [0.02, 0.1, 0.4])
def test_the_expected_threshold_is_near_the_best_for_calibrated_scores(frequency):
    random = np.random.default_rng(0)
    truth = random.random(50_000) < frequency
    evidence = random.normal(2 * truth, 1)
    scores = expit(2 * (evidence - 1) + logit(frequency))  # The true chance, given the evidence.
    best = max(metrics.f1_score(truth, scores >= threshold) for threshold in np.arange(0.05, 0.7, 0.05))
    assert metrics.f1_score(truth, scores >= MULTI_LABEL.expected_thresholds(np.array([frequency]))) > best - 0.02


def test_a_rare_class_with_lucky_low_scores_stays_near_the_shared_threshold():
    common = np.linspace(0, 1, 400)
    rare = np.where(np.arange(400) < 5, 0.03, 0.01)
    thresholds = fit_thresholds(np.c_[common, rare], np.c_[common > 0.5, rare > 0.02])
    assert thresholds[0] == pytest.approx(0.5, abs=0.01) and 0.25 < thresholds[1] < 0.5
