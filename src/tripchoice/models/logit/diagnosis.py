"""Says which features keep a logit from being estimated."""

import warnings
from collections.abc import Sequence

import numpy as np

from tripchoice.errors import FitWarning, examples
from tripchoice.models.logit.newton import Optimum, invert

_COLLINEAR = 1e-10  # the share of a column's variance that earlier columns leave unexplained
_VANISHED = 1e-4  # the share of its information that a direction keeps at the optimum


def warn(message: str) -> None:
    warnings.warn(message, FitWarning, stacklevel=4)


def quoted(names: Sequence[str], which: np.ndarray | list[int] | slice) -> str:
    return examples((f"'{name}'" for name in np.array(names)[which]), limit=6)


def dependencies(moments: np.ndarray) -> dict[int, list[int]]:
    """Each column that earlier ones determine, with those columns. A constant column has none."""
    scale = np.sqrt(moments.diagonal().clip(0))
    correlation = moments / np.outer(*[np.where(scale > 0, scale, 1)] * 2)
    residual = correlation.copy()
    found: dict[int, list[int]] = {}
    kept: list[int] = []
    for column in range(len(moments)):
        if residual[column, column] > _COLLINEAR:
            kept.append(column)
            rest = residual[column, column:]
            residual[column:, column:] -= np.outer(rest, rest / rest[0])
        else:
            loadings = invert(correlation[np.ix_(kept, kept)]) @ correlation[kept, column]
            found[column] = [other for other, loading in zip(kept, loadings, strict=True) if abs(loading) > 1e-4]
    return found


def warn_of_dependencies(found: dict[int, list[int]], names: Sequence[str], outcome: str) -> None:
    if constant := [column for column, others in found.items() if not others]:
        warn(
            f"{quoted(names, constant)}: constant within every session, so it cannot explain a choice and its "
            "coefficient is held at 0. List it as context, or multiply it by a feature that varies."
        )
    for column, others in found.items():
        if others:
            warn(f"'{names[column]}' is collinear with {quoted(names, others)}, so {outcome}. Remove one of them.")


def warn_of_separation(optimum: Optimum, baseline: np.ndarray, names: Sequence[str]) -> bool:
    """Where features separate the chosen offers, the information along them vanishes while the steps stay long."""
    if optimum.converged and optimum.last_step @ baseline @ optimum.last_step < 1e-3:
        return False
    scale = np.sqrt(baseline.diagonal())
    root = np.linalg.cholesky(baseline / np.outer(scale, scale))
    whiten = np.linalg.inv(root)
    kept, directions = np.linalg.eigh(whiten @ (optimum.point.information / np.outer(scale, scale)) @ whiten.T)
    flat = directions[:, kept < _VANISHED]
    if not flat.size:
        return False
    size = np.abs(whiten.T @ flat @ flat.T @ root.T @ (optimum.parameters * scale))
    warn(separation_message(names, size))
    return True


def separation_message(names: Sequence[str], size: np.ndarray) -> str:
    return (
        f"Separation: {quoted(names, size >= size.max() / 5)} predicts some choices perfectly, so its estimate has "
        "no finite optimum and its standard error means nothing. Remove it if it leaks the answer, or set a ridge."
    )


def warn_unless_converged(optimum: Optimum, names: Sequence[str]) -> None:
    if not optimum.converged:
        size = np.abs(optimum.last_step) * np.sqrt(np.abs(optimum.point.information.diagonal()))
        warn(
            f"The fit did not converge: {quoted(names, size >= size.max() / 2)} was still moving. "
            "Raise max_iterations, set a ridge, or simplify the model."
        )
