"""Users' classifiers and features, and all of the command line's settings in Python."""

import html

import numpy as np
import pytest
from sklearn.linear_model import RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier

import actrec
from actrec.classifiers.svm import LinearSVM
from actrec.encoders.average import Average
from actrec.encoders.words import VLAD
from actrec.features.npy import NpyFeatures
from tests.runs import read_run, train
from tests.stand_ins import Toy
from tests.test_groups import small


class NearestMean:
    def fit(self, vectors, labels):
        self.means = np.array([vectors[labels == label].mean(0) for label in np.unique(labels)])

    def predict(self, vectors):
        return (vectors @ self.means.T).argmax(1)


@pytest.fixture
def arrays(tmp_path):
    """Values far outside 0 to 1, and a class for each of the first three columns."""
    rng, labels = np.random.default_rng(0), [["a"], ["b"], ["c"]] * 6
    for number, [label] in enumerate(labels):
        np.save(tmp_path / f"{number}.npy", rng.normal(300 * np.eye(5)["abc".index(label)] - 100, 10, (9, 5)))
    return [tmp_path / f"{number}.npy" for number in range(18)], labels


@pytest.mark.parametrize("several", [False, True])
@pytest.mark.parametrize("estimator", [RidgeClassifier(alpha=0.01), KNeighborsClassifier(1), NearestMean()], ids=type)
def test_any_estimator_classifies_features_from_elsewhere(arrays, tmp_path, estimator, several):
    paths, labels = arrays
    labels = [own + ["ab"] * (several and own != ["c"]) for own in labels]
    stages = {"features": NpyFeatures(), "encoder": Average(), "classifier": estimator}
    result, model = actrec.train(paths, labels, cache_dir=tmp_path, output_dir=tmp_path / "run", **stages)
    assert result.score == pytest.approx(100)
    mean = np.load(paths[2]).mean(0)
    np.testing.assert_allclose(model.embed(paths[2]), mean / np.linalg.norm(mean), atol=1e-6)
    assert actrec.Recognizer.load(tmp_path / "run", trust=[type(estimator)]).predict(paths[2]).labels == ("c",)
    with pytest.raises(actrec.ActrecError, match="opening a pickle"):
        actrec.Recognizer.load(tmp_path / "run", trust=["numpy"])


def test_a_wrong_array_is_named_with_its_cause(arrays, tmp_path):
    paths, labels = arrays
    np.save(paths[1], np.zeros((3, 4)))
    np.save(paths[2], np.full(5, np.nan))
    np.save(paths[3], np.array([{}]))
    stages = {"features": NpyFeatures(), "encoder": VLAD(n_words=2), "classifier": LinearSVM()}
    skipped = actrec.train(paths, labels, cache_dir=tmp_path, **stages).result.skipped
    assert [skipped[str(path)][:14] for path in paths[1:4]] == ["it has 4 featu", "it holds NaN o", "not a .npy fil"]


def test_python_has_the_commands_settings_and_gives_their_results(shared_set, tmp_path):
    _, rows = train(
        shared_set, tmp_path, "experiment=fv_svm", "features=idt", "train_per_class=3", "cache_precision=float32"
    )
    result, _ = actrec.train(shared_set, **small(tmp_path / "other", train_per_class=3, cache_precision="float32"))
    assert [{name: str(value) for name, value in row.items()} for row in result.table()] == rows
    transfer = {"model": tmp_path / "run", "reuse": "encoder"}
    actrec.train(shared_set, output_dir=tmp_path / "next", **small(tmp_path / "other", transfer=transfer))
    assert any("encoder came from" in note for note in read_run(tmp_path / "next")[0]["notes"])
    fused = actrec.fit(shared_set, **small(tmp_path / "other", fuse={"toy": (Toy(), Average())}))
    assert len(fused.branches) == 2
    assert html.escape("<h2>Confusion matrix</h2>") in result._repr_html_()
