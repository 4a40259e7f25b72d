"""Fits the weights of the main content's signals to the `dev` pages of WCXB.

    python -m benchmarks.main_text_weights WCXB > weights.py

Then move the file to `crawlkit/parsing/main_content/`.

A signal has one weight for all pages, and a correction for each type of page that costs more to
use. Gradient ascent maximises the mean F1, in which a block counts as kept by its probability.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from turbohtml import Node, Text

from benchmarks.main_text import Sample, visible_body, wcxb, words
from crawlkit.parsing.main_content.controls import remove_controls
from crawlkit.parsing.main_content.headline import Headline
from crawlkit.parsing.main_content.kinds import KINDS, NO_KINDS
from crawlkit.parsing.main_content.manuals import is_manual
from crawlkit.parsing.main_content.page import PageLayout
from crawlkit.parsing.main_content.signals import child_signals, own_signals

Floats = NDArray[np.float64]

PAGE_TYPES = "article", "thread", "listing", "other"
STEPS = 300
SHINGLE = 4
PENALTY = 3e-5
CORRECTION_COST = 3
FOLDS = 3
# What users are promised holds even where WCXB has too few cases to teach it. A weight is at
# least as far from zero as its bound, by type of page.
BOUNDS = {
    "accordion": (0.5, None, 0.5, 0.5),
    "admonition": (2, 2, 2, 2),
    "advert": (-4, -2, -2, -2),
    "beside main": (-4, -4, -5, -4),
    "comments": (-7, 0, -5, -5),
    "consent": (-6, -6, -6, -6),
    "contact": (None, None, 2.5, 2.5),
    "footer": (-4, -4, -4, -4),
    "navigation": (-4, -4, -4, -4),
    "only links": (-2.5, -2, None, -1),
    "own code": (2, 2, 2, 2),
    "own table": (2, None, 2, 2),
    "price": (2, None, 2, 2),
    "related": (-5, -3, None, -3),
    "sharing": (-4, -3, -3, -3),
    "signup": (-4, None, None, None),
    "tabs": (0.5, None, 0.5, 0.5),
}


@dataclass
class Row:
    """The own text of one block."""

    page: int
    page_type: str
    signals: list[str]
    words: int = 0
    wanted: float = 0


def wanted_shares(page: list[str], reference: list[str]) -> list[float]:
    """For each word of a page, how likely it is that the reference took it from there."""

    def shingles(text: list[str]) -> list[tuple[str, ...]]:
        return list(zip(*(text[start:] for start in range(SHINGLE)), strict=False))

    wanted, present = Counter(shingles(reference)), Counter(shingles(page))
    shares = [0.0] * len(page)
    for start, shingle in enumerate(shingles(page)):
        if share := min(1, wanted[shingle] / present[shingle]):
            for at in range(start, start + SHINGLE):
                shares[at] = max(shares[at], share)
    # Words of the reference that no shingle explains are spread over their other occurrences.
    missing = {word: float(reference_count) for word, reference_count in Counter(reference).items()}
    spare = dict.fromkeys(page, 1e-9)
    for word, share in zip(page, shares, strict=True):
        missing[word] = missing.get(word, 0) - share
        spare[word] += 1 - share
    return [
        share + (1 - share) * min(1, max(0, missing[word]) / spare[word])
        for word, share in zip(page, shares, strict=True)
    ]


def rows_of(number: int, sample: Sample) -> Iterator[Row]:
    body, title = visible_body(sample.html)
    remove_controls(body)
    if is_manual(body):
        return
    page = PageLayout(body, title, Headline(body, title))
    rows: dict[Node, Row | None] = dict.fromkeys(page.boilerplate)
    blocks = [(page.top, list[str](), NO_KINDS)]
    for block, inherited, known in blocks:
        rows[block.outer] = Row(number, page.type, inherited + own_signals(page, block))
        for child, signals, kinds in child_signals(page, block, known):
            blocks.append((child, inherited + signals, kinds))
    texts = [(node, words(node.data)) for node in body.descendants if isinstance(node, Text)]
    all_words = [word for _, text in texts for word in text]
    shares = iter(wanted_shares(all_words, words(sample.reference)))
    for node, text in texts:
        wanted = sum(next(shares) for _ in text)
        if text and (row := next((rows[up] for up in node.ancestors if up in rows), None)):
            row.words += len(text)
            row.wanted += wanted
    yield from (row for row in rows.values() if row and row.words)


class Problem:
    """The rows as arrays. Weights have a row for each signal: the shared one, then corrections."""

    def __init__(self, rows: list[Row], lengths: list[int], signals: list[str]) -> None:
        numbers = {signal: number for number, signal in enumerate(signals)}
        self.shape = len(signals), len(PAGE_TYPES)
        self.lowest, self.highest = np.full(self.shape, -9.0), np.full(self.shape, 9.0)
        for signal, bounds in BOUNDS.items():
            for column, bound in enumerate(bounds):
                if bound is not None:
                    (self.highest if bound < 0 else self.lowest)[numbers[signal], column] = bound
        self.lengths = np.array(lengths)
        self.page = np.array([row.page for row in rows])
        self.words = np.array([row.words for row in rows])
        self.wanted = np.array([row.wanted for row in rows])
        self.row = np.repeat(np.arange(len(rows)), [len(row.signals) for row in rows])
        self.cell = np.array(
            [
                numbers[signal] * len(PAGE_TYPES) + PAGE_TYPES.index(row.page_type)
                for row in rows
                for signal in row.signals
            ]
        )

    def weights(self, parts: Floats) -> Floats:
        return (parts[:, :1] + parts[:, 1:]).clip(self.lowest, self.highest)

    def scores(self, weights: Floats) -> Floats:
        return np.bincount(self.row, weights.ravel()[self.cell])

    def f1(self, kept: Floats) -> tuple[Floats, Floats]:
        """Each page's F1, and its denominator."""
        pages = len(self.lengths)
        total = np.bincount(self.page, kept * self.words, pages) + self.lengths + 1
        return 2 * np.bincount(self.page, kept * self.wanted, pages) / total, total

    def fit(self, chosen: NDArray[np.bool_]) -> Floats:
        """The weights for each signal and type of page, from the chosen pages, by Adam."""
        parts = np.zeros((self.shape[0], 1 + self.shape[1]))
        mean, variance = parts.copy(), parts.copy()
        cost = PENALTY * np.array([1] + [CORRECTION_COST] * self.shape[1])
        for step in range(STEPS):
            weights = self.weights(parts)
            kept = 1 / (1 + np.exp(-self.scores(weights).clip(-30, 30)))
            f1, total = (by_page[self.page] for by_page in self.f1(kept))
            slope = (2 * self.wanted - f1 * self.words) / total * kept * (1 - kept)
            # Some logistic loss gives a start, and keeps a pull on the blocks that are far off.
            error = (self.wanted - kept * self.words) / (self.lengths[self.page] + self.words + 200)
            slope += error * (1 if step < 40 else 0.04)
            slope *= chosen[self.page] / chosen.sum()
            by_type = np.bincount(self.cell, slope[self.row], weights.size).reshape(self.shape)
            by_type *= (self.lowest < weights) & (weights < self.highest)
            gradient = np.column_stack([by_type.sum(1), by_type]) - cost * (np.sign(parts) + parts)
            mean += 0.1 * (gradient - mean)
            variance += 0.01 * (gradient**2 - variance)
            rate = 0.1 * min(1, 2 * (1 - step / STEPS))
            parts += rate * mean / (np.sqrt(variance / (1 - 0.99 ** (step + 1))) + 1e-7)
        return self.weights(parts).round(1) + 0.0

    def cross_validated(self) -> Floats:
        """Each page's F1 by weights that were fitted without it."""
        folds = np.arange(len(self.lengths)) % FOLDS
        by_fold = [
            self.f1(1.0 * (self.scores(self.fit(folds != fold)) > 0))[0] for fold in range(FOLDS)
        ]
        return np.choose(folds, by_fold)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("wcxb", type=Path, help="a clone of the WCXB repository")
    samples = list(wcxb(parser.parse_args().wcxb, "dev"))
    rows = [row for number, sample in enumerate(samples) for row in rows_of(number, sample)]
    signals = sorted(KINDS.union(*(row.signals for row in rows)))
    problem = Problem(rows, [len(words(sample.reference)) for sample in samples], signals)
    weights = problem.fit(np.ones(len(samples), bool))
    scored = np.unique(problem.page)
    fitted = problem.f1(1.0 * (problem.scores(weights) > 0))[0][scored].mean()
    unseen = problem.cross_validated()[scored].mean()
    print(f"Estimated F1: {fitted:.4f} as fitted, {unseen:.4f} cross-validated", file=sys.stderr)
    print('"""What each signal adds to a score. `benchmarks/main_text_weights.py` writes this."""')
    print(f"\nPAGE_TYPES = {PAGE_TYPES}\nWEIGHTS = {{".replace("'", '"'))
    for signal, row in zip(signals, weights.tolist(), strict=True):
        print(f'    "{signal}": {tuple(row)},')
    print("}")


if __name__ == "__main__":
    main()
