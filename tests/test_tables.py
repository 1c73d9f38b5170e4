"""Tables of paths and labels, as people save them."""

from datetime import time

import pytest
from openpyxl import Workbook

from actrec.core.errors import ActrecError
from actrec.datasets import sheet
from actrec.datasets.table import Table, split_labels
from tests.runs import call, overrides, read_run
from tests.videos import MOVES, moving_patch, write_video

CLEAN = "path,label,group,start,end\nv/a.avi,1,Ann,0.4,1.2\nv/a.avi,3,Ben,1.2,\nv/b é.avi,1,Ann,,\n"
CLIPS = [
    ("a.avi", ("1",), "ann", range(10, 30)),
    ("a.avi", ("3",), "ben", range(30, 50)),
    ("b é.avi", ("1",), "ann", None),
]


@pytest.fixture
def read(tmp_path):
    for name in ("a.avi", "b é.avi"):
        write_video(tmp_path / "v" / name, moving_patch((0, 0), n_frames=50, shape=(32, 32)))

    def clips(text, **settings):
        (tmp_path / "t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        train, test = Table(root=tmp_path / "t.csv", **settings).listing()
        return [(clip.path.name, clip.labels, clip.group, clip.span) for clip in (*train, *test)]

    return clips


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=;\n" + CLEAN.replace(",", ";").replace("0.4", "0,4").replace("1.2", "1,2"),
        CLEAN.replace(",", "\t").replace("v/", "v\\"),
        'My "clips, 2026,,,,\n\n' + CLEAN.replace("\n", "\n,,,,\n\n"),
        CLEAN.replace("path,label,group,start,end", '"File Name", CLASS ,Person,Start (s),end_time').replace(
            "3,", " 3 , "
        ),
        "n,end,start,group,label,path,\nx,,,ann,1,v/b é.avi,\n,0:02,0:00:01.2,Ben,3,./v/a.avi\n,1.2,.4,Ann,1,v/a.avi",
        CLEAN + CLEAN,
        CLEAN.replace("é", "e\u0301"),
        CLEAN.replace(",1,", ",1.0,").replace(",3,", ",3.0,"),
        "path,label,group,start,duration\nv/a.avi,1,Ann,0.4,0.8\nv/a.avi,3,Ben,1.2,0.8\nv/b é.avi,1,Ann,,",
        "path,label,group,offset,length\nv/a.avi,1,Ann,0.4,0.8\nv/a.avi,3,Ben,1.2,\nv/b é.avi,1,Ann,,",
        CLEAN.replace("label,group,start,end", "behaviour,actor,onset,offset").replace("Ann,,", "ann.,,"),
        "video,class,session,frame_start,frame_end\nv/a.avi,1,Ann,10,29\nv/a.avi,3,Ben,30,49\nv/b é.avi,1,Ann,,",
        CLEAN.replace("start,end", "Begin Time - msec,End Time - msec").replace("0.4", "400").replace("1.2", "1200"),
        "File\tAnnotation 1\tLabel\tParticipant\tBegin Time - hh:mm:ss.ms\tBegin Time - msec\tEnd Time - ss.msec\n"
        "v/a.avi\tx\t1\tAnn\t00:00:00.400\t400\t1.200\nv/a.avi\tx\t3\tBen\t00:00:01.200\t1200\t2.000\n"
        "v/b é.avi\tx\t1\tAnn",
    ],
)
def test_a_table_saved_another_way_reads_the_same(read, text):
    assert read(text) == CLIPS


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (CLEAN.replace("0.4", "400").replace("1.2", "1200"), {"time_unit": "milliseconds"}),
        (CLEAN.replace("0.4", "0.2").replace("1.2", "0.6"), {"rate": 50}),
        (
            CLEAN.replace("path,label,group,start,end", "Datei,Was,Wer,In (ms),Out (ms)")
            .replace(",0.4,", ",400,")
            .replace("1.2", "1200"),
            {"columns": {"path": "datei", "label": "Was", "group": "Wer", "start": "in_ms", "end": "Out (ms)"}},
        ),
    ],
)
def test_settings_read_what_the_table_leaves_open(read, text, settings):
    assert read(text, **settings) == CLIPS


