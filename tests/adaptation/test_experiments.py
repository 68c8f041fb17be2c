"""The experiments that train, on a tiny model and synthetic tones."""

import csv
import json
from dataclasses import replace

import jiwer
import pytest
import soundfile
import transformers

import dysarthric as dy
from dysarthric.cli.program import main
from dysarthric.datasets import splits
from dysarthric.errors import DysarthricError

QUICK = dy.Recipe(learning_rate=3e-3, epochs=2, precision="float32")


@pytest.fixture(scope="module")
def corpus(speakers):
    return dy.load_corpus(speakers)


@pytest.fixture(scope="module")
def options(tiny_model):
    return {"model": tiny_model, "preset": "exact", "language": "en", "device": "cpu"}


@pytest.fixture(scope="module")
def tuned(corpus, options, tmp_path_factory):
    out, split = tmp_path_factory.mktemp("tuned"), splits.by_take(corpus, 0.4)
    recipe = replace(QUICK, epochs=12)
    result = dy.experiments.finetune(
        corpus, out=out, recipe=recipe, train_on_controls=False, split=split, **options
    )
    return out, split, result


def rows_of(folder):
    with (folder / "hypotheses.csv").open(encoding="utf-8-sig", newline="") as table:
        return list(csv.DictReader(table))


def wer_of(rows):
    return jiwer.wer(*([row[side].lower() for row in rows] for side in ("reference", "hypothesis")))


def spy(monkeypatch, name):
    """The corpus and the recipe of each training that finishes."""
    calls, real = [], getattr(dy.adaptation, name)

    def record(*arguments, **more):
        result = real(*arguments, **more)
        calls.append((arguments[-1], more["recipe"]))
        return result

    monkeypatch.setattr(dy.adaptation, name, record)
    return calls


def test_finetune_reports_groups_and_prompts_as_jiwer_scores_them(tuned):
    out, split, _ = tuned
    groups = json.loads((out / "results.json").read_text())["groups"]
    seen = {u.text for u in split.train if u.severity != "control"}
    for system in ("start", "fine-tuned"):
        rows = rows_of(out / "runs" / system)
        for group in ("dysarthric", "control"):
            own = [row for row in rows if (row["severity"] == "control") == (group == "control")]
            for prompts, wanted in {"all": (True, False), "seen": (True,), "new": (False,)}.items():
                part = [row for row in own if (row["reference"] in seen) in wanted]
                figures = groups[group][prompts]["systems"][system]
                assert (figures["takes"], figures["wer"]) == (
                    len(part),
                    pytest.approx(wer_of(part)),
                )
    assert "Loss: fine-tuned" in (out / "report.html").read_text()


def test_scoring_a_model_on_its_training_takes_never_passes_unnoticed(
    tuned, corpus, tiny_model, tmp_path
):
    out, split, _ = tuned
    learned = {u.id for u in split.train if u.severity != "control"}
    recognizer = dy.load_recognizer(out / "runs/fine-tuned/model", preset="exact")
    dy.evaluate(recognizer, corpus, out=tmp_path)
    stock = dy.evaluate(dy.load_recognizer(tiny_model, preset="exact"), corpus)
    loaded, stored = (
        dy.Evaluation.load(tmp_path),
        json.loads((tmp_path / "results.json").read_text()),
    )

    rest = wer_of([row for row in rows_of(tmp_path) if row["id"] not in learned])
    assert stored["learned_takes"] == loaded.learned_takes == len(learned)
    assert stored["by"]["use in training"]["not learned from"]["wer"] == pytest.approx(rest)
    comparison, vote = dy.compare([stock, loaded]), dy.experiments.vote([stock, loaded])
    for text in (loaded, comparison, vote, (tmp_path / "report.html").read_text()):
        assert f"trained or validated on {len(learned)} of the 60" in str(text)
    assert b"use in training" not in b"".join(stock.files().values())


def test_leaving_speakers_out_resumes_and_never_mixes_settings(
    corpus, options, tmp_path, monkeypatch
):
    calls = spy(monkeypatch, "finetune")
    options = {**options, "out": tmp_path, "protocol": "speakers"}

    def interrupt(done, total):
        if calls:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        dy.experiments.finetune(corpus, recipe=QUICK, progress=interrupt, **options)
    with pytest.raises(DysarthricError, match="epochs of the fine-tuning was 2, is 3"):
        dy.experiments.finetune(corpus, recipe=replace(QUICK, epochs=3), **options)
    result = dy.experiments.finetune(corpus, recipe=QUICK, **options)

    assert [train.speakers for train, _ in calls] == [("s2", "s3"), ("s1", "s3")]
    scored = [row.id for row in result.evaluations["fine-tuned"].rows]
    controls = {u.id for train, _ in calls for u in train if u.speaker == "s3"}
    assert len(scored) == len(set(scored) - controls) == 44
    assert not list(tmp_path.rglob("*.safetensors"))
    with pytest.raises(DysarthricError, match="already exists"):
        dy.experiments.finetune(corpus, recipe=QUICK, **options)


