"""Checks between uncertain numbers, and the probability of each number's values under all of them."""

from digitlens.constraints.checks import Check, CheckDigit, Comparison, Range, Total
from digitlens.constraints.discovery import FoundTotal, find_totals
from digitlens.constraints.inference import Posterior, compute_posteriors
from digitlens.constraints.variables import ColumnPrior, Variable
from digitlens.constraints.verdicts import Verdict, decide_verdicts

__all__ = [
    "Check",
    "CheckDigit",
    "ColumnPrior",
    "Comparison",
    "FoundTotal",
    "Posterior",
    "Range",
    "Total",
    "Variable",
    "Verdict",
    "compute_posteriors",
    "decide_verdicts",
    "find_totals",
]
