"""Tying together the clips whose files are near-copies, or parts of one recording."""

from collections.abc import Sequence
from dataclasses import replace

from scipy.cluster.hierarchy import DisjointSet

from actrec.datasets.base import Clip
from actrec.video.examining import readable_files
from actrec.video.likeness import continuations, near_copies


def with_ties(clips: Sequence[Clip]) -> tuple[list[Clip], list[str]]:
    """The clips with their `original` and `recording`, and a note for each kind of tie that was found.

    Parts are looked for only among files in no group: it costs more, and those of a group stay together anyway.
    """
    readable = readable_files(clips)
    contents = {file.path: file.content for file in readable}
    files = list({file.content: file for file in readable}.values())
    alone = [file for file in files if file.group == str(file.path)]
    copies = [(files[one], files[other]) for one, other in near_copies(files)]
    parts = [(alone[one], alone[other]) for one, other in continuations(alone)]
    originals, recordings, notes = DisjointSet(contents.values()), DisjointSet(contents.values()), []
    for pairs, sets, kind in (
        (copies, (originals, recordings), "Near-copies of each other"),
        (parts, (recordings,), "Parts of one recording"),
    ):
        for one, other in pairs:
            for tied in sets:
                tied.merge(one.content, other.content)
        if pairs:
            names, count = " and ".join(each.path.name for each in pairs[0]), len({x for pair in pairs for x in pair})
            notes.append(f"{kind}, which our folds keep together: {count} files, such as {names}.")

    def marked(clip: Clip) -> Clip:
        """A recording counts only where groups do not already say how its segments are to be split."""
        if (content := contents.get(clip.path)) is None or recordings.subset_size(content) == 1:
            return clip
        recording = recordings[content] if not clip.span or clip.group == str(clip.path) else ""
        return replace(clip, original=originals[content], recording=recording)

    return list(map(marked, clips)), notes
