"""Which categories get effects, and their values in training, which no session's own choice may move."""

import logging
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from tripchoice.choice.alternatives import naming_column
from tripchoice.choice.columns import Category, as_category
from tripchoice.choice.operations import Trait, derive
from tripchoice.choice.possible import only_offers
from tripchoice.choice.roles import effect_column, role_column
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.splits import fold_numbers, thin
from tripchoice.choice.terms import Term
from tripchoice.models.ids.effects import IdEffect, levels_of, with_column
from tripchoice.models.ids.estimation import FOLDS, EffectsLogit, Levels, Slopes
from tripchoice.models.linear_design import (
    MOST_DUMMIES,
    MOST_SHRUNK_LEVELS,
    LinearDesign,
    levels_within_budget,
)
from tripchoice.models.logit.shrinkage import unit_sizes
from tripchoice.models.parallel import single_threaded_blas
from tripchoice.models.sampling import sample_rivals

log = logging.getLogger(__name__)

_THIN_TAIL = 0.05  # of the offers
_CELLS_FOR_COEFFICIENTS = 15_000_000
_MOST_OFFERS = 4_000_000


def may_have_ids(sets: ChoiceSets) -> bool:
    """A quick test, which spares other tables the planning of terms."""
    columns = [*sets.features.values(), *sets.context.values()]
    counts = [len(column.levels) for column in columns if isinstance(column, Category)]
    return max(counts, default=0) > MOST_SHRUNK_LEVELS or sum(counts) > MOST_DUMMIES


class Learnt(NamedTuple):
    effects: list[IdEffect]
    sets: ChoiceSets
    """With a column for each effect, in which a session's values come from other people's choices alone.

    A feature whose levels differ by no more than chance has a column of zeros, and no effect to keep.
    """


def learn_id_effects(sets: ChoiceSets, terms: list[Term]) -> Learnt:
    """Effects for those of the terms that have too many levels for a coefficient each.

    Args:
        sets: the training sessions.
        terms: what the model would use.
    """
    of_offers, of_context = _id_terms(sets, terms)
    if not of_offers and not of_context:
        return Learnt([], sets)
    sources = {effect_column(term.name): [term] for term in of_offers}
    label = sets.layout.carrier or naming_column(sets)
    for brand in (term for term in terms if term.call == ("category", label)):
        sources |= {effect_column(brand.name, who.name): [brand, who] for who in of_context}
    ids = {name: levels_of(pair, sets) for name, pair in sources.items()}
    with single_threaded_blas():
        others = [term for term in terms if term not in of_offers]
        kept = sample_rivals(sets, _MOST_OFFERS)
        logit, strengths = _adjusted_logit(sets, ids, others, kept)
        choosers = {effect_column(who.name): [who] for who in of_context}
        sources |= choosers
        ids |= {name: levels_of(who, sets) for name, who in choosers.items()}
        slopes = _price_slopes(logit, {name: _only(ids[name], kept) for name in choosers})

        def learnt_from(counted: np.ndarray | bool) -> dict[str, IdEffect]:
            effects = logit.fit(strengths, None, counted).effects
            effects |= {name: fit(counted) for name, fit in slopes.items()}
            return {
                name: IdEffect.of(name, sources[name], ids[name].keys, values)
                for name, values in effects.items()
                if values.any()
            }

        whole = learnt_from(True)
        folds = fold_numbers(sets, FOLDS)
        without_fold = [learnt_from(folds != fold) for fold in range(FOLDS) if whole]
    if not whole and not any(term.linear for term in others):
        return Learnt([], sets)  # the ids are all that the model has
    for name, levels in ids.items():
        outcome = "have effects" if name in whole else "differ by no more than chance"
        log.info("%s: %s levels %s", name, f"{len(levels.keys):,}", outcome)
    columns = {name: sources[name] for name in whole}
    columns |= {effect_column(term.name): [term] for term in of_offers}
    fold_of_offer = sets.groups.spread(folds.astype(np.int8))
    for name, pair in columns.items():
        values = np.zeros(sets.n_offers, dtype=np.float32)
        codes, keys = ids[name]
        for fold, effects in enumerate(without_fold):
            if name in effects:
                rows = fold_of_offer == fold
                values[rows] = effects[name].of_keys(keys)[codes[rows]]
        sets = with_column(sets, name, pair, values)
    return Learnt([*whole.values()], sets)