def test_a_pretrained_only_model_is_scored_only_afterwards(corpus, options, tones, tmp_path):
    bare = tones.save_model(tmp_path / "bare", transformers.Wav2Vec2ForPreTraining)
    transformers.Wav2Vec2ForPreTraining.from_pretrained(options["model"]).save_pretrained(bare)
    options = {**options, "model": bare, "out": tmp_path / "out"}
    result = dy.experiments.finetune(
        corpus, recipe=replace(QUICK, epochs=12, batch_size=3, learning_rate=5e-4), **options
    )
    assert list(result.evaluations) == ["fine-tuned"]
    assert not any(line.startswith("Model:") for line in result.departures)


def test_a_failed_training_is_a_result(corpus, options, tmp_path):
    recipe = replace(QUICK, learning_rate=1e30)
    result = dy.experiments.finetune(corpus, out=tmp_path / "out", recipe=recipe, **options)
    assert "no model, because training" in str(result)
    assert json.loads((tmp_path / "out/results.json").read_text())["runs"]["fine-tuned"]["failure"]


def test_options_change_single_fields_of_the_thesis_recipe(speakers, tiny_model, tmp_path, capsys):
    command = f"experiment finetune {speakers} --out {tmp_path} --model {tiny_model} --language en"
    assert not main([*command.split(), "--epochs", "1", "--weight-decay", "0", "--json"])
    result = json.loads(capsys.readouterr().out)
    assert "Recipe: weight_decay is 0.0, not 0.005, epochs is 1, not 30." in result["departures"]
    assert result["design"]["Trained on"] == "Dysarthric speakers only."


def test_enrolments_are_nested_and_hold_no_test_prompt(corpus, options, tmp_path, monkeypatch):
    calls = spy(monkeypatch, "personalize")
    result = dy.experiments.adaptation(
        corpus, out=tmp_path, speakers=["s1"], enrolment=[9, 0.02, 0.08], recipe=QUICK, **options
    )
    start, tiny, *points = result.points["s1"]
    (small, _), (large, _) = calls
    tested = rows_of(tmp_path / "runs/start")
    assert set(small) < set(large)
    assert not {u.text for u in large} & {row["reference"] for row in tested}
    for point, given in zip(points, (small, large), strict=True):
        assert 60 * point.minutes == pytest.approx(
            sum(soundfile.info(u.path).duration for u in given)
        )
    assert start.summary.wer == pytest.approx(wer_of(tested))
    assert tiny.summary is None
    assert "needs at least 5 recordings" in (tmp_path / "report.html").read_text()


def test_every_method_gets_a_row(corpus, options, tmp_path, monkeypatch):
    first, personal = spy(monkeypatch, "finetune"), spy(monkeypatch, "personalize")
    recipe = replace(QUICK, epochs=1)
    result = dy.experiments.methods(
        corpus, out=tmp_path, recipe=recipe, first_recipe=recipe, **options
    )
    tested = rows_of(tmp_path / "runs/start")
    assert {train.speakers for train, _ in personal} == {("s1",)}
    assert [train.speakers for train, _ in first] == [("s2", "s3")] * 4
    trained = {u.text for train, _ in first + personal for u in train}
    assert not trained & {row["reference"] for row in tested}
    rows = result.to_dict()["rows"]
    assert len(rows) == len(personal) == 9
    for name, row in rows.items():
        relative = wer_of(rows_of(tmp_path / "runs" / name)) / wer_of(tested) - 1
        assert row["relative_change"] == pytest.approx(relative)
    assert not list(tmp_path.rglob("*.safetensors"))


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("finetune", {"speakers": ["s1"]}, "only with --protocol speakers"),
        ("finetune", {"recipe": dy.Recipe(layers=[7])}, "no layer 7"),
        ("adaptation", {"speakers": ["nobody"]}, "no speaker 'nobody'"),
        ("adaptation", {"enrolment": [0.001]}, "no enrolment has"),
        ("adaptation", {"enrolment": [float("nan")]}, "must be finite"),
        ("methods", {"only": ["magic"]}, "no method named 'magic'"),
        ("methods", {"speakers": ["s1", "s2"]}, "reptile needs recordings of 2 speakers"),
    ],
)
def test_mistakes_are_refused_before_any_work(corpus, options, tmp_path, name, changes, message):
    with pytest.raises(DysarthricError, match=message):
        getattr(dy.experiments, name)(corpus, out=tmp_path, **options, **changes)
    assert not list(tmp_path.iterdir())


def test_a_leaking_split_and_a_strangers_folder_are_refused(corpus, options, tmp_path):
    leaking = splits.Split(corpus, corpus[:3])
    with pytest.raises(DysarthricError, match="3 takes on both sides"):
        dy.experiments.methods(corpus, out=tmp_path, split=leaking, **options)
    (tmp_path / "runs/mine").mkdir(parents=True)
    with pytest.raises(DysarthricError, match="in the way"):
        dy.experiments.finetune(corpus, out=tmp_path, overwrite=True, **options)
