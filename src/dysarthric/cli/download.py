"""``dysarthric download``."""

from contextlib import ExitStack
from typing import Annotated

import typer

from dysarthric.cli import options, terminal
from dysarthric.cli.progress import Progress, resumable
from dysarthric.cli.sharing import given, option
from dysarthric.errors import DysarthricError

app = typer.Typer(help="Get a corpus from its publisher.")


@app.command()
def torgo(
    out: options.Out,
    accept_terms: Annotated[
        bool, typer.Option("--accept-terms", help="Accept the terms without being asked.")
    ] = False,
    parts: Annotated[
        str | None, option("F,FC,M,MC", "By default all. F,M leaves out the control speakers.")
    ] = None,
    url: Annotated[
        str | None, typer.Option("--url", metavar="URL", help="A mirror's folder of the archives.")
    ] = None,
) -> None:
    """Download and unpack TORGO: 9.6 GB, and about 18 GB on the disk.

    It is free for academic, non-profit use. Run the same command again to resume.
    """
    from dysarthric.datasets import download

    terminal.notice(download.TORGO_TERMS)
    if not accept_terms and not _is_accepted():
        raise DysarthricError("the terms were not accepted; answer yes, or use --accept-terms")
    chosen = given({"parts": parts and parts.replace(",", " ").split(), "url": url})
    steps: dict[str, Progress] = {}
    with resumable(), ExitStack() as shown:

        def progress(step: str, done: int, total: int) -> None:
            if step not in steps:
                shown.close()
                terminal.notice(step)
                steps[step] = shown.enter_context(Progress(step, "MB"))
            steps[step](done // 10**6, total // 10**6)

        folder = download.torgo(out, accept_terms=True, progress=progress, **chosen)
    terminal.result(folder)


def _is_accepted() -> bool:
    try:
        return typer.confirm("Do you accept these terms?", err=True)
    except typer.Abort:
        terminal.notice("")
        return False
