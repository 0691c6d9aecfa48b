import numpy as np
import pytest
from sklearn.metrics import f1_score

from cxr_triage.errors import CxrTriageError
from cxr_triage.imaging import read_file
from cxr_triage.learning.denoising import suspects
from cxr_triage.learning.denoising.checking import describe_by_bundle
from cxr_triage.triage import CLASSES, load_bundle
from cxr_triage.triage.preprocessing import frame_picture
from tests.real import corpus_rows, needs_corpus

NAMES = np.array([*CLASSES, "other"])


def clusters(sizes=(700, 150, 150), apart=2.5):
    classes = np.repeat(np.arange(len(sizes)), sizes)
    points = np.random.default_rng(0).normal(size=(len(classes), 20))
    points[np.arange(len(classes)), classes] += apart
    return points, classes


def flip(classes, share):
    rng = np.random.default_rng(1)
    return (classes + (rng.random(len(classes)) < share) * rng.integers(1, 3, len(classes))) % 3


def find(points, labels, patients=None):
    patients = np.arange(len(labels)) if patients is None else patients
    reduced = suspects.reduce_features([points.astype(np.float32)])
    return suspects.find_suspects(reduced, NAMES[labels], patients.astype(str))


@pytest.mark.parametrize("share", [0.2, 0.4])
def test_flips_are_found_though_they_outnumber_a_rare_class(share):
    points, classes = clusters()
    labels = flip(classes, share)
    found = find(points, labels)
    caught = found.suspect & (labels != classes)
    assert f1_score(labels != classes, found.suspect) > 0.85
    assert (found.rivals[caught] == NAMES[classes][caught]).mean() > 0.9
    assert found.noise == pytest.approx(share, abs=0.05)


@pytest.mark.parametrize(("rows", "called"), [(slice(700, 730), 0), (slice(140), 1)])
def test_mistakes_that_all_go_one_way_are_found(rows, called):
    points, classes = clusters()
    labels = classes.copy()
    labels[rows] = called
    assert f1_score(labels != classes, find(points, labels).suspect) > 0.6


@pytest.mark.parametrize("apart", [1.2, 2.5, 10])
def test_true_labels_stay_however_much_the_classes_overlap(apart):
    assert find(*clusters(apart=apart)).suspect.mean() < 0.02


def test_one_wrong_label_is_a_second_mode_and_none_is_not():
    points, classes = clusters(apart=10)
    assert find(points, classes).cut is None
    classes[5] = 2
    assert np.flatnonzero(find(points, classes).suspect).tolist() == [5]


def test_a_patients_pictures_do_not_vouch_for_each_other():
    points, classes = clusters((40, 40), apart=6)
    points[0, 10:] = 4
    patients = np.r_[np.zeros(20, int), np.arange(80)]
    classes[0] = 1
    assert find(points[patients], classes[patients], patients).suspect[patients == 0].all()


@pytest.mark.parametrize("count", [5, 40])
def test_a_label_that_cannot_be_learnt_is_not_judged(count):
    points, classes = clusters()
    classes[:: len(classes) // count] = 3
    found = find(points, classes)
    assert "other" not in found.judged_labels
    assert not found.suspect[classes == 3].any()


@pytest.mark.parametrize(
    ("points", "classes", "patients", "cause"),
    [
        (*clusters((50, 5)), None, "10 pictures or more, and only normal has"),
        (*clusters(apart=0), None, "told from the rest"),
        (np.ones((40, 8)), np.arange(40) % 2, None, "told from the rest"),
        (*clusters((20, 20)), np.arange(40) % 4, "of 4 patients"),
    ],
)
def test_too_little_to_judge_by_is_refused(points, classes, patients, cause):
    with pytest.raises(CxrTriageError, match=cause):
        find(points, classes, patients)


def test_otsus_cut_leaves_the_least_variance_within_its_sides():
    values = np.random.default_rng(0).beta(0.5, 1.5, 200)

    def within(cut):
        return sum(side.var() * len(side) for side in (values[values <= cut], values[values > cut]))

    best = min(map(within, np.sort(values)[:-1]))
    assert within(suspects.cut_by_otsu(values)) == pytest.approx(best)


@needs_corpus
def test_flips_among_real_chests_are_found():
    rows = [row for row in corpus_rows("manifest.csv", "val") if row["label"] in CLASSES]
    frames = [frame_picture(read_file(row["path"]).pixels).pixels for row in rows]
    points = suspects.reduce_features(describe_by_bundle(frames, load_bundle()))
    classes = np.array([CLASSES.index(row["label"]) for row in rows])
    labels, patients = flip(classes, 0.2), np.array([row["patient"] for row in rows])
    found = suspects.find_suspects(points, NAMES[labels], patients)
    assert f1_score(labels != classes, found.suspect) > 0.7
