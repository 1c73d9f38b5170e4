"""Folders of frames and stacks of images as videos."""

import numpy as np
import pytest
from PIL import Image

import actrec
from actrec.classifiers.svm import LinearSVM
from actrec.core.errors import VideoError
from actrec.datasets.folder import Folder
from actrec.encoders.fisher import FisherEncoder
from actrec.features.idt import IDT
from actrec.video.file import VideoFile
from tests.videos import moving_patch, read


def write_frames(folder, frames, name="img_{}.png"):
    folder.mkdir(parents=True, exist_ok=True)
    for number, frame in enumerate(frames, start=1):
        Image.fromarray(frame).save(folder / name.format(number))
    return folder


def test_a_folder_of_frames_and_a_tiff_stack_are_videos(model, tmp_path, caplog):
    frames = moving_patch((2, 0), seed=80)
    folder = write_frames(tmp_path / "new/clip", frames)
    write_frames(folder, frames[::-1], "flow_x_{}.jpg")
    first, *rest = map(Image.fromarray, frames)
    first.save(tmp_path / "new/stack.tif", save_all=True, append_images=rest, compression="tiff_lzw")
    first.save(tmp_path / "new/photo.tif")
    found = dict(model.predict_all(tmp_path / "new"))
    assert found == dict.fromkeys([folder, tmp_path / "new/stack.tif"], model.predict(frames))
    assert "are taken as 25 frames a second" in caplog.text
    assert "ignored, as no videos or as drawings: 1, such as photo.tif" in caplog.text
    for path in found:
        np.testing.assert_array_equal(read(path, range(9, 12)), frames[9:12])
        assert model.timeline(path, rate=12.5)[-1].end == pytest.approx(1.6, abs=0.05)
    before = VideoFile(folder).digest
    Image.fromarray(frames[0]).save(folder / "img_7.png")
    assert VideoFile(folder).digest != before
    write_frames(folder, frames, "other_{}.png")
    with pytest.raises(VideoError, match="several series"):
        model.predict(folder)


def test_training_takes_folders_of_frames_at_the_rate_given(tiny_set, tmp_path):
    for path in list(tiny_set.glob("*/*/*.avi")):
        write_frames(path.with_suffix(""), read(path), "{:05}.jpg")
        path.unlink()
    stages = {"features": IDT(), "encoder": FisherEncoder(n_components=8), "classifier": LinearSVM()}
    result, model = actrec.train(tiny_set, cache_dir=tmp_path, **stages)
    assert (result.score, model.reader.rate) == (100, 25)
    assert "are taken as 25 frames a second" in str(result)
    result, model = actrec.train(tiny_set, rate=15, cache_dir=tmp_path, **stages)
    assert (result.score, model.reader.rate, "taken as" in str(result)) == (100, 15, False)


def test_class_folders_take_every_kind_of_video_and_count_the_rest(tmp_path):
    names = [
        f"{label}/1.{suffix}"
        for label in "ab"
        for suffix in ["h264", "h265", "mjpeg", "gif", "asf", "dav", "mod", "dv"]
    ]
    for name in (*names, "a/notes.txt", "b/cover.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    listing = Folder(root=tmp_path).listing()
    assert {clip.path for clip in listing.train} == {tmp_path / name for name in names}
    assert "drawings: 2, such as notes.txt, cover.jpg" in listing.notes[-1]
