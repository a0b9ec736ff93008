"""The strength of a ridge, chosen by the evidence (MacKay, 1992) and so with no held-out data."""

import numpy as np

from tripchoice.choice.operations import Trait
from tripchoice.models.linear_design import Parameter

_FLAT = 1e-9  # of the largest curvature
_WEAKEST = 1e-6  # of the typical precision


def unit_sizes(parameters: list[Parameter], spread: np.ndarray) -> np.ndarray:
    """What one standard unit of each feature is.

    An indicator keeps 1, so that rare levels shrink most. Likewise a column that is mostly blank is measured where it
    has values: its small spread over all offers would let it escape the penalty.
    """
    has_unit = np.array([column.is_indicator or column.has_unit for column in parameters], bool)
    known = np.array([column.known for column in parameters])
    return np.where(has_unit | (spread == 0), 1.0, spread / np.sqrt((2 * known).clip(max=1)))


def penalty_groups(parameters: list[Parameter]) -> list[str]:
    """Shrunk with the terms derived from them, the user's own numbers would lose part of their effect to those."""
    as_given = Trait.VERBATIM | Trait.SHIFTED
    return [
        f"{group} as given" if name == term.name and term.has(as_given) else group
        for name, term, group, *_ in parameters
    ]


def evidence_ridge(
    information: np.ndarray,
    pull: np.ndarray,
    units: np.ndarray,
    groups: list[str],
    typical: float,
    made_up: float = 1,
) -> np.ndarray:
    """A penalty for each parameter, from one or several quadratic log-likelihoods pull'b - b' information b / 2.

    Each group of parameters has a normal prior with its own variance, which settles at the group's summed squares
    over its number of well-determined parameters. Some made-up parameters of size `typical` steady small groups.
    """
    size, group = len(groups), np.unique(groups, return_inverse=True)[1]
    information = information.reshape(-1, size, size) / np.outer(units, units)
    pull = pull.reshape(-1, size, 1) / units[:, None]
    # Where a bound holds one of two collinear terms, their difference looks like evidence. The data has none on it.
    curvatures, directions = np.linalg.eigh(information)
    informed = curvatures > _FLAT * curvatures.max(axis=1, keepdims=True)
    pull = directions @ (informed[..., None] * (directions.swapaxes(1, 2) @ pull))
    precision = np.full(size, 1 / typical**2)
    for _ in range(6):
        covariance = np.linalg.inv(information + np.diag(precision))
        squares = np.bincount(group, ((covariance @ pull) ** 2).sum(axis=(0, 2)))
        determined = np.bincount(
            group, (1 - precision * covariance.diagonal(axis1=1, axis2=2)).sum(axis=0)
        )
        precision = ((determined + made_up) / (squares + made_up * typical**2))[group]
        precision = precision.clip(_WEAKEST / typical**2)
    return precision * units**2