def test_every_column_is_used_or_named(read, tmp_path):
    read("path,label,person,session,set,duration,,Notes\nv/a.avi,a,ann,1,3,2.0,x,ok\nv/b é.avi,b,ben,2,3,2.0,y,")
    assert Table(root=tmp_path / "t.csv").listing().notes == [
        "Videos are grouped as given (2: ann, ben).",
        "Columns that were read: 'person' as group.",
        "Columns that were not used: 'session', 'set', 'duration', number 7, 'Notes'.",
    ]
    read("path,label,set,recording_start\nv/a.avi,a,train,9:30\nv/b é.avi,a,Test,9:45", columns={"start": False})
    assert [len(side) for side in Table(root=tmp_path / "t.csv", columns={"start": False}).listing()] == [1, 1]


def test_a_workbook_is_read_as_it_is_shown(read, tmp_path):
    book, path = Workbook(), tmp_path / "t.xlsx"
    book.active.append(["Read me"])
    page = book.create_sheet("labels")
    rows = [
        ["My clips"],
        [],
        ["Path", "Label", "Group", "Start", "End"],
        ["v/a.avi", 1, "Ann", 0.4, time(0, 0, 1, 200_000)],
    ]
    for row in (*rows, ["v/a.avi", 3.0, "Ben", "1.2", time(0, 2)], ["v/b é.avi", 1, "Ann"]):
        page.append(row)
    page["E5"].number_format = "h:mm"  # as 0:02 becomes when it is typed

    def saved(**settings):
        book.save(path)
        return [(c.path.name, c.labels, c.group, c.span) for c in Table(root=path, **settings).listing().train]

    assert saved() == CLIPS
    book.copy_worksheet(page)["E4"] = "=D4+1"
    with pytest.raises(ActrecError, match=r"'labels' and 'labels Copy'.*dataset\.sheet"):
        saved()
    assert saved(sheet="labels") == CLIPS
    with pytest.raises(ActrecError, match="line 4: a formula has no value"):
        saved(sheet="labels Copy")
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(ActrecError, match=r"not a whole \.xlsx"):
        Table(root=path).listing()


def test_the_commands_take_a_tables_settings(run, shared_set, tmp_path):
    rows = [f"{path};{path.parent.name};é" for path in sorted(shared_set.glob("test/*/*"))]
    (table := tmp_path / "t.csv").write_bytes("\n".join(["Datei;Was;Notiz", *rows]).encode("cp1252"))
    mapped = ["--column", "path=Datei", "--column", "label=Was", "--encoding", "cp1252"]
    call("evaluate", str(run), str(table), *mapped, f"--output-dir={tmp_path}/scored")
    assert read_run(tmp_path / "scored")[0]["score"] == 100
    mapped = ["dataset.columns.path=Datei", "dataset.columns.label=Was", "dataset.encoding=cp1252"]
    call("train", *overrides(table, tmp_path, "dataset=table", "experiment=fv_svm", "features=idt", *mapped)[1:])
    assert "Columns that were not used: 'Notiz'." in read_run(tmp_path / "run")[0]["notes"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("v/a.avi,run\n", "no heading with the columns path and label"),
        ("path,label\n", "no rows"),
        ("path,label,class\nv/a.avi,a,b", "'label' and 'class' could each be the label"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        ("path,label\nv/a.avi,run,fast", "line 2: more cells"),
        ('path,label\n"v/a.avi,run\nv/a.avi,run', "quotation marks"),
        ("path,label\n\nv/a.avi,", "line 3: there is no label"),
        ("path,label\na.avi,x\nb.avi,x\nv/a.avi,y", r"(?s)2 of the 3 videos.*a\.avi.*dataset\.videos"),
        ("path,label\nv/a.avi,Run\nv/b é.avi,run", "'Run' and 'run' are nearly alike"),
        ("path,label,split\nv/a.avi,a,train\nv/b é.avi,b,", "line 3: the split is ''"),
        ("path,label,start,end\nv/a.avi,a,1,0.5", "not after its start"),
        ("path,label,start,end\nv/a.avi,a,1,40", "lasts only 2.0 s"),
        ("path,label,start,end\nv/a.avi,a,-1,1", "start is '-1'"),
        ("path,label,in,out\nv/a.avi,a,0,1\nv/a.avi,b,1,2", "name the columns start and end"),
        ("path,label,in,out\nv/a.avi,a,0,1", "'in' and 'out' may say where"),
        ("path,label,time,status\nv/a.avi,a,0,START\nv/a.avi,a,1,STOP", "'status' marks START and STOP rows"),
        ("path,frame,label\nv/a.avi,0,a\nv/a.avi,1,b", "2 rows, and a.avi 50 frames"),
        ("path,label,time\nv/a.avi,a,0:00-0:01", "'time' holds ranges"),
        ("path,label,start\nv/a.avi,a,0\nv/a.avi,b,1", "only 'start' to bound them"),
        ("path,label,start,secs\nv/a.avi,a,0,1", "'secs' may say where"),
        ("path,label,offset\nv/a.avi,a,1", "'offset' could be the start or the end"),
        ("path,label,start_frame,duration\nv/a.avi,a,1,1", "only one of .* states its unit"),
        ("path,label,start_frame,end_frame\nv/a.avi,a,0.4,1.2", "a whole number of frames"),
        ('path,label,start_ms,end_ms\nv/a.avi,a,400,"1,200"', "may or may not be in the thousands"),
        ("path,label,start,end\nv/a.avi,a,0,0:75", "under 60"),
        ("path,label\nv/a.avi,1\nv/b é.avi,01", "nearly alike"),
        ("path,label,fps\nv/a.avi,a,25\nv/a.avi,b,30", "another rate"),
        ("path,what\nv/a.avi,a", "dataset.columns.path=HEADING"),
        (CLEAN.encode("cp1252"), "dataset.encoding"),
        (CLEAN.encode("utf-16-le"), "dataset.encoding"),
    ],
)
def test_an_unclear_table_is_refused_with_the_cause(read, text, message):
    with pytest.raises(ActrecError, match=message):
        read(text)