def _id_terms(sets: ChoiceSets, terms: list[Term]) -> tuple[list[Term], list[Term]]:
    """The ids of offers and those of the context, by name. In a wide table, the largest categories count too."""
    categories = sorted(
        (term for term in terms if term.has(Trait.CATEGORICAL)), key=lambda term: term.name
    )
    sizes = {term.name: _levels_that_matter(sets, term) for term in categories}
    of_offers = [term for term in categories if not term.context]
    counts = [sizes[term.name] for term in of_offers]
    most = levels_within_budget([count for count in counts if count <= MOST_SHRUNK_LEVELS])
    # Conversion needs the context's own levels.
    of_context = [
        term
        for term in categories
        if term.call[0] == "context_category" and not sets.layout.no_purchase
    ]
    return (
        [term for term in of_offers if sizes[term.name] > most],
        [term for term in of_context if sizes[term.name] > MOST_SHRUNK_LEVELS],
    )


def _levels_that_matter(sets: ChoiceSets, term: Term) -> int:
    """Analysts read the carriers' own coefficients, which a thin tail of rare carriers must not take away."""
    counts = np.sort(as_category(term.values(sets)).counts())[::-1]
    is_carrier = term.sources == (sets.layout.carrier,)
    if is_carrier and counts[MOST_SHRUNK_LEVELS:].sum() < _THIN_TAIL * sets.n_offers:
        counts = counts[:MOST_SHRUNK_LEVELS]
    return int(np.count_nonzero(counts))


def _only(levels: Levels, kept: np.ndarray | None) -> Levels:
    return levels if kept is None else Levels(levels.codes[kept], levels.keys)


def _adjusted_logit(
    sets: ChoiceSets, ids: Mapping[str, Levels], terms: list[Term], kept: np.ndarray | None
) -> tuple[EffectsLogit, dict[str, float]]:
    """The logit whose offset is the utility of the other terms, and the strengths of its priors.

    Those terms are estimated together with the effects, or else a good hotel's appeal would be credited to its price.
    It has the offers of the mask `kept`, if there is one.
    """
    design = LinearDesign.for_offers(thin(sets, 12_000), terms, shrunk=True)
    step = 1 + sets.n_offers * len(design.parameters) // _CELLS_FOR_COEFFICIENTS
    in_sample = np.flatnonzero(fold_numbers(sets, step) == 0)
    sample, rows = sets.take(in_sample), sets.groups.rows_of(in_sample)[0]
    x = design.matrix(sample)
    x -= sample.groups.spread(sample.groups.mean(x))
    units = unit_sizes(design.parameters, x.std(axis=1))
    x /= units[:, None]
    sampled_ids = {name: Levels(codes[rows], keys) for name, (codes, keys) in ids.items()}
    on_sample = EffectsLogit(sample, sampled_ids, np.zeros(sample.n_offers))
    of_kept = sets if kept is None else only_offers(sets, kept)
    kept_ids = {name: _only(levels, kept) for name, levels in ids.items()}

    def given(strengths: Mapping[str, float]) -> EffectsLogit:
        coefficients = on_sample.fit(strengths, x).coefficients / units
        offset = design.utilities_in_chunks(sets, coefficients)
        return EffectsLogit(of_kept, kept_ids, offset if kept is None else offset[kept])

    logit = given({})
    strengths = logit.strengths({})
    if strengths:
        logit = given(strengths)
        strengths = logit.strengths(logit.fit(strengths).effects)
    return logit, strengths


def _price_slopes(
    logit: EffectsLogit, ids: Mapping[str, Levels]
) -> dict[str, Callable[..., np.ndarray]]:
    """For each column of context whose levels differ in how much they mind the price: `Slopes.fit`, given a mask."""
    price = role_column(logit.sets, "price")
    if price is None or not ids:
        return {}
    slopes = Slopes(logit, logit.shares({}), np.nan_to_num(derive(logit.sets, "log_rank", price)))
    precisions = {name: slopes.precision(levels) for name, levels in ids.items()}
    return {
        name: partial(slopes.fit, ids[name], precision)
        for name, precision in precisions.items()
        if precision is not None
    }
