import json
from functools import partial

import numpy as np
import pytest

import dysarthric as dy
from dysarthric.cli import main
from dysarthric.experiments.ablations import bench, small_model
from dysarthric.experiments.ablations.division import Division
from dysarthric.experiments.ablations.plan import Variant
from dysarthric.metrics.resampling import holm

VARIANTS = """
[variants.stock]
model = '{model}'
decoder = {{ preset = "exact" }}

[variants.filtered]
base = "stock"
enhancement = ["wiener", "rate"]

[variants.tuned]
base = "stock"
adaptation = "finetune"
augmentation = ["volume", "noise low=30 high=40"]
recipe = {{ epochs = 1, members = 1 }}

[variants.trimmed]
base = "tuned"
decoder = {{ trim = true }}

[variants."small / fbank"]
features = "fbank bands=20"
augmentation = ["volume", "specaugment"]
recipe = {{ epochs = 40 }}
"""


def write_plan(folder, corpus, variants, protocol='protocol = "takes"'):
    (folder / "plan.toml").write_text(
        f"corpus = '{corpus}'\nlanguage = 'xx'\n{protocol}\n{variants}"
    )
    return folder / "plan.toml"


def test_variants_share_work_resume_and_are_ranked(tmp_path, speakers, tiny_model, monkeypatch):
    trainings, finetune = [], dy.adaptation.finetune
    monkeypatch.setattr(
        dy.adaptation, "finetune", lambda *a, **k: trainings.append(k) or finetune(*a, **k)
    )
    protocol = "protocol = { test_share = 0.4, tuning_share = 0.3 }"
    plan = write_plan(tmp_path, speakers, VARIANTS.format(model=tiny_model), protocol)

    def interrupt(done, total):
        if done >= 75:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        dy.experiments.ablation(plan, out=tmp_path / "out", progress=interrupt)
    result = dy.experiments.ablation(plan, out=tmp_path / "out")
    (training,) = trainings
    assert training["recipe"].augmentations == ("volume", "noise low=30 high=40")

    rows = result.rows
    assert [row.tuning.wer for row in rows.values()] == sorted(r.tuning.wer for r in rows.values())
    assert next(iter(rows)) == "small / fbank"
    assert rows["small / fbank"].test.overall.cer < 0.5
    assert {row.speaker for row in rows["stock"].test.rows} == {"s1", "s2"}
    parts = (rows["stock"].test, rows["stock"].tuning)
    assert not set.intersection(*({row.reference for row in part.rows} for part in parts))
    assert rows["trimmed"].base == "tuned"
    assert rows["tuned"].difference.wer == pytest.approx(
        rows["tuned"].test.wer - rows["stock"].test.wer
    )
    compared = [row for row in rows.values() if row.base]
    assert [r.corrected_p for r in compared] == holm([r.difference.p_value for r in compared])
    assert dy.Evaluation.load(tmp_path / "out/runs/variant-tuned").wer == rows["tuned"].test.wer
    assert "<svg" in (tmp_path / "out/report.html").read_text()
    assert not list((tmp_path / "out").rglob("*.safetensors"))

    monkeypatch.setattr(bench, "evaluate", None)
    assert main(["experiment", "ablation", str(plan), "--out", str(tmp_path / "out")]) == 1
    again = ["experiment", "ablation", str(plan), "--out", str(tmp_path / "out"), "--overwrite"]
    assert main(again) == 0
    assert json.loads((tmp_path / "out/results.json").read_text()) == json.loads(
        json.dumps(result.to_dict())
    )


def test_a_changed_noise_file_is_other_work(tmp_path):
    variant = Variant(augmentation=(f"noise file={tmp_path / 'n.wav'} low=3",))
    digests = set()
    for content in (b"one", b"two"):
        (tmp_path / "n.wav").write_bytes(content)
        digests.update(variant.sources())
    assert len(digests) == 2


def test_only_real_recordings_with_the_label_are_scored():
    labels = [("a", "1", "head"), ("a", "1", "array"), ("a", "2", "head"), ("voice", "3", "array")]
    corpus = dy.Corpus(
        tuple(
            dy.Utterance(
                take + microphone,
                speaker,
                "word",
                take,
                {"audio": None},
                severity="synthetic" * (speaker == "voice"),
                microphone=microphone,
            )
            for speaker, take, microphone in labels
        )
    )
    (fold,) = Division(label="microphone", test=("array",)).apply(corpus).folds
    assert [[u.id for u in side] for side in fold] == [["2head"], ["1array"]]


