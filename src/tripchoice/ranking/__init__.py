"""Ranking the offers in files of any size: tables of sessions, and search logs."""

from tripchoice.ranking.files import rank_file

__all__ = ["rank_file"]
