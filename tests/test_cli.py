import subprocess
import sys

import pytest
from hydra import compose, initialize_config_dir

from actrec.classifiers.hybrid import HybridClassifier
from actrec.classifiers.svm import GaussianSVM, LinearSVM
from actrec.cli.config import Builder
from actrec.cli.main import CONFIG_DIR
from actrec.core.settings import describe
from actrec.encoders.fisher import FisherEncoder
from actrec.encoders.rvlad import HFV, LLC, RVLAD
from actrec.encoders.words import VLAD, SoftAssignment, VectorQuantization
from actrec.features.dafs import DAFS
from actrec.features.deep.image import TimmModel
from actrec.features.deep.kinetics import KineticsModel
from actrec.features.deep.resnext import ResNeXt3D
from actrec.features.deep.stresnet import STResNet
from actrec.features.deep.xclip import XCLIP
from actrec.features.idt import IDT
from tests.runs import CHECKOUT, call, overrides, read_run, train
from tests.test_idt import REFERENCE


@pytest.mark.parametrize(
    ("choices", "group", "expected"),
    [
        ([], "features", DAFS()),
        ([], "encoder", FisherEncoder()),
        ([], "classifier", HybridClassifier()),
        (["experiment=hybrid_fv"], "classifier", HybridClassifier(reduction="supervised", width=512)),
        (["experiment=fv_svm"], "classifier", LinearSVM()),
        (["experiment=fv_svm", "features=idt"], "features", IDT()),
        (["features=idt_mifs"], "features", DAFS(mirror=False)),
        (["experiment=idt_baseline"], "features", IDT()),
        (["experiment=idt_baseline"], "encoder", FisherEncoder(sta=False, double_norm=False)),
        (["classifier=svm_gaussian"], "classifier", GaussianSVM()),
        (["features=idt_reference"], "features", REFERENCE),
        (["experiment=hfv_resnext"], "encoder", HFV()),
        (["experiment=hfv_stresnet"], "encoder", HFV(n_words=150)),
        (["experiment=hfv_stresnet", "encoder=rvlad"], "encoder", RVLAD(n_words=150)),
        (["encoder=hfv_equal"], "encoder", HFV(llc_weight=1.0)),
        (["encoder=vlad"], "encoder", VLAD()),
        (["encoder=vq"], "encoder", VectorQuantization()),
        (["encoder=soft"], "encoder", SoftAssignment()),
        (["encoder=llc"], "encoder", LLC()),
        (["features=resnext101"], "features", ResNeXt3D()),
        (["features=st_resnet"], "features", STResNet()),
        (["features=kinetics"], "features", KineticsModel()),
        (["features=resnet50"], "features", TimmModel()),
        (["experiment=fusion"], "fuse.backbone.features", XCLIP()),
    ],
)
def test_presets_agree_with_the_python_defaults(choices, group, expected):
    with initialize_config_dir(str(CONFIG_DIR), version_base="1.3"):
        assert describe(Builder(compose("config", choices)).build(group)) == describe(expected)


