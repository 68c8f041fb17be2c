"""``dysarthric record``."""

from pathlib import Path
from typing import Annotated

import typer

import dysarthric as dy
from dysarthric.cli import options, terminal


def record(
    out: options.Out,
    prompts: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="One prompt a line. By default, everyday phrases."),
    ] = None,
    repeats: Annotated[
        int, typer.Option(metavar="N", min=1, help="Takes of each prompt. Commands want 3.")
    ] = 1,
    speaker: Annotated[
        str | None, typer.Option(metavar="NAME", help="By default the one already in DIR.")
    ] = None,
    port: Annotated[
        int | None, typer.Option(metavar="N", min=0, max=65535, help="The page's port.")
    ] = None,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Only print the page's address.")
    ] = False,
) -> None:
    """Record prompts in a browser, with one key or switch.

    Each take is saved at once. Run the same command again to resume.
    """
    import threading
    import webbrowser

    session = dy.recorder.Session(out, prompts, repeats=repeats, speaker=speaker)
    with dy.recorder.Server(session, port) as server:
        _tell_progress(session)
        terminal.notice("Record at this address. Choose Finish there, or press Ctrl-C, to stop.")
        terminal.result(server.url)
        if not no_browser:
            # With some browsers the call returns only when they close.
            threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
        server.serve_forever()
    _tell_progress(session)


def _tell_progress(session: "dy.recorder.Session") -> None:
    progress = session.progress()
    terminal.notice(
        f"Takes in {session.folder}: {progress.done:,} of {progress.wanted:,} "
        f"(speaker: {session.speaker})."
    )
