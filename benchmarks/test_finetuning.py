"""Fine-tuning against the transformers Trainer, on the same clips, batch size and layers.

Each run is timed from a loaded model to the end of its last step, with cold caches. Ours includes
its check of the data and its two validations. On a GPU the weights are random and the audio is
synthetic noise, so that it needs no network and no corpus.
"""

import pytest
import torch
import transformers

import dysarthric as dy
from dysarthric.adaptation.examples import check
from dysarthric.adaptation.learners import open_learner
from dysarthric.adaptation.run import Run
from dysarthric.defaults import DEFAULT_MODEL
from dysarthric.models.checkpoint import Checkpoint

RATE, EPOCHS, LAYERS, RANK = 16_000, 2, 8, 16
BATCH = {"cpu": 8, "cuda": 32}
NOISE_CLIPS = {"cpu": 9, "cuda": 2049}


@pytest.fixture(scope="module")
def job(request, gpu):
    """A model's folder, recordings in memory, and the device."""
    if request.param == "cpu":
        torgo = dy.load_corpus(request.getfixturevalue("data") / "torgo").where(hint="")
        chosen = torgo.filter(lambda u: u.severity != "control")[7::45][:17]
        folder, clips = Checkpoint.find(DEFAULT_MODEL).folder, [(u.load(), u.text) for u in chosen]
    else:
        folder, draw = map(request.getfixturevalue, ("random_base", "noise_clips"))
        noise = (dy.Signal(clip, RATE) for clip in draw(NOISE_CLIPS[gpu]))
        clips = [(clip, " ".join(["word"] * round(clip.duration + 0.1))) for clip in noise]
    utterances = tuple(
        dy.Utterance(str(at), "speaker", text, str(at), {"audio": lambda clip=clip: clip})
        for at, (clip, text) in enumerate(clips)
    )
    return folder, dy.Corpus(utterances), "cpu" if request.param == "cpu" else gpu


def ours(folder, corpus, device, method, trim):
    recipe = dy.Recipe(
        method=method,
        layers=range(LAYERS),
        rank=RANK,
        batch_size=BATCH[device],
        trim=trim,
        patience=None,
    )
    learner = open_learner(Checkpoint.find(folder), recipe, "en", torch.device(device), ())
    schedule = recipe.schedule(epochs=EPOCHS, validations=1)

    def train():
        run = Run(learner, check(corpus, learner), corpus[1:], corpus[:1])
        report = run.train(schedule, folder=None, overwrite=False, progress=None, notify=None)
        return report.history.steps

    return train


def trainer(folder, corpus, device, method, bfloat16, out):
    network = transformers.Wav2Vec2ForCTC.from_pretrained(
        folder, ctc_loss_reduction="mean", ctc_zero_infinity=True
    )
    network.freeze_feature_encoder()
    network.wav2vec2.masked_spec_embed.data.uniform_()
    trained = ("feature_projection.", *(f"layers.{index}." for index in range(LAYERS)))
    for name, parameter in network.named_parameters():
        parameter.requires_grad_(any(f".{part}" in name for part in trained) and "conv" not in name)
    if method == "lora":
        import peft

        linear = [
            name
            for name, layer in network.named_modules()
            if isinstance(layer, torch.nn.Linear) and layer.weight.requires_grad
        ]
        network = peft.get_peft_model(network, peft.LoraConfig(r=RANK, target_modules=linear))
    extract = transformers.AutoFeatureExtractor.from_pretrained(folder)
    tokenizer = transformers.Wav2Vec2CTCTokenizer(folder / "vocab.json")
    rows = [
        {
            "input_values": extract(u.load().data, sampling_rate=RATE).input_values[0],
            "labels": tokenizer(dy.text.normalize(u.text).upper()).input_ids,
        }
        for u in corpus[1:]
    ]

    def collate(batch):
        def padded(name, filler):
            parts = [torch.as_tensor(row[name]) for row in batch]
            return torch.nn.utils.rnn.pad_sequence(parts, True, filler)

        return {"input_values": padded("input_values", 0), "labels": padded("labels", -100)}

    arguments = transformers.TrainingArguments(
        out,
        per_device_train_batch_size=BATCH[device],
        num_train_epochs=EPOCHS,
        train_sampling_strategy="group_by_length",
        bf16=bfloat16,
        use_cpu=device == "cpu",
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
        remove_unused_columns=False,
    )
    loop = transformers.Trainer(
        network, arguments, train_dataset=rows, data_collator=collate, processing_class=extract
    )
    return lambda: loop.train().global_step