@pytest.mark.parametrize(
    ("mistakes", "messages"),
    [
        (["sed=1"], ["no sed here", "The config has: ", "seed"]),
        (["encoder.n_componets=4"], ["no encoder.n_componets here", "encoder has: n_components"]),
        (["classifier.names=false"], ["It is a setting of classifier=svm_guided."]),
        (["-m", "seed=0,1", "classifier.names=false"], ["no classifier.names here"]),
        (["experiment=fusion", "~fuse.xclip"], ["fuse has: backbone, siglip2."]),
        (["--learning-curve"], ["Write learning_curve=VALUE in place of --learning-curve"]),
        (["features=idt", "features.cells=true"], ["features.cells=True", "expected a number"]),
        (["experiment=hybird_fv"], ["hybird_fv", "hybrid_fv_pca"]),
        (["+sed=1", "+classifier.widht=4", "+trainer.epochs=3"], ["sed=1: no such", "widht=4: no such", "epochs"]),
        (["classifier.dropout=1.5", "workers=0", "decoder=vlc"], ["dropout=1.5", "workers=0", "decoder=vlc"]),
        (["features.extractor.length=2"], ["time_cells must be at most length"]),
        (["features.strides=[]"], ["features.strides"]),
        (["dataset.split=first"], ["dataset.split=first", "'all'"]),
        (["features=idt_rows", "features.strides=[1,2]"], ["need videos"]),
        (["boxes_dir=/no/such/place"], ["boxes_dir"]),
        (["encoder=hfv", "encoder.beta=0", "+encoder.n_word=3"], ["encoder.beta=0"]),
        (["encoder=hfv", "+encoder.n_word=3"], ["encoder.n_word=3: no such"]),
        (["encoder=hfv", "cache_descriptors=false"], ["llc_weight"]),
        (["experiment=hfv_resnext"], ["resnext-101-64f-kinetics.pth", "https://", "features=resnext101_imagenet"]),
        (["features=st_resnet", "features.tuning.patience=0"], ["features.tuning.patience=0"]),
        (["features=st_resnet", "features.weights=no such (1).pth"], ["no such (1).pth does not exist"]),
        (["features=timm", "features.name=resnet51"], ["timm has no model resnet51"]),
        (["features=kinetics", "features.name=x3d"], ["x3d_m"]),
        (["+features@fuse.more.features=xclip"], ["fuse.more", "+encoder@fuse.NAME.encoder"]),
        (["experiment=fusion", "features=idt_rows"], ["Fusion needs videos"]),
        (["device=cuda:99"], ["device=cpu"]),
        (["dataset.root=/no/such/place"], ["is not a folder", "<class>/"]),
        (["experiment=hybrid_fv", "classifier.width=90000000"], ["of memory", "classifier.width"]),
    ],
)
def test_mistakes_are_refused_before_any_work(tiny_set, tmp_path, capsys, mistakes, messages):
    with pytest.raises(SystemExit) as stop:
        train(tiny_set, tmp_path, *mistakes)
    printed = capsys.readouterr().err + str(stop.value.code)
    assert stop.value.code
    assert all(message in printed for message in messages), printed
    assert "Traceback" not in printed
    assert not (tmp_path / "cache").exists()


def test_awkward_names_stay_text(tiny_set, tmp_path):
    names = {"down": "=1+1", "left": "<img src=x> & é;#", "right": "split"}
    for side in ("train", "test"):
        for old, new in names.items():
            (tiny_set / side / old).rename(tiny_set / side / new)
    root = tiny_set.rename(tmp_path / "-Bob's 视频 (1), [a=b]")
    metrics, rows = train(root, tmp_path / "out, (2)", "experiment=fv_svm", "features=idt")
    assert metrics["score"] == 100
    assert list(rows[0])[4:] == ["<img src=x> & é;#", "'=1+1", "split (class)"]
    assert {row["label"] for row in rows} == {"<img src=x> & é;#", "'=1+1", "split"}
    page = (tmp_path / "out, (2)/run/report.html").read_text(encoding="utf-8")
    assert "&lt;img src=x&gt; &amp; é" in page
    assert "<img" not in page


def test_a_multirun_gives_each_job_a_folder(tiny_set, tmp_path):
    call("train", "-m", *overrides(tiny_set, tmp_path, "experiment=fv_svm", "features=idt", "classifier.C=1,10"))
    assert [read_run(tmp_path / "run" / job)[0]["settings"]["classifier"]["C"] for job in "01"] == [1, 10]


def test_decord_trains_too(tiny_set, tmp_path):
    pytest.importorskip("decord")
    assert train(tiny_set, tmp_path, "experiment=fv_svm", "decoder=decord", "workers=2")[0]["score"] == 100


@pytest.mark.parametrize("arguments", [["train.py", "--help"], ["extract.py", "dataset=folder", "workers=2"]])
def test_help_and_extraction_import_no_torch(tiny_set, tmp_path, arguments):
    script, *rest = arguments
    command = [sys.executable, "-X", "importtime", CHECKOUT / script, *rest, f"dataset.root={tiny_set}"]
    imports = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    assert " hydra\n" in imports
    assert " torch\n" not in imports
