"""Ridge regression on layer summaries, tuned by leaving out whole sources. Its cost is linear in the rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..models.readout import standardisation
from ..tasks.task import Task

# The layers' weights and the penalty are tuned on so many rows.
TUNING_ROWS, TUNING_STEPS = 1000, 12
# Up to so many rows the fit is exact. More are projected on the span of so many of them (the Nyström method).
EXACT_ROWS, FOLDS = 3000, 5
BLOCK_ROWS = 512
# Log-normal priors keep tuning on few clips near equal weights. These are the logarithms' standard deviations.
ENCODER_SPREAD, LAYER_SPREAD, PENALTY_SPREAD, SLOPE_SPREAD = 1.5, 0.5, 1.0, 1.0
USUAL_PENALTY, USUAL_SLOPE = 0.1, 10.0


@dataclass(frozen=True)
class Examples:
    """A row for each window. `read` gives the summaries of the rows asked for."""

    read: Callable[[np.ndarray], Tensor]
    widths: list[list[int]]  # Of each encoder's layers.
    targets: Tensor  # (rows, classes), 0 or 1.
    weights: Tensor
    sources: np.ndarray
    task: Task

    def blocks(self) -> Iterator[tuple[np.ndarray, Tensor]]:
        for rows in np.array_split(np.arange(len(self.sources)), len(self.sources) // BLOCK_ROWS + 1):
            yield rows, self.read(rows)


@dataclass(frozen=True)
class RidgeHead:
    """The logits are `((summaries - mean) * scale) @ weight.T + bias`."""

    mean: Tensor
    scale: Tensor
    weight: Tensor
    bias: Tensor
    held_out_logits: Tensor  # Each row's, from a fit without its source.
    penalty: float
    encoder_weights: list[float]


def fit_ridge(examples: Examples, seed: int) -> RidgeHead:
    widths, random = [width for each in examples.widths for width in each], np.random.default_rng(seed)
    basis_rows = np.sort(random.permutation(len(examples.sources))[:EXACT_ROWS])
    basis = examples.read(basis_rows)
    mean, scale = standardisation(basis, widths)
    basis.sub_(mean).mul_(scale)

    tuned = np.sort(random.permutation(len(basis))[:TUNING_ROWS])
    kernels = torch.stack([(rows := part[tuned]) @ rows.T for part in basis.split(widths, 1)])
    layer_weights, penalty = _tune(kernels, examples, basis_rows[tuned])
    weighting = layer_weights.sqrt().repeat_interleave(torch.tensor(widths))
    scale = scale * weighting
    basis.mul_(weighting)

    kernel = (basis @ basis.T).double()
    if len(basis) == len(examples.sources):
        duals, bias, held_out = _solve(kernel, examples.targets.double(), penalty / examples.weights, examples.sources)
    else:
        products = torch.cat([block.sub_(mean).mul_(scale) @ basis.T for _, block in examples.blocks()])
        duals, bias, held_out = _solve_projected(products, kernel, examples, penalty)
    slope, offset = _to_logits(held_out.float(), examples)
    by_encoder = layer_weights.split([len(each) for each in examples.widths])
    return RidgeHead(
        mean,
        scale,
        weight=slope * duals.float().T @ basis,
        bias=slope * bias.float() + offset,
        held_out_logits=slope * held_out.float() + offset,
        penalty=penalty,
        encoder_weights=[float(weights.sum()) for weights in by_encoder],
    )


def _solve(kernel: Tensor, targets: Tensor, penalties: Tensor, sources: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
    """The dual coefficients, the bias, and each row's prediction by a fit without its source."""
    inverse = _solve_symmetric(kernel + penalties.diag(), torch.eye(len(kernel), dtype=kernel.dtype))
    # The bias must be free of the penalty. Otherwise centring would let a left-out row's label leak back.
    totals = inverse.sum(0)
    inverse = inverse - totals.outer(totals) / totals.sum()
    duals, held_out = inverse @ targets, targets.clone()
    order, sizes = np.argsort(sources, kind="stable"), np.bincount(sources)
    for size in np.unique(sizes[(sizes > 0) & (sizes < len(sources))]):
        rows = torch.from_numpy(order[sizes[sources[order]] == size].reshape(-1, size))
        held_out[rows] -= _solve_symmetric(inverse[rows[:, :, None], rows[:, None]], duals[rows])
    return duals, totals @ targets / totals.sum(), held_out


def _solve_symmetric(matrices: Tensor, values: Tensor) -> Tensor:
    """By Cholesky: torch's batched LU can hang on a CPU once the thread count has been set."""
    return torch.cholesky_solve(values, torch.linalg.cholesky(matrices))


