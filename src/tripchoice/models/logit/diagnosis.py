"""Says which parameters keep a logit from being estimated."""

import warnings
from collections.abc import Sequence

import numpy as np

from tripchoice.errors import FitWarning, examples
from tripchoice.models.logit.estimator import Optimum
from tripchoice.models.logit.newton import invert

ON_BOUND = "on its bound"
UNIDENTIFIED = "not identified"
_COLLINEAR = 1e-10  # the share of a column's variance that earlier columns leave unexplained
_VANISHED = 1e-4  # the share of its information that a direction keeps at the optimum
_SUSPECT_INFLATION = 100  # of a variance, by the correlation with other parameters


def warn(message: str) -> None:
    """Give a FitWarning."""
    warnings.warn(message, FitWarning, stacklevel=4)


def quoted(names: Sequence[str], which: np.ndarray | list[int] | slice) -> str:
    """Some of the names, for a message."""
    return examples((f"'{name}'" for name in np.array(names)[which]), limit=6)


def dependencies(moments: np.ndarray, ignored: np.ndarray | bool = False) -> dict[int, list[int]]:
    """Each column that earlier ones determine, with those columns. A constant column has none."""
    scale = np.sqrt(np.where(moments.diagonal() > 0, moments.diagonal(), 1))
    correlation = moments / np.outer(scale, scale)
    residual = correlation.copy()
    found: dict[int, list[int]] = {}
    kept: list[int] = []
    for column in np.flatnonzero(~np.broadcast_to(ignored, len(moments))).tolist():
        if residual[column, column] > _COLLINEAR:
            kept.append(column)
            rest = residual[column, column:]
            residual[column:, column:] -= np.outer(rest, rest / rest[0])
        else:
            loadings = invert(correlation[np.ix_(kept, kept)]) @ correlation[kept, column]
            found[column] = [
                other for other, loading in zip(kept, loadings, strict=True) if abs(loading) > 1e-4
            ]
    return found


def warn_of_dependencies(found: dict[int, list[int]], names: Sequence[str], outcome: str) -> None:
    """Name what `dependencies` found. `outcome` says what becomes of a collinear column."""
    constant = [column for column, others in found.items() if not others]
    if constant:
        warn(
            f"{quoted(names, constant)}: constant within every session, so it cannot explain a choice and its "
            "coefficient is held at 0. List it as context, or multiply it by a feature that varies."
        )
    for column, others in found.items():
        if others:
            warn(
                f"'{names[column]}' is collinear with {quoted(names, others)}, so {outcome}. Remove one of them."
            )


def check_separation(optimum: Optimum, baseline: np.ndarray, names: list[str]) -> bool:
    """Warn if features separate the choices: the information along them has vanished, yet the steps stay long."""
    if optimum.converged and optimum.last_step @ baseline @ optimum.last_step < 1e-3:
        return False
    free = np.flatnonzero(~optimum.held)
    root = np.linalg.cholesky(baseline[np.ix_(free, free)])
    whiten = np.linalg.inv(root)
    kept, directions = np.linalg.eigh(
        whiten @ optimum.point.information[np.ix_(free, free)] @ whiten.T
    )
    flat = directions[:, kept < _VANISHED]
    if flat.size:
        along_flat = whiten.T @ flat @ flat.T @ root.T @ optimum.parameters[free]
        warn_of_separation(
            [names[index] for index in free], np.abs(along_flat) * np.sqrt(baseline[free, free])
        )
    return bool(flat.size)


def warn_of_separation(names: Sequence[str], size: np.ndarray) -> None:
    """Name the features whose standardised `size` is among the largest."""
    warn(
        f"Separation: {quoted(names, size >= size.max() / 5)} predicts some choices perfectly, so its estimate has "
        "no finite optimum and its standard error means nothing. Remove it if it leaks the answer, or set a ridge."
    )


def diagnose(
    optimum: Optimum, covariance: np.ndarray, names: list[str], separated: bool
) -> dict[str, str]:
    """Warn of whatever needs care, and say of each parameter that has no standard error why it has none."""
    fixed = np.equal(*optimum.bounds)
    on_bound = optimum.held & ~fixed
    unidentified = _unidentified(optimum, covariance) & (not separated)
    if on_bound.any():
        places = (
            f"'{names[index]}' is held at {optimum.parameters[index]:g}"
            for index in np.flatnonzero(on_bound)
        )
        warn(
            f"On a bound: {examples(places, limit=6)}. The data would take it further, so it has no standard error."
        )
    if unidentified.any():
        warn(
            f"The data cannot identify {quoted(names, unidentified)}: other values fit just as well. "
            "Hold one of them with the setting `fixed`, or simplify the model."
        )
    if not (optimum.converged or separated):
        size = np.abs(optimum.last_step) * np.sqrt(np.abs(optimum.point.information.diagonal()))
        warn(
            f"The fit did not converge: {quoted(names, size >= size.max() / 2)} was still moving. "
            "Raise max_iterations, set a ridge, or simplify the model."
        )
    notes = np.select([on_bound, optimum.held, unidentified], [ON_BOUND, "fixed", UNIDENTIFIED], "")
    return {name: note for name, note in zip(names, notes.tolist(), strict=True) if note}


def _unidentified(optimum: Optimum, covariance: np.ndarray) -> np.ndarray:
    """The parameters that take part in a direction along which the objective is flat.

    Along a curved ridge the information vanishes only at the very top, but the scores vanish everywhere.
    """
    information = np.abs((optimum.point.information + optimum.penalty).diagonal())
    scale = np.sqrt(np.where(information > 0, information, 1))
    inflation = covariance * np.outer(scale, scale)
    if inflation.diagonal().max() < _SUSPECT_INFLATION:
        return np.zeros(len(scale), dtype=bool)
    variances, directions = np.linalg.eigh(inflation)
    is_suspect = variances > _SUSPECT_INFLATION
    variances, directions = variances[is_suspect], directions[:, is_suspect]
    scores = optimum.point.scores
    squares = scores @ scores.T / np.outer(scale, scale)
    is_penalised = (optimum.penalty.diagonal() > 1e-6 * information).any()
    scores_can_tell = scores.shape[1] > 2 * len(scale) and not is_penalised
    along = (directions * (squares @ directions)).sum(axis=0)
    has_no_scores = along * variances < 0.01 * squares.diagonal().mean()
    is_flat = (variances > 1 / _COLLINEAR) | (scores_can_tell & has_no_scores)
    return (directions[:, is_flat] ** 2).sum(axis=1) > 1e-3
