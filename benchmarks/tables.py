"""The docs' accuracy tables, printed as Markdown.

    python benchmarks/tables.py DATA [few names ...] [--output DIR] [--set workers=1 cache_dir=DIR]

DATA holds jhmdb, egogestar/gestures and ucf16. Each run stays in the output folder and is not made again, so an
interrupted command resumes. Remove that folder to measure anew.
"""

import argparse
import json
import random
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import numpy as np
from table_runs import Runs, rows_of

import actrec
from actrec.datasets.hmdb import JHMDB

Rows = Iterator[list[str]]

FUSION, BASELINE, SVM = "experiment=fusion", "experiment=idt_baseline", "experiment=fv_svm"
FULL_LAYER = "experiment=hybrid_fv classifier.span=false"
RESNET, XCLIP = (f"features={name} classifier=svm" for name in ("resnet50", "xclip"))
ENCODERS = ("average", "vq", "soft", "vlad", "fisher_plain", "rvlad", "hfv_equal", "hfv")
STUDIES = ("codebook_size", "codebooks", "words_per_class", "neighbors", "beta", "normalization")


def _on_jhmdb(runs: Runs, heading: str, rows: dict[str, str]) -> Rows:
    yield [heading, "Overrides", "J-HMDB"]
    for label, overrides in rows.items():
        yield [label, f"`{overrides}`", runs.spread("jhmdb", overrides)]


def few(runs: Runs) -> Rows:
    """README.md and docs/few_clips.md"""
    yield ["Training clips a class", "1", "2", "4", "All"]
    for name, title in (("jhmdb", "J-HMDB"), ("egogestar", "EgoGestAR")):
        for label, preset in (("default", ""), *((f"`{each}`", each) for each in ("experiment=one_setting", FUSION))):
            scores = [runs.mean(name, f"{preset} train_per_class={k}", 3 if k == 2 else 1) for k in (1, 2, 4)]
            yield [f"{title}, {label}", *scores, runs.mean(name, preset)]


def _with_shuffled_names(runs: Runs) -> Runs:
    """Links to J-HMDB in which every class has another's name."""
    source, data = runs.root("jhmdb").resolve(), runs.output / "shuffled"
    classes = sorted(path.name for path in (source / "ReCompress_Videos").iterdir())
    random.Random(0).shuffle(classes)
    for true, false in zip(classes, classes[1:] + classes[:1], strict=True):
        for form in ("ReCompress_Videos/{}", *(f"splits/{{}}_test_split{number}.txt" for number in (1, 2, 3))):
            (link := data / "jhmdb" / form.format(false)).parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(source / form.format(true))
    return Runs(data, data, runs.shared)


def names(runs: Runs) -> Rows:
    """docs/few_clips.md"""
    yield ["J-HMDB", "With names", "Without"]
    source, folder = JHMDB(root=runs.root("jhmdb"), split="all"), runs.folder("names alone")
    if not (folder / "metrics.json").exists():
        actrec.evaluate(actrec.from_names(source.read().task.classes), source, output_dir=folder)
    yield ["No training clip", f"{json.loads((folder / 'metrics.json').read_bytes())['score']:.1f}", ""]
    two = f"{FUSION} train_per_class=2"
    for label, own in (("2 a class", runs), ("2 a class, with the names shuffled", _with_shuffled_names(runs))):
        yield [label, *(own.mean("jhmdb", each, 3) for each in (two, f"{two} classifier.names=false"))]


def branches(runs: Runs) -> Rows:
    """docs/few_clips.md"""
    alone = "encoder=average classifier=svm_guided"
    rows = {"X-CLIP": f"features=xclip {alone}", "SigLIP 2": f"features=siglip2 {alone}"}
    rows |= {"Trajectories and X-CLIP": f"{FUSION} ~fuse.siglip2", "All three": FUSION}
    return _on_jhmdb(runs, "Branches", rows)


def encoders(runs: Runs) -> Rows:
    """docs/rvlad_paper.md"""
    yield ["`encoder=`", "ResNet-50", "Its cells", "X-CLIP", "Its cells"]
    columns = [f"{backbone}{cells}" for backbone in (RESNET, XCLIP) for cells in ("", " features.cells=true")]
    for name in ENCODERS:
        yield [f"`{name}`", *(runs.mean("jhmdb", f"{column} encoder={name}") for column in columns)]


def collapse(runs: Runs) -> Rows:
    """docs/rvlad_paper.md"""
    vlad, fisher = (f"{RESNET} encoder={name} encoder.exact=true" for name in ("vlad", "fisher_plain"))
    cells = f"{RESNET} features.cells=true"
    rows = {
        "VLAD, 256 words": vlad,
        "16 words": f"{vlad} encoder.n_words=16",
        "1 word": f"{vlad} encoder.n_words=1",
        "Fisher, 256 Gaussians": fisher,
        "1 Gaussian": f"{fisher} encoder.n_components=1",
        "1 spherical Gaussian": f"{fisher} encoder.n_components=1 encoder.spherical=true",
        "VLAD on cells, without intra-normalisation": f"{cells} encoder=vlad encoder.intra=false",
        "The cells' average, rooted": f"{cells} encoder=average encoder.normalization=power_l2",
    }
    return _on_jhmdb(runs, "Encoder", rows)


