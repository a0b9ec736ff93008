"""The parameters of a mixture of logits: their names, units, bounds and penalty."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tripchoice.errors import InputError
from tripchoice.models.linear_design import LinearDesign
from tripchoice.models.logit.likelihood import Bounds, Limits
from tripchoice.models.logit.newton import diagonal_blocks, invert
from tripchoice.models.logit.problem import Problem
from tripchoice.models.logit.shrinkage import evidence_ridge

# Of a class's taste around the common one, as a share of the common one's own variance.
_CLASS_VARIANCE = 0.5
_MEMBERSHIP_RIDGE = {"constant": 0.1, "number": 2.0, "level": 4.0}
_FIRST_GUESS_COUNTS_AS = 4  # parameters, when the evidence revises the penalty
_MAX_STEP = 2.0  # standard units


def class_bounds(names: list[str], limits: Limits, classes: int) -> Bounds:
    """With a row for each class. A limit on `class2:price` comes before one on `price`, which is on every class's."""
    pairs = [
        [limits.get(f"class{q + 1}:{name}", limits.get(name, Bounds())) for name in names]
        for q in range(classes)
    ]
    return Bounds(*np.moveaxis(np.array(pairs, dtype=np.float64), -1, 0))


def to_own_units(context: LinearDesign) -> np.ndarray:
    """Turns one class's membership coefficients into those on the context as the user gave it."""
    matrix = np.eye(1 + len(context.parameters))
    column = 1
    for part in context.parts:
        if part.levels is None:
            matrix[[0, column], column] = -part.fill / part.scale, 1 / part.scale
        column += len(part.parameters)
    return matrix


@dataclass
class ClassParameters:
    """Every class's tastes, then for every class but the first its membership coefficients on standardised context."""

    problem: Problem
    context: LinearDesign
    idle: list[int]
    """The columns of membership whose coefficients are held at 0."""

    def names(self, classes: int) -> list[str]:
        """Of the estimates, which include the tastes that the problem has left out."""
        tastes = [
            f"class{q + 1}:{name}" for q in range(classes) for name in self.problem.design.names
        ]
        columns = ["constant", *self.context.names]
        return tastes + [
            f"class{q + 1}:membership:{name}" for q in range(1, classes) for name in columns
        ]

    @cached_property
    def _to_own_units(self) -> np.ndarray:
        return to_own_units(self.context)

    def jacobian(self, classes: int) -> np.ndarray:
        """Turns the parameters into the estimates."""
        return diagonal_blocks(
            *[self.problem.jacobian] * classes, *[self._to_own_units] * (classes - 1)
        )

    def bounds(self, classes: int) -> Bounds:
        """From the problem's limits, which name estimates."""
        names = self.names(classes)[classes * len(self.problem.design.names) :]
        width = len(self._to_own_units)
        of_membership = np.reshape(
            Bounds.named(names, self.problem.limits), (2, classes - 1, width)
        )
        if np.isfinite(of_membership[..., 0]).any() and self._to_own_units[0, 1:].any():
            raise InputError(
                "The constant of class membership can be fixed or bounded only without numeric context."
            )
        of_membership /= self._to_own_units.diagonal()
        of_membership[..., self.idle] = 0
        of_tastes = class_bounds(self.problem.names, self.problem.limits, classes)
        return Bounds(*map(np.append, of_tastes, of_membership))

    def max_step(self, classes: int) -> np.ndarray:
        """The furthest that each parameter may move in one step."""
        units = np.append(
            np.tile(self.problem.units, classes), np.ones((classes - 1) * len(self._to_own_units))
        )
        return _MAX_STEP / units

    def first_penalty(self, classes: int) -> np.ndarray:
        """Under a ridge, each class's tastes are pulled toward common ones, and those toward 0."""
        on_tastes = np.kron(invert(1 + _CLASS_VARIANCE * np.eye(classes)), self.problem.penalty)
        kinds = [
            "constant",
            *("level" if column.is_indicator else "number" for column in self.context.parameters),
        ]
        on_columns = np.diag(
            [_MEMBERSHIP_RIDGE[kind] if self.problem.ridge else 0.0 for kind in kinds]
        )
        # The contrasts with the first class, as if every class had coefficients of its own: no class is special.
        on_contrasts = 2 * (np.eye(classes - 1) - 1 / classes)
        return diagonal_blocks(on_tastes, np.kron(on_contrasts, on_columns))

    def revised_penalty(
        self, classes: int, parameters: np.ndarray, penalty: np.ndarray, information: np.ndarray
    ) -> np.ndarray:
        """The evidence sets, for each group of features, how far common tastes, classes and membership may stray."""
        tastes = [parameter.group for parameter in self.problem.parameters]
        columns = ["constant", *(parameter.group for parameter in self.context.parameters)]
        differences = [f"difference in {group}" for group in tastes] * (classes - 1)
        membership = [f"membership by {group}" for group in columns] * (classes - 1)
        # In this basis the penalty is diagonal: the differences between classes, their mean, and membership.
        _, rotation = np.linalg.eigh(np.ones((classes, classes)))
        contrasts = np.linalg.cholesky(np.eye(classes - 1) + 1)
        basis = diagonal_blocks(
            np.kron(rotation, np.eye(len(tastes))), np.kron(contrasts, np.eye(len(columns)))
        )
        precision = evidence_ridge(
            information=basis.T @ information @ basis,
            pull=basis.T @ (information + penalty) @ parameters,
            units=np.sqrt((basis.T @ penalty @ basis).diagonal()),
            groups=differences + tastes + membership,
            typical=1,
            made_up=_FIRST_GUESS_COUNTS_AS,
        )
        to_basis = np.linalg.inv(basis)
        return to_basis.T * precision @ to_basis
