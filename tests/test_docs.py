"""The docs' examples, and the package as it is installed."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import zipfile

import numpy as np
import pytest

import actrec
from tests.runs import CHECKOUT, call, read_run
from tests.videos import MOVES, moving_patch, write_video


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (CHECKOUT / page).read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The files that the examples name."""
    for number, (name, move) in enumerate([*MOVES.items()][:2] * 3):
        folder = "my_videos" if number < 4 else "new_videos"
        write_video(tmp_path / folder / name / f"{number}.mp4", moving_patch(move, seed=number))
    write_video(tmp_path / "clip.mp4", moving_patch(MOVES["left"], seed=9))
    write_video(tmp_path / "long.mp4", [frame for move in MOVES.values() for frame in moving_patch(move)])
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_python_examples_run_as_a_script_with_no_guard_and_no_hydra(project):
    check = "import sys; assert not {'hydra', 'wandb'} & set(sys.modules)"
    (project / "script.py").write_text(
        "\n".join([*blocks("README.md", "python"), *blocks("docs/python.md", "python"), check])
    )
    printed = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, check=False)
    assert printed.stdout.startswith("left\n"), printed.stderr
    assert printed.returncode == 0, printed.stderr


def test_the_commands_for_own_videos_run(project, capsys):
    lines = "".join([blocks("README.md", "sh")[1], *blocks("docs/own_videos.md", "sh")]).splitlines()
    for command in dict.fromkeys(
        tuple(shlex.split(line, comments=True)) for line in lines if line.startswith("actrec")
    ):
        call(*command[1:])
    assert re.search(r"^clip\.mp4 +left \d", capsys.readouterr().out, re.MULTILINE)


def test_a_wheel_built_from_the_sdist_works_elsewhere_with_the_users_configs(project):
    def run(*command, **options):
        done = subprocess.run([sys.executable, *command], capture_output=True, text=True, check=False, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    run("-m", "hatchling", "build", "-t", "sdist", "-d", project, cwd=CHECKOUT)
    with tarfile.open(next(project.glob("*.tar.gz"))) as sdist:
        sdist.extractall("source", filter="data")
    run("-m", "hatchling", "build", "-t", "wheel", "-d", project, cwd=next((project / "source").iterdir()))
    with zipfile.ZipFile(next(project.glob("*.whl"))) as wheel:
        wheel.extractall("site")
    for compiled in CHECKOUT.glob("actrec/**/*.nb[ic]"):  # to save half a minute; Numba checks the source's time stamp
        source = compiled.parents[1] / f"{compiled.name.partition('.')[0]}.py"
        (target := project / "site" / compiled.relative_to(CHECKOUT)).parent.mkdir(exist_ok=True)
        if source.exists():
            shutil.copy(compiled, target)
            shutil.copystat(source, target.parents[1] / source.name)
    (project / "my_conf/experiment").mkdir(parents=True)
    preset = "# @package _global_\ndefaults:\n  - override /features: idt\n  - override /classifier: svm\nseed: 7\n"
    (project / "my_conf/experiment/mine.yaml").write_text(preset)
    main = f"import actrec.cli.main as m; assert m.CONFIG_DIR.is_relative_to({str(project)!r}); m.main()"
    installed = {"env": os.environ | {"PYTHONPATH": str(project / "site")}}
    settings = ["my_videos", "experiment=mine", "workers=1", "output_dir=run", "--config-dir", "my_conf"]
    assert "of 4 videos" in run("-c", main, "extract", *settings, **installed)
    run("-c", main, "train", *settings, **installed)
    assert read_run(project / "run")[0]["settings"]["seed"] == 7
    assert json.loads(run("-c", main, "predict", "run/model", "clip.mp4", "--json", **installed))["label"] == "left"


def test_the_page_on_extending_runs(project, capsys, monkeypatch):
    module, *examples = blocks("docs/extending.md", "python")
    (project / "mine.py").write_text(module)
    (project / "script.py").write_text("\n".join(examples))
    printed = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, check=False)
    assert printed.returncode == 0, printed.stderr
    monkeypatch.setattr(sys, "path", list(sys.path))
    for line in "".join(blocks("docs/extending.md", "sh")).replace("\\\n", "").splitlines():
        call(*shlex.split(line, comments=True)[1:])
    assert re.search(r"^clip\.mp4 +(left|right) \d", capsys.readouterr().out, re.MULTILINE)
    model = actrec.Recognizer.load("run", trust=["mine", "sklearn"])
    np.testing.assert_array_equal(np.load("vectors/left/0.npy"), model.embed("my_videos/left/0.mp4"))
    for trusted, message in (([], "--trust MODULE"), (["--trust", "mine"], "pickled sklearn")):
        with pytest.raises(SystemExit, match=message):
            call("predict", "run", "clip.mp4", *trusted)


def test_the_links_between_pages_lead_to_files_and_headings():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    for page in (CHECKOUT / "README.md", *CHECKOUT.glob("docs/*.md")):
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            assert not anchor or anchor in anchors(target), (page.name, name, anchor)