def studies(runs: Runs) -> Rows:
    """docs/rvlad_paper.md"""
    yield ["`sweep=`", "Values, and their scores"]
    for study in STUDIES:
        rows = rows_of(runs.train("jhmdb", f"{RESNET} encoder=hfv_equal sweep={study}") / "sweep.csv")
        [key] = [key for key in rows[0] if key.startswith(("encoder.", "codebook_"))]
        yield [f"`{study}`", "; ".join(f"{row[key]}: {float(row['test_score']):.1f}" for row in rows)]


def trajectories(runs: Runs) -> Rows:
    """docs/hybrid_paper.md"""
    rows = {
        "iDT": BASELINE,
        "+ SFV + STP": f"{BASELINE} encoder.spatial=true encoder.pyramid=true",
        "+ STA": f"{BASELINE} encoder.sta=true",
        "+ DN": f"{BASELINE} encoder.double_norm=true",
        "+ STA + DN": f"{SVM} features=idt",
        "+ STA + DN + MIFS": f"{SVM} features=idt_mifs",
        "+ STA + DN + DAFS (FV-SVM)": SVM,
        "The same, tuned C": f"{SVM} classifier=svm_tuned",
        "The same, Gaussian kernel": f"{SVM} classifier=svm_gaussian",
    }
    return _on_jhmdb(runs, "Method", rows)


def longer_clips(runs: Runs) -> Rows:
    """docs/hybrid_paper.md"""
    yield ["`features=`", "`ucf16`, 2 a class"]
    for name in ("idt", "idt_mifs", "idt_dafs"):
        yield [f"`{name}`", runs.spread("ucf16", f"{SVM} features={name} train_per_class=2")]


def hybrids(runs: Runs) -> Rows:
    """docs/hybrid_paper.md"""
    rows = {
        "PCA reduction, depth 2, width 4,096": "experiment=hybrid_fv_pca",
        "A bag of 8 of those": "experiment=hybrid_fv_pca classifier.n_models=8",
        "Supervised reduction, depth 2, width 512": "experiment=hybrid_fv",
        "The same in the paper's form": FULL_LAYER,
    }
    return _on_jhmdb(runs, "Model", rows)


def transfer(runs: Runs) -> Rows:
    """docs/hybrid_paper.md"""
    yield ["Transferred", "`transfer.reuse=`", "J-HMDB"]
    for label, preset, reuse in (
        ("The channels' PCAs and GMMs", "experiment=hybrid_fv_pca", "encoder"),
        ("Also the PCA reduction", "experiment=hybrid_fv_pca", "reduction"),
        ("Also the hidden layer", "experiment=hybrid_fv_pca", "hidden"),
        ("The supervised reduction and hidden layer", FULL_LAYER, "hidden"),
    ):
        base = runs.train("ucf16", f"{preset} dataset.split=1", keep_model=True)
        yield [
            label,
            f"`{reuse}`",
            runs.spread("jhmdb", f"{preset} transfer.model={base}/model transfer.reuse={reuse}"),
        ]


def extractors(runs: Runs) -> Rows:
    """docs/benchmarks.md"""
    yield ["Features", "`ucf16`", "J-HMDB", "`egogestar`"]
    for name, n_sets in (("idt_reference", 1), ("idt", 1), ("idt_dafs", 3)):
        scores = [runs.mean(each, f"{SVM} features={name}", 4) for each in ("ucf16", "jhmdb", "egogestar")[:n_sets]]
        yield [f"`{name}`", *scores, *[""] * (3 - n_sets)]


def em(runs: Runs) -> Rows:
    """docs/few_clips.md"""
    yield ["2 a class", "J-HMDB", "EgoGestAR", "`ucf16`"]
    two = "classifier=svm_guided train_per_class=2"
    for label, encoder in (("With EM: `encoder=fisher`", "fisher"), ("Without: `encoder=fisher_few`", "fisher_few")):
        yield [label, *(runs.mean(each, f"{two} encoder={encoder}") for each in ("jhmdb", "egogestar", "ucf16"))]


def calibration(runs: Runs) -> Rows:
    """docs/benchmarks.md"""
    yield ["Test videos of all splits", "Accuracy, %", "Mean top probability, %", "Calibration error, in ten bins"]
    for label, name, preset in (
        ("J-HMDB", "jhmdb", ""),
        ("The same, fused", "jhmdb", FUSION),
        ("`egogestar`", "egogestar", ""),
    ):
        rows = rows_of(runs.train(name, preset) / "predictions.csv")
        right = np.array([row["label"] == row["predicted"] for row in rows])
        top = np.array([float(row[row["predicted"]]) for row in rows])
        error = np.abs(np.bincount((10 * top).astype(int).clip(max=9), right - top)).sum() / len(rows)
        yield [label, *(f"{100 * value:.1f}" for value in (fmean(right), fmean(top), error))]


TABLES = {
    table.__name__: table
    for table in (
        *(few, names, branches, em, encoders, collapse, studies),
        *(trajectories, longer_clips, hybrids, transfer, extractors, calibration),
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("names", nargs="*", help=f"by default all: {', '.join(TABLES)}")
    parser.add_argument("--output", type=Path, default=Path("outputs/tables"))
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE", help="overrides for every run")
    options = parser.parse_args()
    if unknown := set(options.names) - TABLES.keys():
        parser.error(f"no such table: {', '.join(unknown)}")
    runs = Runs(options.data, options.output, options.set)
    for name in options.names or TABLES:
        print(f"\n{name}, for {TABLES[name].__doc__}\n")
        for number, row in enumerate(TABLES[name](runs)):
            print(f"| {' | '.join(row)} |" + f"\n{'|---' * len(row)}|" * (not number), flush=True)


if __name__ == "__main__":
    main()
