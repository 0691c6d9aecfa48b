"""Whole evaluations, of a model that goes by brightness, so that every figure is known."""

import json
import re
import stat
from html import unescape
from types import SimpleNamespace

import numpy as np
import pytest
from rich.console import Console

from cxr_triage import NOTICE
from cxr_triage.evaluation.evaluate import evaluate
from cxr_triage.evaluation.report.files import prepare_folder, write_report
from cxr_triage.evaluation.report.terminal import print_summary
from cxr_triage.evaluation.selection import select_rows
from cxr_triage.triage import CLASSES, Assessment
from tests.evaluation.cases import counted, decision
from tests.radiographs import png_bytes

GREYS = {"normal": 60, "pneumonia": 120, "covid19": 200, None: 2}
HOSTILE = "<script>[bold]{{7*7}}"


class BrightnessTriage:
    def __init__(self):
        self.network = self
        self.bundle = SimpleNamespace(
            id="test",
            provenance=SimpleNamespace(backbone="none"),
            calibration=SimpleNamespace(thresholds=SimpleNamespace(guarantee="Nothing.")),
        )

    def run(self, pixels):
        grey = np.median(pixels)
        features = np.abs(grey - np.linspace(0, 255, 16)) + pixels[0, :16]
        evidence = SimpleNamespace(grey=grey, features=features[None].astype(np.float32))
        return SimpleNamespace(evidence=evidence, lung_logits=np.ones((7, 7), np.float32))

    def decide(self, evidence):
        return decision(min(GREYS, key=lambda leaning: abs(GREYS[leaning] - evidence.grey)))

    def assess(self, radiograph):
        forward = self.run(radiograph.pixels)
        result = self.decide(forward.evidence)
        saliency = np.eye(7, dtype=np.float32)
        return Assessment(result, saliency, (0, 0, 1, 1), forward if result.leaning else None)


def run(folder, groups, splits=()):
    """`groups` are (count, label, the leaning that the picture gets, split, source)."""
    random = np.random.default_rng(0)
    lines = ["path,label,split,source,age"]
    for count, label, leaning, split, source in groups:
        for _ in range(count):
            name = f"{len(lines)}&.png"
            if leaning != "missing":
                pixels = GREYS[leaning] + random.integers(5, size=(128, 128))
                (folder / name).write_bytes(png_bytes(pixels.astype(np.uint8)))
            lines.append(f"{name},{label},{split},{source},{20 + len(lines) % 70}")
    (folder / "manifest.csv").write_text("\n".join(lines))
    triage = BrightnessTriage()
    evaluation = evaluate(triage, select_rows([folder / "manifest.csv"], splits))
    prepare_folder(folder / "out")
    write_report(evaluation, triage, folder / "out")
    return evaluation, folder / "out"


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return run(
        tmp_path_factory.mktemp("whole"),
        [
            *((20, label, label, "train", "home") for label in CLASSES),
            *((6, label, label, "test", "home") for label in CLASSES),
            (1, "pneumonia", "covid19", "test", "home"),
            (1, "covid19", "normal", "test", "home"),
            (1, "normal", "missing", "test", "home"),
            (5, "covid19", "covid19", "external", "north"),
            (4, "normal", "normal", "external", HOSTILE),
            (1, "normal", None, "external", HOSTILE),
            (3, "ct", None, "test", "home"),
            (1, "limb", "pneumonia", "test", "home"),
            (1, "limb", "pneumonia", "train", "home"),
        ],
    )


def test_each_target_is_measured_on_its_own_rows(whole):
    found = {(t.on, t.measure): (*counted(t.measured), t.met) for t in whole[0].targets}
    assert found["test", "Accuracy at 0% referral"] == (18, 20, False)
    assert found["test", "Diseased chests predicted normal"] == (1, 14, False)
    assert found["test", "Share predicted"] == (20, 20, True)
    assert found["test", "Label other predicted normal"] == (0, 0, None)
    assert found["external", "Real chests turned away"] == (1, 10, False)
    assert found["external: north", "Wrong among predicted"] == (0, 5, True)
    assert found["wrong pictures", "Given a label"] == (1, 4, False)


def test_a_verdict_is_settled_only_when_the_interval_lies_on_one_side(whole):
    found = {(t.on, t.measure): (t.met, t.settled) for t in whole[0].targets}
    assert found["test", "Share predicted"] == (True, True)
    assert found["external: north", "Wrong among predicted"] == (True, False)
    assert found["test", "Diseased chests predicted normal"] == (False, False)
    assert found["wrong pictures", "Given a label"] == (False, True)


def test_splits_that_are_not_asked_for_are_never_read(tmp_path):
    groups = [(2, "normal", "normal", split, "home") for split in ("val", "external")]
    evaluation, _ = run(tmp_path, [*groups, (2, "ct", "missing", "test", "x")], ["val", "external"])
    assert [cohort.name for cohort in evaluation.cohorts] == ["val", "external"]
    assert (len(evaluation.cases), evaluation.unreadable) == (4, [])


def test_stability_names_the_way_of_saving_that_changes_labels(whole):
    by_way = whole[0].stability.by_way
    # Gamma 0.7 lifts the 11 pictures at grey 62 to 95, which is nearer to pneumonia's.
    assert counted(by_way["lighter"]["label_changed"]) == (11, 29)
    assert counted(by_way["jpeg"]["label_changed"]) == (0, 29)


def test_train_rows_bring_the_fitted_baselines(whole):
    assert len(whole[0].cohorts[0].comparison.scores) == 7
    assert "60 train rows" in whole[0].baselines_note


def test_disease_predicted_normal_is_the_worst_error(whole):
    errors = [(case.label, case.predicted) for case in whole[0].worst_errors]
    assert errors[0] == ("covid19", "normal")
    assert sorted(errors[1:]) == [("limb", "pneumonia"), ("pneumonia", "covid19")]


def test_the_page_stands_alone_and_keeps_text_as_text(whole):
    page = (whole[1] / "report.html").read_text()
    assert "<script" not in page
    assert HOSTILE in unescape(page)
    assert NOTICE in unescape(page)
    assert "not COVIDx" in page
    assert "30 of 30 chests name no patient" in page
    assert "1 of 35 files could not be read" in page
    assert set(re.findall(r'(?:src|href)="(#|[^;"]*)', page)) == {
        "#",
        "data:image/svg+xml",
        "data:image/jpeg",
    }


def test_the_terminal_keeps_text_as_text(whole):
    console = Console(width=100, record=True)
    print_summary(whole[0], console)
    assert HOSTILE in console.export_text()


def test_the_files_are_their_owners_alone(whole):
    modes = {file.name: stat.S_IMODE(file.stat().st_mode) for file in whole[1].iterdir()}
    assert modes == {"report.html": 0o600, "report.json": 0o600}


@pytest.mark.parametrize(
    ("label", "leaning", "cohorts"),
    [("normal", "normal", 1), ("normal", None, 1), ("other", "covid19", 1), ("ct", None, 0)],
)
def test_one_picture_without_a_split_still_makes_a_report(tmp_path, label, leaning, cohorts):
    _, out = run(tmp_path, [(1, label, leaning, "", "")])
    figures = json.loads((out / "report.json").read_text())
    assert [cohort["name"] for cohort in figures["cohorts"]] == ["all"] * cohorts
    assert figures["cases"][0]["leaning"] == leaning
    assert "the manifests have none" in figures["baselines_note"]
