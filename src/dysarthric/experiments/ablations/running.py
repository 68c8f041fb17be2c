"""From an ablation's plan to its report."""

from dataclasses import asdict
from os import PathLike

from dysarthric import choices, storage
from dysarthric.datasets import load_corpus
from dysarthric.experiments.ablations.cache import SIGNALS, Cache
from dysarthric.experiments.ablations.result import Ablation
from dysarthric.experiments.files import (
    EVALUATION_FILES,
    SUMMARY_FILES,
    lock_output,
    remove_stale,
    summary_files,
)
from dysarthric.experiments.runs import FINISHED, folder_names
from dysarthric.experiments.transcribing import Progress
from dysarthric.reports.paths import last_part

CACHE = "ablation-cache"


@lock_output
def ablation(
    plan: str | PathLike[str],
    *,
    out: str | PathLike[str],
    device: str | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Ablation:
    """Compare the variants that a TOML file names, on its corpus and under its protocol.

    The same call resumes an interrupted run. After variants are added or changed, only those run.

    Args:
        plan: The TOML file.
        out: A folder for ``results.json``, ``report.html`` and each variant's folder in ``runs``.
        device: ``cpu``, ``cuda`` or ``cuda:N``. The default is CUDA if there is one.
        overwrite: Replace an earlier report.
        progress: Called with the percentage done, and 100.

    Raises:
        DysarthricError: The plan, its corpus or the folder cannot be used.
    """
    from dysarthric.experiments.ablations.plan import Variant, read_plan

    read, folder = read_plan(plan), storage.expand_home(out)
    divided = read.division.apply(load_corpus(read.corpus))
    places = {n: f"{FINISHED}/{p}" for n, p in folder_names(list(read.variants), "variant").items()}
    own_files = [f"{place}/{name}" for place in places.values() for name in EVALUATION_FILES]
    storage.claim(folder, [*SUMMARY_FILES, *own_files], overwrite=overwrite)

    from dysarthric.decoding.supplied import read_sentences
    from dysarthric.experiments.ablations.bench import Bench

    cache = Cache(folder / CACHE)
    scored = Bench(read.variants, divided.folds, cache, read.language, device).run(progress)
    facts, usual = {"Protocol": divided.description}, asdict(Variant())
    for name, variant in read.variants.items():
        changed = {key: value for key, value in asdict(variant).items() if value != usual[key]}
        facts[f"Variant {name}"] = _describe(changed) or "the defaults"
    spoken = {n: read_sentences(v.spoken, "en") for n, v in read.variants.items() if v.spoken}
    bases = {name: variant.base for name, variant in read.variants.items()}
    result = Ablation(scored, bases, divided.tuning, facts, spoken)
    cache.remove(SIGNALS)
    files = {
        f"{places[name]}/{file}": data
        for name, row in result.rows.items()
        for file, data in row.test.files().items()
    }
    files |= summary_files(result.page(), result.to_dict())
    storage.write_files(folder, files, overwrite=overwrite)
    found = {f"{FINISHED}/{path.name}" for path in folder.glob(f"{FINISHED}/variant-*")}
    stale = found - {places[name] for name in result.rows} if overwrite else set()
    remove_stale(folder, (f"{place}/{name}" for place in stale for name in EVALUATION_FILES))
    return result


def _describe(value: object) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{key}: {_describe(each)}" for key, each in value.items())
    if isinstance(value, tuple):
        return ", ".join(map(choices.redact_paths, value))
    return last_part(str(value))