@pytest.mark.parametrize(
    "system", ["ours", "ours, no trimming", "Trainer, bfloat16", "Trainer, float32"]
)
@pytest.mark.parametrize("method", ["lora", "layers"])
@pytest.mark.parametrize(
    "job", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)], indirect=True
)
def test_training(race, request, monkeypatch, job, tmp_path, method, system):
    folder, corpus, device = job
    if request.node.get_closest_marker("cuda"):
        # Blanks are all that noise can teach, and the run would be stopped for writing only those.
        monkeypatch.setattr("dysarthric.adaptation.objective._FEWEST_CHARACTERS", 0)
    is_peer = system.startswith("Trainer")
    if is_peer:
        train = trainer(folder, corpus, device, method, "bfloat16" in system, tmp_path)
    else:
        train = ours(folder, corpus, device, method, trim=system == "ours")
    seconds = EPOCHS * sum(u.load().duration for u in corpus[1:])
    name = f"training {method} on {device}"
    steps = race(name, system, train, audio_seconds=seconds, is_peer=is_peer, rounds=1, warm_ups=0)
    assert steps == EPOCHS * (len(corpus) - 1) // BATCH[device]


@pytest.fixture(scope="module")
def slow_speaker(data):
    """The stock recogniser, profiles with and without a tempo, and the speaker's other clips."""
    own, stock = dy.load_corpus(data / "torgo").where(speaker="M05"), dy.load_recognizer()
    recipes = {
        "profile": dy.Recipe(epochs=2, members=1),
        "profile, tempo 1": dy.Recipe(epochs=2, members=1, match_tempo=False),
    }
    profiles = {name: dy.personalize(stock, own[:30], recipe=r) for name, r in recipes.items()}
    assert not any(profile.report.kept_start for profile in profiles.values())
    return {"base model": stock, **profiles}, own[30:]


@pytest.mark.parametrize("system", ["base model", "profile", "profile, tempo 1"])
def test_decoding_with_a_profile(race, slow_speaker, system):
    recognizers, clips = slow_speaker
    heard = race(
        "decoding with a profile",
        system,
        lambda: recognizers[system].transcribe(clips),
        audio_seconds=sum(clip.load().duration for clip in clips),
        is_peer=system == "base model",
        rounds=3,
    )
    assert any(transcript.text for transcript in heard)


@pytest.mark.parametrize("method", ["none", "tempo", "noise", "reverb", "vtlp", "dysarthria"])
@pytest.mark.parametrize("job", ["cpu"], indirect=True)
def test_augmenting_on_the_fly(race, job, method):
    """The default recipe for its usual 5 epochs, so that its cache of the front end is in use."""
    folder, corpus, device = job
    recipe = dy.Recipe(augmentations=[] if method == "none" else [method], patience=None)
    learner = open_learner(Checkpoint.find(folder), recipe, "en", torch.device(device), ())
    schedule = recipe.schedule(epochs=5, validations=1)

    def train():
        run = Run(learner, check(corpus, learner), corpus[1:], corpus[:1])
        return run.train(schedule, folder=None, overwrite=False, progress=None, notify=None)

    seconds = 5 * sum(u.load().duration for u in corpus[1:])
    is_plain = method == "none"
    report = race("augmenting", method, train, audio_seconds=seconds, is_peer=is_plain, rounds=1)
    assert report.history.epochs == 5