def test_profiles_are_made_for_each_scored_speaker(tmp_path, speakers, tiny_model):
    variants = f"[variants.stock]\nmodel = '{tiny_model}'\n[variants.own]\nbase = 'stock'\n"
    variants += "adaptation = 'personalize'\nrecipe = { epochs = 1, members = 1 }"
    plan = write_plan(tmp_path, speakers, variants)
    own = dy.experiments.ablation(plan, out=tmp_path / "out").rows["own"].test
    assert own.overall.speakers == 2
    assert not own.leak_notices


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("enhancment = 'wiener'", "no key named 'enhancment'; choose from base, model, features"),
        ("enhancement = 'weiner'", "choose from rate, subtraction, wiener"),
        ("features = ['mfcc', 'plp order=x']", "order must be a whole number"),
        ("features = 'fbank bands=900'", "bands must be from 1 to 120"),
        ("adaptation = 'lora'", "choose from none, finetune, personalize"),
        ("augmentation = 'noise'", "need an adaptation or features"),
        ("adaptation = 'finetune'\naugmentation = 'specaugment'", "need features"),
        ("adaptation = 'finetune'\nrecipe = { epochs = '3' }", "epochs must be a whole number"),
        ("features = 'mfcc'\nrecipe = { rank = 4 }", "choose from epochs"),
        ("decoder = { words = 'absent.txt' }", "absent.txt: no such file"),
        ("base = 'later'", "no earlier variant named 'later'; choose from a"),
        ("[protocol]\nsplit = 'random'", "choose from prompts, takes, days, speakers"),
        ("[protocol]\nlabel = 'speaker'\ntest = 's9'", "no speaker 's9'"),
        ("features = 'mfcc'\nenhancement = ['autoencoder', 'vmd']", "so it comes last"),
        ("decoder = { preset = 'exact', match_tempo = true }", "needs a stock model"),
        ('model = "my\\tmodel"', "control character"),
        ("enhancement = wiener", "not valid TOML"),
    ],
)
def test_a_faulty_plan_is_refused_before_any_work(tmp_path, speakers, text, message):
    variants = f"[variants.a]\nfeatures = 'mfcc'\n[variants.b]\n{text}"
    with pytest.raises(dy.DysarthricError, match=message):
        dy.experiments.ablation(write_plan(tmp_path, speakers, variants, ""), out=tmp_path / "out")
    assert not list(tmp_path.glob("out/*"))


def test_a_small_models_output_does_not_depend_on_its_batch(recordings):
    corpus = dy.load_corpus(recordings)[:6]
    model = dy.frame_ctc.train(
        corpus, lambda u: dy.features.mfcc(u.load()), schedule=dy.training.Schedule(1), device="cpu"
    ).model
    short, long = (dy.features.mfcc(u.load()) for u in corpus[:2])
    alone = model.emissions(short).log_probs
    together, _ = model.log_probs([model.standardized(each).data for each in (short, long)])
    np.testing.assert_allclose(together[0, : len(alone)].detach(), alone, atol=1e-4)


def test_the_autoencoder_learns_from_real_speech_whose_pauses_are_trimmed(
    data, tmp_path, monkeypatch
):
    brief = partial(small_model.train_denoiser, epochs=1)
    monkeypatch.setattr(small_model, "train_denoiser", brief)
    dy.datasets.export(dy.load_corpus(data / "torgo")[:12], tmp_path / "clips", "audiofolder")
    variant = "[variants.a]\nfeatures = 'mfcc'\nrecipe.epochs = 1\n"
    variant += "[variants.b]\nbase = 'a'\nenhancement = 'autoencoder'"
    dy.experiments.ablation(write_plan(tmp_path, "clips", variant), out=tmp_path / "out")
    scored = dy.Evaluation.load(tmp_path / "out" / "runs" / "variant-b")
    assert scored.rows
    assert not scored.unreadable
