"""Time every feature as whole processes: python benchmarks/everything.py DATA OUT [JOB...]

Each job runs through Python, the command line and its peers, on a small input and on ten times the
usual one. The command line also runs the usual size, which shows how time and memory grow.
A JOB is a name from timed/jobs.py, or a group: quick (the default) or slow.

OUT keeps each result as it comes, so the same command resumes and retries what failed. It also gets
the closing table, as table.md. The exit status is 1 if a program failed.
"""

import argparse
import json
import sys
from pathlib import Path

from timed import summary
from timed.inputs import Inputs
from timed.jobs import QUICK, SLOW
from timed.measuring import COMMAND, PYTHON, Bench

from dysarthric.defaults import DEFAULT_MODEL, JOINT_WHISPER
from dysarthric.storage import encode_json, write_atomic

JOBS = [*QUICK, *SLOW]
CHOICES = {"quick": QUICK, "slow": SLOW, **{job.name: [job] for job in JOBS}}


def routes_by_size(job, *, only_small):
    ours = [PYTHON, COMMAND] if job.command else [PYTHON]
    planned = {job.small: [*ours, *(peer.name for peer in job.peers)]}
    if job.usual and not only_small:
        planned.setdefault(job.usual, [ours[-1], *(p.name for p in job.peers if p.is_slow)])
        planned[10 * job.usual] = [*ours, *(p.name for p in job.peers if not p.is_slow)]
    return planned


def pending(job, by_size, *, only_small):
    """Each size and route that has no figures yet."""
    for size, routes in routes_by_size(job, only_small=only_small).items():
        known = by_size.get(str(size), {})
        yield from ((size, route) for route in routes if "seconds" not in known.get(route, ()))


def fetch_models(jobs):
    """No download is timed."""
    from dysarthric.models.checkpoint import Checkpoint

    Checkpoint.find(DEFAULT_MODEL)
    if any("accurate" in job.python for job in jobs):
        Checkpoint.find(JOINT_WHISPER)


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"Jobs: {', '.join(CHOICES)}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("data", type=Path, metavar="DATA", help="the real recordings")
    parser.add_argument("out", type=Path, metavar="OUT")
    parser.add_argument("jobs", nargs="*", metavar="JOB", default=["quick"])
    parser.add_argument("--small", action="store_true", help="run only the small inputs")
    parser.add_argument("--again", action="store_true", help="forget these jobs' earlier results")
    arguments = parser.parse_intermixed_args()
    if unknown := [name for name in arguments.jobs if name not in CHOICES]:
        parser.error(f"no job is named {unknown[0]}; choose from {', '.join(CHOICES)}")
    if not (arguments.data / "torgo_reference.csv").is_file():
        parser.error(f"{arguments.data} has no torgo_reference.csv")
    return arguments


def main():
    arguments = parse_arguments()
    out = arguments.out.resolve()
    inputs, bench = Inputs(arguments.data.resolve(), out / "inputs"), Bench(out)
    store = out / "timings.json"
    results = json.loads(store.read_bytes()) if store.exists() else {}
    jobs = [job for job in JOBS if any(job in CHOICES[name] for name in arguments.jobs)]
    if arguments.again:
        results |= {job.name: {} for job in jobs}
    fetch_models(jobs)

    failed = False
    for job in jobs:
        by_size, built = results.setdefault(job.name, {}), {}
        for size, route in list(pending(job, by_size, only_small=arguments.small)):
            try:
                if size not in built:
                    built[size] = job.inputs(inputs, size)
                figures = bench.measure(job, route, built[size])
                figures["amount"] = built[size].get("amount", size)
            except Exception as error:  # It is shown in the job's row.
                figures, failed = {"error": str(error) or repr(error)}, True
            by_size.setdefault(str(size), {})[route] = figures
            write_atomic(store, encode_json(results))
            outcome = figures.get("error") or "{seconds:.2f} s, {mb:.0f} MB".format(**figures)
            print(f"{job.name}, {size}, {route}: {outcome}", file=sys.stderr)

    table = summary.table([job for job in JOBS if results.get(job.name)], results)
    write_atomic(out / "table.md", f"{table}\n".encode())
    print(table)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
