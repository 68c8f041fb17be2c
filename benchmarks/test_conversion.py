"""A CycleGAN-VC2 step against the usual loop, and the speed of converting files."""

import numpy as np
import pytest
import torch
from usual_cyclegan import Usual, differences

import dysarthric as dy
from dysarthric import training
from dysarthric.conversion.objective import CycleObjective
from dysarthric.models.cyclegan_vc2 import CROP, SIZES, CycleGAN, Size

CUDA = pytest.mark.cuda
RUNS = [("cpu", 1), *(pytest.param("cuda", 2**power, marks=CUDA) for power in range(6))]
STEPS = {"cpu": (3, 20), "cuda": (10, 500)}
"""In a round of the usual loop, and in a round of ours at batch size 1."""


@pytest.fixture
def size(pytestconfig):
    return Size(4, 1, 4) if pytestconfig.getoption("rehearse") else SIZES["paper"]


def paper_objective(device, size, batch_size=1, steps=1, **settings):
    recipe = dy.conversion.ConversionRecipe(
        "paper", steps, batch_size=batch_size, **settings
    ).filled(device)
    dtype = training.compute_dtype(recipe.schedule(), torch.device(device))
    voices = list(np.random.default_rng(0).standard_normal((2, 5_000, 34), np.float32))
    torch.manual_seed(0)
    return CycleObjective(CycleGAN(34, size).to(device), voices, recipe, dtype)


def first_batch(objective):
    return objective.epoch(np.random.default_rng(0), 1)[0]


@pytest.mark.parametrize("is_ours", [False, True])
@pytest.mark.parametrize("identity", [False, True])
@pytest.mark.parametrize(("device", "batch_size"), RUNS, indirect=["device"])
def test_training_step(race, benchmark, pytestconfig, device, size, batch_size, identity, is_ours):
    """The identity loss applies in 4% of the schedule. Ours is all of ``fit``, with its set-up."""
    steps = STEPS[device][is_ours]
    if is_ours:
        steps = round(steps / batch_size**0.5)
    if pytestconfig.getoption("rehearse"):
        steps = 1
    objective = paper_objective(device, size, batch_size, steps, identity_steps=steps * identity)
    usual, crops = Usual(objective.networks), objective.crops(first_batch(objective))

    def run():
        if is_ours:
            training.fit(objective, objective.recipe.schedule(), device=torch.device(device))
        else:
            for _ in range(steps):
                usual.step(*crops, with_identity=identity)
        if device == "cuda":
            torch.cuda.synchronize()

    race(
        f"CycleGAN step, {device}, batch {batch_size}{', with the identity loss' * identity}",
        "dysarthric" if is_ours else "usual loop",
        run,
        audio_seconds=steps * batch_size * CROP / 200,
        is_peer=not is_ours,
        describe=lambda _: f"{1000 * benchmark.stats['median'] / steps:.1f} ms a step",
    )


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=CUDA)], indirect=True)
@pytest.mark.parametrize(
    ("precision", "loss_error", "gradient_error"),
    [("float32", 1e-4, 0.005), ("bfloat16", 0.01, 0.15)],
)
def test_the_step_is_the_usual_one(device, size, precision, loss_error, gradient_error):
    objective = paper_objective(device, size, precision=precision)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        losses, gradients = differences(objective, first_batch(objective))
    print(f"{precision}: losses within {losses:.1e}, gradients within {gradients:.1e}")
    assert losses < loss_error and gradients < gradient_error


@pytest.fixture(scope="module")
def small_converter(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("converter")
    voices = (dy.conversion.load_voice(data / "arctic" / name)[:3] for name in ("bdl", "slt"))
    recipe = dy.conversion.ConversionRecipe("small", steps=2)
    dy.conversion.train(*voices, folder, recipe=recipe, device="cpu")
    return dy.conversion.Converter.load(folder, device="cpu")


@pytest.mark.parametrize("seconds", [1, 4, 120])
def test_converting(race, data, small_converter, seconds):
    speech = np.concatenate([u.load().data for u in dy.load_corpus(data / "LibriSpeech")[:30]])
    clip = dy.Signal(speech[16_000:][: seconds * 16_000], 16_000)
    race(
        f"Converting {seconds} s",
        "dysarthric",
        lambda: small_converter(clip),
        audio_seconds=clip.duration,
        is_peer=False,
    )
