"""Telling unknown actions, and choosing what to label.

    python benchmarks/unknown.py refusals KNOWN UNKNOWN      # class folders, and a folder of other videos
    python benchmarks/unknown.py roc weizmann|jhmdb ROOT
    python benchmarks/unknown.py rank weizmann|jhmdb ROOT

`refusals` cross-validates the known videos, and gives the others to the saved model. `roc` trains on two thirds of the
classes, drawn anew for each of three rounds, and tells the rest from them among the test videos. `rank` trains on two
videos a class, adds as many again from the top of `rank` or at random, and scores both. J-HMDB's rounds are its splits,
and Weizmann's each test three people.
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

import actrec
from actrec.datasets.base import Clip
from actrec.datasets.hmdb import JHMDB
from actrec.datasets.weizmann import Weizmann
from actrec.model.answers import Prediction

N_ROUNDS = 3


def _rounds(name: str, root: Path) -> Iterator[tuple[np.random.Generator, Sequence[Clip], Sequence[Clip]]]:
    dataset = (JHMDB if name == "jhmdb" else Weizmann)(root=root, split="all").read()
    for number in range(N_ROUNDS):
        test = [clip for split in dataset.splits[number::N_ROUNDS] for clip in split.test]
        yield np.random.default_rng(number), [clip for clip in dataset.clips if clip not in set(test)], test


def _fit(clips: Sequence[Clip], **settings: Any) -> actrec.Recognizer:
    return actrec.fit([x.path for x in clips], [x.labels for x in clips], groups=[x.group for x in clips], **settings)


def _predictions(model: actrec.Recognizer, places: Any) -> list[Prediction]:
    return [found for _, found in model.predict_all(places) if isinstance(found, Prediction)]


def refusals(known: str, unknown: Path, **settings: Any) -> None:
    result, model = actrec.train(known, **settings)
    found = _predictions(model, unknown)
    print(f"Accuracy {result.score:.1f} %; {100 - result.refused:.1f} % of held-out videos keep their label")
    print(f"{sum(not each.label for each in found)} of {len(found)} unknown videos get none")


def roc(name: str, root: Path, **settings: Any) -> None:
    for rng, train, test in _rounds(name, root):
        classes = sorted({clip.labels for clip in train})
        known = {classes[index] for index in rng.permutation(len(classes))[: round(2 / 3 * len(classes))]}
        found = _predictions(_fit([clip for clip in train if clip.labels in known], **settings), [x.path for x in test])
        truth, kept = np.array([clip.labels in known for clip in test]), np.array([bool(x.label) for x in found])
        ways = [each.similarity or -1 for each in found], [max(each.scores.values(), default=0) for each in found]
        print(
            "similarity {:.3f}, top probability {:.3f}; ".format(*(roc_auc_score(truth, way) for way in ways))
            + f"labels for {100 * kept[truth].mean():.0f} % of known and {100 * kept[~truth].mean():.0f} % of unknown",
            flush=True,
        )


def rank(name: str, root: Path, **settings: Any) -> None:
    for rng, train, test in _rounds(name, root):
        shuffled = [train[index] for index in rng.permutation(len(train))]
        few = [
            x for labels in sorted({x.labels for x in train}) for x in [y for y in shuffled if y.labels == labels][:2]
        ]
        pool = {clip.path: clip for clip in shuffled if clip not in few}
        best = [pool[each.path] for each in _fit(few, **settings).rank(list(pool))]
        for way, order in (("ranked", best), ("random", list(pool.values()))):
            model = _fit([*few, *order[: len(few)]], **settings)
            result = actrec.evaluate(model, [x.path for x in test], [x.labels for x in test])
            print(f"{way} {result.score:.1f} %", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", choices=(works := {each.__name__: each for each in (refusals, roc, rank)}))
    parser.add_argument("data")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cache-dir", default="cache")
    options = parser.parse_args()
    works[options.work](options.data, options.folder, cache_dir=options.cache_dir)


if __name__ == "__main__":
    main()