@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_BYTES"])
def test_a_table_past_the_limit_is_refused(read, monkeypatch, limit):
    monkeypatch.setattr(sheet, limit, 2)
    with pytest.raises(ActrecError, match="the limit for a table"):
        read(CLEAN)


def test_repeated_rows_add_labels_and_paths_may_start_elsewhere(read, tmp_path):
    assert read("path,label\na.avi,b\na.avi,a", videos=tmp_path / "v")[0][1] == ("a", "b")


def test_a_separator_in_a_classes_own_name_is_kept():
    found = split_labels(["a;b", "c | a", "a", "c", "a, c", "x;y", "swipe, left", "swipe, right"])
    assert {cell: names for cell, names in found.items() if len(names) > 1} == {
        "a;b": ("a", "b"),
        "c | a": ("a", "c"),
        "a, c": ("a", "c"),
    }
    assert split_labels(["x;y"], known=["x", "y"])["x;y"] == ("x", "y")


def test_overlapping_segments_of_one_recording_stay_together(read, tmp_path):
    rows = [f"v/a.avi,{'ab'[n % 2]},{n / 4 + lag},{n / 4 + lag + 0.12}" for n in range(8) for lag in (0, 0.04)]
    read("\n".join(["path,label,start,end", *rows]))
    splits = Table(root=tmp_path / "t.csv").read().splits
    assert len(splits) == 4
    for _, *sides in splits:
        train, test = ({frame for clip in side for frame in clip.span} for side in sides)
        assert not train & test


def test_segments_with_several_labels_train_and_evaluate(tmp_path, capsys):
    rows = ["Path;Labels;Start;End;Split"]
    for day in range(5):
        frames = [
            frame for index, move in enumerate(MOVES.values()) for frame in moving_patch(move, seed=3 * day + index)
        ]
        write_video(tmp_path / f"day{day}.mp4", frames)
        for index, labels in enumerate(["left|across", "right|across", "down"]):
            rows.append(f"day{day}.mp4;{labels};{0.8 * index};{0.8 * index + 0.8};{'train' if day else 'test'}")
    (table := tmp_path / "my [labels], v=2.csv").write_text("\n".join(rows))
    settings = ["experiment=fv_svm", "features=idt", "encoder.n_components=8", "workers=1", "logger.mode=disabled"]
    call("train", str(table), *settings, f"cache_dir={tmp_path}/cache", f"output_dir={tmp_path}/run")
    metrics, tested = read_run(tmp_path / "run")
    assert (metrics["metric"], metrics["score"]) == ("mAP", 100)
    assert [row["path"].rpartition("#")[2] for row in tested] == ["0-19", "20-39", "40-59"]
    assert [set(row["predicted"].split(";")) for row in tested] == [set(row["label"].split(";")) for row in tested]
    call("evaluate", str(tmp_path / "run"), str(table), f"--output-dir={tmp_path}/again")
    assert "12 training videos are left out" in capsys.readouterr().out
    assert [float(row["down"]) for row in read_run(tmp_path / "again")[1]] == pytest.approx(
        [float(row["down"]) for row in tested], abs=1e-5
    )
