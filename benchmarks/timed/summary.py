"""The closing table. Results are ``{size: {route: figures}}`` for each job."""

from timed.measuring import COMMAND, PYTHON

_HEADER = (
    "Feature",
    "Sizes",
    "Python, s",
    "Command line, s",
    "Peer, s",
    "Ratio",
    "Peak MB",
    "Flags",
)
_LEGEND = (
    "Cells give the small, usual and large size in turn, or those that the job has. The ratio is "
    "the fastest peer's time over the command line's, so above 1 this library is faster. Peak "
    "memory is the higher of Python's and the command line's."
)
_MISSING = "-"
# What two runs of one program may differ by: a share of the figure, and a least amount.
_NOISE = {"seconds": (0.05, 0.1), "cpu": (0.05, 0.1), "mb": (0.02, 5)}
_MARGIN = 1.25


def _outgrows(runs, figure):
    """Whether the last run's figure is well above what the earlier ones predict, were it linear.

    With two runs the line starts from nothing. A third takes out the cost of starting, which
    would otherwise hide the growth.
    """
    if len(runs) < 2:
        return False
    (x0, y0), (x1, y1), (x2, y2) = [(0, 0), *((run["amount"], run[figure]) for run in runs)][-3:]
    share, least = _NOISE[figure]
    rise = abs(y1 - y0) + max(share * y1, least)  # A fall can only be noise.
    return y2 - y1 > _MARGIN * rise * (x2 - x1) / (x1 - x0)


def table(jobs, results):
    rows = [_HEADER, ["---"] * len(_HEADER), *(_row(job, results[job.name]) for job in jobs)]
    return "\n".join([*(f"| {' | '.join(row)} |" for row in rows), "", _LEGEND])


def _row(job, by_size):
    sizes = sorted(by_size, key=int)
    done = [{r: f for r, f in by_size[size].items() if "error" not in f} for size in sizes]
    ours = [at.get(COMMAND) or at.get(PYTHON) for at in done]
    names = [peer.name for peer in job.peers]
    fastest = [
        min(filter(at.__contains__, names), key=lambda n: at[n]["seconds"], default=None)
        for at in done
    ]
    peers = [at.get(name) for at, name in zip(done, fastest, strict=True)]
    ratios = [p and o and p["seconds"] / o["seconds"] for p, o in zip(peers, ours, strict=True)]
    peaks = [max((at[r]["mb"] for r in (PYTHON, COMMAND) if r in at), default=None) for at in done]
    shown = " then ".join(dict.fromkeys(filter(None, fastest)))
    return (
        f"`{job.name}`",
        f"{_cell(map(int, sizes), ',')} {job.unit}",
        _seconds(at.get(PYTHON) for at in done),
        _seconds(at.get(COMMAND) for at in done) if job.command else "none",
        f"{_seconds(peers)} {shown}".strip() if names else "none",
        _cell(ratios, ".2f") if names else "",
        _cell(peaks, ",.0f"),
        "; ".join([*_growth(done), *_failures(by_size)]),
    )


def _growth(done):
    by_route = [[at[route] for at in done if route in at] for route in (COMMAND, PYTHON)]
    # Wall time alone also rises when the machine gets busy.
    for word, figures in (("time", ("seconds", "cpu")), ("memory", ("mb",))):
        if any(all(_outgrows(runs, name) for name in figures) for runs in by_route):
            yield f"**{word} grows faster than the input**"


def _failures(by_size):
    errors = {
        r: (s, f["error"]) for s, at in by_size.items() for r, f in at.items() if "error" in f
    }
    for route, (size, error) in errors.items():
        yield f"**{route} failed** at {size}: {' '.join(error.replace('|', '/').split())[:150]}"


def _seconds(runs):
    return _cell((run and run["seconds"] for run in runs), ".2f")


def _cell(values, style):
    return " / ".join(_MISSING if value is None else format(value, style) for value in values)
