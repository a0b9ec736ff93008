"""A mixed logit's estimates as people read them: standard deviations and correlations in place of a factor."""

from dataclasses import dataclass

import numpy as np

from tripchoice.models.linear_design import LinearDesign
from tripchoice.models.logit.newton import with_eigenvalues
from tripchoice.models.mixed.tastes import Tastes

_LEAST_EIGENVALUE = 1e-12


@dataclass
class Estimates:
    """Converts between the parameters of `tastes` and the rows of `summary()`, which are as many."""

    tastes: Tastes
    design: LinearDesign
    context: LinearDesign

    def names(self) -> list[str]:
        """Of the estimates."""
        columns = self.design.names
        random = [columns[taste.column] for taste in self.tastes.random]
        spreads = [
            f"sd({random[row]})" if row == column else f"corr({random[column]}, {random[row]})"
            for row, column in zip(*self.tastes.spreads, strict=True)
        ]
        shifts = [
            f"shift({random[k]}, {self.context.names[column]})"
            for k, column in zip(*self.tastes.shifts, strict=True)
        ]
        return [*columns, *spreads, *shifts]

    def scales(self) -> np.ndarray:
        """Each parameter over its estimate, the spreads aside: shifts are fitted on standardised context."""
        of_context = [
            1.0 if parameter.is_indicator else part.scale
            for part in self.context.parts
            for parameter in part.parameters
        ]
        of_shifts = np.array(of_context)[self.tastes.shifts[1]]
        return np.append(np.ones(self.tastes.of_shifts.start), of_shifts)

    def from_parameters(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The estimates, and their Jacobian in the parameters."""
        tastes = self.tastes
        estimates, jacobian = parameters / self.scales(), np.diag(1 / self.scales())
        factor = tastes.factor(parameters)
        deviations = np.linalg.norm(factor, axis=1)
        directions = factor / deviations[:, None]
        correlations = directions @ directions.T
        rows, columns = tastes.spreads
        is_deviation = rows == columns
        estimates[tastes.of_spreads] = np.where(
            is_deviation, deviations[rows], correlations[rows, columns]
        )
        of_spreads = jacobian[tastes.of_spreads, tastes.of_spreads]
        for spread, (k, j) in enumerate(zip(rows, columns, strict=True)):
            turn = directions[:, j] - correlations[k] * directions[k, j]
            partner = np.where(rows == k, columns, rows)
            slopes = np.where(is_deviation, directions[k, j], turn[partner] / deviations[k])
            of_spreads[:, spread] = slopes * ((rows == k) | (columns == k))
        return estimates, jacobian

    def to_parameters(self, estimates: np.ndarray) -> np.ndarray:
        """The inverse. Correlations that no distribution has are moved to the nearest that one has."""
        tastes = self.tastes
        size = len(tastes.random)
        rows, columns = tastes.spreads
        spreads = estimates[tastes.of_spreads]
        correlations = np.eye(size)
        correlations[rows[size:], columns[size:]] = spreads[size:]
        correlations[columns[size:], rows[size:]] = spreads[size:]
        possible = with_eigenvalues(correlations, lambda values: values.clip(_LEAST_EIGENVALUE))
        factor = spreads[:size, None] * np.linalg.cholesky(possible)
        parameters = estimates * self.scales()
        parameters[tastes.of_spreads] = factor[rows, columns]
        return parameters