def _solve_projected(
    products: Tensor, kernel: Tensor, examples: Examples, penalty: float
) -> tuple[Tensor, Tensor, Tensor]:
    """As `_solve`, from each row's `products` with the basis. Sources are left out a fold at a time."""
    identity = torch.eye(len(kernel), dtype=kernel.dtype)
    whitening = torch.linalg.solve_triangular(torch.linalg.cholesky(kernel + 1e-4 * identity), identity, upper=False).T
    folds = np.unique(examples.sources, return_inverse=True)[1] % FOLDS

    def features(rows: np.ndarray) -> Tensor:
        return torch.nn.functional.pad(products[rows] @ whitening.float(), (0, 1), value=1.0).double()

    def moments(rows: np.ndarray) -> Tensor:
        values = features(rows)
        return (values * examples.weights[rows, None]).T @ torch.cat([values, examples.targets[rows]], dim=1)

    def coefficients(sums: Tensor) -> Tensor:
        penalties = torch.tensor([penalty] * len(kernel) + [1e-9]).diag()
        return _solve_symmetric(sums[:, : len(penalties)] + penalties, sums[:, len(penalties) :])

    fold_rows = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
    each = [moments(rows) for rows in fold_rows]
    total, held_out = sum(each[1:], each[0]), examples.targets.double()
    for rows, own in zip(fold_rows, each):
        held_out[rows] = features(rows) @ coefficients(total - own)
    solution = coefficients(total)
    return whitening @ solution[:-1], solution[-1], held_out


def _tune(kernels: Tensor, examples: Examples, rows: np.ndarray) -> tuple[Tensor, float]:
    """The layers' weights and the penalty that give the left-out sources the lowest loss."""
    counts = torch.tensor([len(each) for each in examples.widths])
    spreads = torch.tensor([*[ENCODER_SPREAD] * len(counts), *[LAYER_SPREAD] * len(kernels), PENALTY_SPREAD])

    def settings(deviations: Tensor) -> tuple[Tensor, Tensor]:
        encoders, layers, penalty = (deviations * spreads).clamp(-5, 5).split([len(counts), len(kernels), 1])
        weights = ((encoders - counts.log()).repeat_interleave(counts) + layers).softmax(0)
        return weights, USUAL_PENALTY * penalty.exp()

    def held_out(deviations: Tensor) -> Tensor:
        weights, penalty = settings(deviations)
        kernel, penalties = torch.tensordot(weights, kernels, 1), penalty / examples.weights[rows]
        return _solve(kernel, examples.targets[rows], penalties, examples.sources[rows])[2]

    weights, penalty = settings(_minimise(held_out, len(spreads), examples, rows, TUNING_STEPS)[0])
    return weights, float(penalty)


def _to_logits(scores: Tensor, examples: Examples) -> tuple[Tensor, Tensor]:
    """The slope and offset that make logits of ridge scores (Platt scaling)."""
    return _minimise(lambda _: scores, 0, examples, np.arange(len(scores)), 30)[1:]


def _minimise(
    scores_at: Callable[[Tensor], Tensor], size: int, examples: Examples, rows: np.ndarray, steps: int
) -> tuple[Tensor, Tensor, Tensor]:
    """The most probable settings, slope and offset. The settings are `size` deviations with a standard normal prior."""
    targets, sources = examples.targets[rows], examples.sources[rows]
    # A class that one source has to itself cannot be predicted without it, and so says nothing of the settings.
    is_alone = torch.tensor([len(set(sources[column > 0])) < 2 for column in targets.numpy().T])
    weights = examples.weights[rows] * (targets[:, is_alone].sum(1) == 0)
    values = torch.zeros(size + 2, requires_grad=True)

    def line() -> tuple[Tensor, Tensor]:
        slope = USUAL_SLOPE * (SLOPE_SPREAD * values[-2]).clamp(-3, 3).exp()
        return slope, slope * (values[-1] / 4 - 0.5)

    def objective() -> Tensor:
        optimizer.zero_grad()
        slope, offset = line()
        losses = examples.task.losses(slope * scores_at(values[:size]) + offset, targets)
        loss = (losses @ weights + values.square().sum() / 2) / weights.sum().clamp(min=1)
        loss.backward()
        return loss

    optimizer = torch.optim.LBFGS([values], max_iter=steps, max_eval=steps, line_search_fn="strong_wolfe")
    optimizer.step(objective)
    with torch.no_grad():
        return values[:size].clone(), *line()
