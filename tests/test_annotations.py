"""Annotation files as their tools export them, and as actrec writes them."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from actrec.core.errors import ActrecError
from actrec.core.task import Task
from actrec.datasets.listed import source_for
from actrec.datasets.table import Table
from actrec.temporal.exports.folder import FORMATS, Export
from actrec.temporal.timeline import Timeline
from actrec.video.file import VideoFile
from actrec.video.reader import VideoReader
from tests.videos import write_video

BOUTS = [("day 1", "groom", 25, 50), ("day 1", "rear", 60, 90)]  # in frames, at 25 a second


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """With two videos of 4 s."""
    monkeypatch.chdir(tmp_path)
    for shade, name in enumerate(("day 1", "day 2")):
        write_video(tmp_path / f"media/{name}.mp4", [np.full((32, 48, 3), 100 * shade, np.uint8)] * 100)
    return tmp_path


def listing(name, content=None, **options):
    if content is not None:
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return Table(root=name, **options).listing()


def bouts(*arguments, **options):
    clips = [clip for side in listing(*arguments, **options) for clip in side]
    return sorted((x.path.stem, label, x.span.start, x.span.stop) for x in clips for label in x.labels)


def project(**observations):
    kinds = {"groom": "State event", "rear": "State event", "peck": "Point event"}
    usual = {"type": "MEDIA", "file": {"1": ["C:\\lab\\day 1.mp4"], "2": []}, "time offset": 0}
    return {
        "behaviors_conf": {str(n): {"code": code, "type": kind} for n, (code, kind) in enumerate(kinds.items())},
        "observations": {name: usual | own for name, own in observations.items()},
    }


def events(*pairs, subject=""):
    return [[time, subject, code, "", ""] for time, code in pairs]


EVENTS = events((1, "groom"), (2, "groom"), (2.2, "peck"), (2.4, "rear"), (3.6, "rear"))
OLD_TABULAR = """Observation id,first,,,,,,,
Player #1,/elsewhere/day 1.mp4,,,,,,,
Time offset (s),10.0,,,,,,,
,,,,,,,,
Time,Media file path,Total length,FPS,Subject,Behavior,Behavioral category,Comment,Status
11.000,/elsewhere/day 1.mp4,4.000,25.0,,groom,,,START
12.000,/elsewhere/day 1.mp4,4.000,25.0,,groom,,,STOP
12.400,/elsewhere/day 1.mp4,4.000,25.0,,rear,,,START
13.600,/elsewhere/day 1.mp4,4.000,25.0,,rear,,,STOP
"""
NEW_TABULAR = (
    "Observation id,Source,Media duration (s),FPS,Subject,Behavior,Behavior type,Time,Media file name\n"
    + "".join(
        f"first,player #1:v/day 1.mp4|player #2:b.mp4,4.0|9.0,25,,{code},{kind},{time},v/day 1.mp4\n"
        for (time, _, code, *_), kind in zip(EVENTS, ("START", "STOP", "POINT", "START", "STOP"), strict=True)
    )
)
AGGREGATED = """\
Observation id\tMedia file\tTotal length\tSubject\tBehavior\tBehavior type\tStart (s)\tStop (s)\tDuration (s)
first\tday 1.mp4\t4.000\tmouse A\tgroom\tSTATE\t1.000\t2.000\t1.000
first\tday 1.mp4\t4.000\tNo focal subject\tpeck\tPOINT\t2.200\t2.200\tNA
first\tday 1.mp4\t4.000\tmouse B\trear\tSTATE\t2.400\t3.600\t1.200
"""


def elan(tiers, origin=0):
    times = sorted({time for own in tiers.values() for _, *pair in own for time in pair})
    slots = "".join(f'<TIME_SLOT TIME_SLOT_ID="t{time}" TIME_VALUE="{time - origin}"/>' for time in times)
    body = "".join(
        f'<TIER TIER_ID="{tier}">'
        + "".join(
            f'<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a{a}" TIME_SLOT_REF1="t{a}" TIME_SLOT_REF2="t{b}">'
            f"<ANNOTATION_VALUE>{value}</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION>"
            for value, a, b in own
        )
        + "</TIER>"
        for tier, own in tiers.items()
    )
    media = f'<MEDIA_DESCRIPTOR MEDIA_URL="file:///Users/x/day%201.mp4" TIME_ORIGIN="{origin}"/>'
    return f"<ANNOTATION_DOCUMENT><HEADER>{media}</HEADER><TIME_ORDER>{slots}</TIME_ORDER>{body}</ANNOTATION_DOCUMENT>"


def labelled(*ranges, **rest):
    values = [{"ranges": [{"start": first, "end": last}], "timelinelabels": [name]} for name, first, last in ranges]
    return {"result": [*({"value": value} for value in values), {"value": {"choices": ["x"]}}], **rest}


STUDIO = labelled(("groom", 11, 20), ("rear", 25, 36), completed_by=1)  # at 10 a second
TASK = {"id": 7, "data": {"video": "/data/upload/3/0a1b2c3d-day_1.mp4"}}
SEGMENTS = [{"segment": [1, 2], "label": "groom"}, {"segment": [2.4, 3.6], "label": "rear"}]
NAMES = ["background"] * 25 + ["groom"] * 25 + ["background"] * 10 + ["rear"] * 30 + ["background"] * 10
FLAGS = [
    f"{n},{int(name == 'background')},{int(name == 'groom')},{int(name == 'rear')}" for n, name in enumerate(NAMES)
]

FILES = {
    "BORIS project": (
        "p.boris",
        project(first={"events": EVENTS}, live={"type": "LIVE", "file": [], "events": EVENTS[:1]}),
        {},
    ),
    "BORIS old tabular": ("e.csv", OLD_TABULAR, {}),
    "BORIS new tabular": ("e.csv", NEW_TABULAR, {}),
    "BORIS aggregated": ("e.tsv", AGGREGATED, {}),
    "ELAN values": ("a.eaf", elan({"default": [("groom", 1000, 2000), ("rear", 2400, 3600)]}, origin=500), {}),
    "ELAN empty values": ("a.eaf", elan({"groom": [("", 1000, 2000)], "rear": [("", 2400, 3600)]}), {}),
    "ELAN one mark": ("a.eaf", elan({"groom": [("x", 1000, 2000)], "rear": [("x", 2400, 3600)]}), {}),
    "Label Studio": (
        "s.json",
        [TASK | {"annotations": [STUDIO, labelled(("rear", 1, 40), was_cancelled=True)]}, TASK | {"annotations": []}],
        {"annotation_rate": 10},
    ),
    "Label Studio MIN": (
        "s.json",
        [
            {
                "video": "/data/local-files/?d=x/day%201.mp4",
                "annotation_id": 1,
                "v": [x["value"] for x in STUDIO["result"]],
            }
        ],
        {"annotation_rate": 10},
    ),
    "Label Studio's one annotation": ("s.json", STUDIO, {"annotation_rate": 10, "videos": "media/day 1.mp4"}),
    "ActivityNet": ("n.json", {"database": {"day 1": {"annotations": SEGMENTS}, "x": {"annotations": []}}}, {}),
    "ActivityNet unwrapped": ("n.json", {"v_day 1": {"subset": "validation", "annotations": SEGMENTS}}, {}),
    "flags": ("day 1_labels.csv", "\n".join([",background,groom,rear", *FLAGS]), {}),
    "names": ("day 1.txt", "\n".join(NAMES) + "\n", {}),
    "names at another rate": ("day 1.txt", "\n".join(NAMES[::5]), {"annotation_rate": 5}),
    "numbered names": (
        "f.csv",
        "video,frame,label\n" + "".join(f"day 1,{n + 1},{x}\n" for n, x in enumerate(NAMES)),
        {},
    ),
}


@pytest.mark.parametrize("kind", FILES)
def test_each_format_gives_the_same_bouts_and_says_how_it_was_read(kind):
    name, content, options = FILES[kind]
    assert bouts(name, content, **options) == BOUTS
    found = listing(name, **options)
    assert any(note.startswith("Read as") for note in found.notes)
    assert all(name in clip.rows[0] and clip.group == str(clip.path) for clip in found.train)


def test_boris_times_run_on_across_files_and_states_pair_by_subject():
    both = {"1": ["day 1.mp4", "day 2.mp4"]}
    own = sorted(
        events((103, "groom"), (105, "groom"), subject="a") + events((104.6, "groom"), (107, "groom"), subject="b")
    )
    found = bouts("p.boris", project(first={"file": both, "time offset": 100, "events": own}))
    assert found == [("day 1", "groom", 75, 100), ("day 2", "groom", 0, 25), ("day 2", "groom", 15, 75)]


def test_point_events_are_left_out_until_they_get_a_length():
    assert any("point events" in note for note in listing("e.tsv", AGGREGATED).notes)
    assert ("day 1", "peck", 50, 60) in bouts("e.tsv", point_seconds=0.4)


def test_a_variable_gives_the_group():
    content = project(first={"events": EVENTS, "independent_variables": {"Mouse": "M7"}})
    assert {clip.group for clip in listing("p.boris", content, columns={"group": "mouse"}).train} == {"m7"}


def test_frames_that_nobody_labelled_are_not_background():
    rows = [",background,groom,rear", *FLAGS[:95], *(f"{n},-1,-1,-1" for n in range(95, 100))]
    listing("day 1.csv", "\n".join(rows))
    for gaps in ("background", "ignore"):
        dataset = Table(root="day 1.csv", gaps=gaps).read_unsplit()
        assert (
            dataset.recordings.every[0].truth(["groom", "rear"], multi_label=False).known.tolist()
            == [True] * 95 + [False] * 5
        )


TWO = [TASK | {"annotations": [STUDIO, labelled(("rear", 1, 40), completed_by=2)]}]


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("s.json", [TASK | {"annotations": [STUDIO]}], {}, "annotation_rate=FPS"),
        ("s.json", TWO, {"annotation_rate": 10}, "'1' and '2' both annotate"),
        ("s.json", TWO, {"annotation_rate": 10, "only": [3]}, "has no '3'"),
        ("s.json", [TASK | {"annotations": [STUDIO]}], {"annotation_rate": 2}, "task 7.*lasts only 4.0 s"),
        ("s.json", STUDIO, {"annotation_rate": 10}, "dataset.videos=PATH"),
        ("day 1.txt", "\n".join(NAMES[::2]), {}, "50 rows, and day 1.mp4 100 frames"),
        ("day 1.csv", "groom,rear\n0,1\n2,0", {}, "line 3: 'groom' is '2'"),
        ("p.boris", project(first={"events": EVENTS[:-1]}), {}, "first, event 4.*'rear' are not paired"),
        ("e.csv", OLD_TABULAR.replace("STOP", "START", 1), {}, "line 6.*'groom' are not paired"),
        ("e.tsv", AGGREGATED.replace("4.000", "8.000"), {}, "Give the .boris project"),
        ("p.boris", json.dumps(project(first={"events": EVENTS}))[:-9], {}, "not whole JSON"),
        ("p.boris", project(first={"events": [[1]]}), {}, "not as its tool writes it"),
        ("a.eaf", "<ANNOTATION_DOCUMENT>", {}, "not a whole ELAN file"),
        ("n.json", {"gone": {"annotations": SEGMENTS}}, {}, "1 of the videos .* are missing"),
        ("n.json", [1, 2], {}, "holds no annotations"),
    ],
)
def test_what_a_file_leaves_open_is_asked_for(name, content, options, message):
    with pytest.raises(ActrecError, match=message):
        listing(name, content, **options)


def test_one_annotator_is_chosen_and_a_folder_of_files_is_read_together():
    assert bouts("s.json", TWO, annotation_rate=10, only=[1]) == BOUTS
    Path("truth").mkdir()
    for day in (1, 2):
        Path(f"truth/day {day}.txt").write_text("\n".join(NAMES))
    with source_for("truth", None, None, None, videos=Path("media")) as source:
        assert len(source.listing().train) == 4


def test_a_corrected_file_joins_the_first_table_unless_both_annotate_one_video():
    listing("all/first.csv", "path,label,start,end\n../media/day 2.mp4,rear,0,1")
    Path("all/notes.txt").write_text("Coded in May\nTwo days")
    Path("all/a.eaf").write_text(FILES["ELAN values"][1])
    assert bouts("all", videos="media") == [*BOUTS, ("day 2", "rear", 0, 25)]
    Path("all/first.csv").write_text("path,label,start,end\nday 1.mp4,rear,0,1")
    with pytest.raises(ActrecError, match="both annotate day 1"):
        listing("all", videos="media")


def export(shown, classes, *, several, formats=FORMATS[:-1], seconds=1.5):
    segments = Timeline(np.linspace(0, 4, len(shown) + 1), shown, 0.25 + 0.5 * shown).segments(classes)
    video = VideoFile(Path("media/day 1.mp4").resolve())
    Export(Path("out"), [video], Task(classes=classes, multi_label=several), formats, seconds).write({video: segments})


@given(st.lists(st.integers(0, 7), min_size=10, max_size=10).filter(any), st.booleans())
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=8)
def test_each_format_that_is_written_reads_back_to_the_same_bouts(codes, several):
    classes = ["=1+1", "<i>é & {\\an8} --> x", "挠"]
    shown = np.array(
        [[code >> n & 1 if several else (code + 2) % 3 == n and code for n in range(3)] for code in codes], bool
    )
    export(shown, classes, several=several)
    edges = [np.flatnonzero(np.diff(own, prepend=False, append=False)).reshape(-1, 2) * 10 for own in shown.T]
    expected = sorted(("day 1", name, *pair) for name, own in zip(classes, edges, strict=True) for pair in own.tolist())
    for name in ("bouts.csv", "timelines.boris", "elan", "subtitles"):
        assert bouts(f"out/{name}", videos="media") == expected
    assert "<i>" not in Path("out/subtitles/day 1.srt").read_text(encoding="utf-8")


def test_totals_and_bins_worked_out_by_hand():
    export(np.array([[letter == name for name in "abc"] for letter in ".aaa.b.a"]), list("abc"), several=False)
    totals, bins = (
        list(csv.reader(Path(f"out/{name}.csv").read_text().splitlines()))[1:] for name in ("totals", "bins")
    )
    assert [row[1:] for row in totals] == [
        ["a", "2", "2.0", "0.5", "1.0", "0.5"],
        ["b", "1", "0.5", "0.125", "0.5", "2.5"],
        ["c", "0", "0", "0.0", "", ""],
    ]
    assert [row[1:] for row in bins if row[3] == "a"] == [
        ["0.0", "1.5", "a", "1", "1.0", "0.6667", "1.5", "0.5"],
        ["1.5", "3.0", "a", "0", "0.5", "0.3333", "", ""],
        ["3.0", "4.0", "a", "1", "0.5", "0.5", "0.5", "0.5"],
    ]


def test_labels_are_drawn_on_their_frames_and_a_corrected_file_is_never_replaced():
    shown = np.array([[False], [True], [False], [False]])
    export(shown, ["groom"], several=False, formats=FORMATS)
    drawn = [frame[:30, :60].max() > 100 for frame in VideoReader().frames("out/videos/day 1.labelled.mp4")]
    assert drawn == shown.repeat(25).tolist()
    (corrected := Path("out/elan/day 1.eaf")).write_text(text := corrected.read_text().replace("2000", "2500"))
    with pytest.raises(ActrecError, match=r"day 1\.eaf"):
        export(shown, ["groom"], several=False)
    assert corrected.read_text() == text
