import base64
import io
import math
import re

import numpy as np
import pytest
import soundfile
from bs4 import BeautifulSoup
from hypothesis import example, given
from hypothesis import strategies as st

import dysarthric as dy
from dysarthric.audio import encode_wav
from dysarthric.experiments import Baseline, Evaluation, Hypothesis, Protocol, players
from dysarthric.metrics import Interval
from dysarthric.reports import Curves, Table, summary_page
from dysarthric.reports.paths import shortener
from dysarthric.reports.plot import Estimate, Plot

MARKUP = '"><script>alert(1)</script><img src=x>'


def row(number, speaker="ann", heard="tin", audio="", severity=""):
    return Hypothesis(f"u{number}", speaker, audio, "gin", heard, f"t{number}", severity)


def page(evaluation, **options):
    return BeautifulSoup(evaluation.files(**options)["report.html"], "html.parser")


def test_every_kind_of_page_is_offline_and_keeps_text_as_text(tmp_path):
    rows = [row(1, MARKUP, MARKUP, severity=MARKUP), row(2, severity="control")]
    protocol = Protocol(MARKUP, MARKUP, {"model": "base", MARKUP: MARKUP})
    evaluation = Evaluation(rows, protocol, [dy.Skipped(MARKUP, MARKUP)])
    dy.compare({MARKUP: evaluation, "other": evaluation}, out=tmp_path / "comparison")
    Baseline({"one": evaluation, "two": evaluation}).save(tmp_path / "baseline")
    files = list(tmp_path.rglob("report.html"))
    assert len(files) == 4
    for file in files:
        parsed = BeautifulSoup(file.read_bytes(), "html.parser")
        assert MARKUP in parsed.main.text
        assert parsed.select("svg.plot")
        assert not parsed.select("script, img, audio, [src], [href]:not([href^='data:'])")
        assert not re.search(r"url\(|@import", parsed.style.text)


def test_a_page_shows_no_absolute_path():
    home = "/home/Jo Bloggs/speech"
    rows = [Hypothesis(f"{home}/a/1.wav", "ann", f"{home}/a/1.wav", "gin", "tin", "1")]
    skipped = [dy.Skipped(f"{home}/list.csv line 3 ({home}/b/2.wav)", "missing file")]
    unreadable = [dy.Skipped(f"{home}/b/3.wav", "empty file")]
    protocol = Protocol(f"{home}/list.csv", settings={"model": f"{home}/tuned/"})
    text = str(page(Evaluation(rows, protocol, skipped, unreadable)))
    assert "Bloggs" not in text
    for name in ("a/1.wav", "list.csv line 3 (b/2.wav)", "b/3.wav: empty file", "model: tuned"):
        assert name in text


@pytest.mark.parametrize(
    "names",
    [
        ["/home/jo/a.wav", "/home/al/b.wav"],
        ["/home/jo/a.wav", "/mnt/b.wav"],
        [r"C:\Users\jo\a.wav", r"C:\Users\al\b.wav"],
        [r"\\server\jo\a.wav", "b.wav"],
    ],
)
def test_paths_with_little_in_common_keep_only_their_names(names):
    assert list(map(shortener(names), names)) == ["a.wav", "b.wav"]


def test_audio_is_included_only_when_asked_and_within_a_limit(tmp_path, monkeypatch):
    wav = encode_wav(dy.Signal(np.linspace(-0.5, 0.5, 1600, dtype=np.float32), 16000))
    (tmp_path / "a.wav").write_bytes(wav)
    names = ["gone.wav", "a.wav", "a.wav"]
    evaluation = Evaluation(row(n, audio=str(tmp_path / name)) for n, name in enumerate(names))
    assert not page(evaluation).select("audio")
    monkeypatch.setattr(players, "MAX_AUDIO_BYTES", len(wav) + 10)
    parsed = page(evaluation, include_audio=True)
    (player,) = parsed.select("audio")
    samples, rate = soundfile.read(io.BytesIO(base64.b64decode(player["src"].partition(",")[2])))
    assert (len(samples), rate) == (1600, 16000)
    assert "health data" in parsed.text and "without audio: 2" in parsed.text


def test_a_large_page_is_bounded_and_says_so():
    skipped = [dy.Skipped(f"{n}.wav", "no text") for n in range(300)]
    parsed = page(Evaluation((row(n, f"S{n}") for n in range(1200)), skipped=skipped))
    assert len(parsed.select(".clip")) == 500
    for notice in ("500 of the 1,200 recordings", "1,000 rows of 1,200", "and 100 more"):
        assert notice in parsed.text


def test_dots_stand_where_the_axis_says():
    rows = [row(1, "ann"), row(2, "ann", "gin"), row(3, "bob")]
    plot = page(Evaluation(rows)).select_one("svg.plot")
    ticks = {text.text: float(text["x"]) for text in plot.select("text")}
    dots = [float(re.search(r"[\d.]+", dot["transform"])[0]) for dot in plot.select("g > g")]
    assert dots == pytest.approx([(ticks["0"] + ticks["100"]) / 2, ticks["100"]], abs=0.1)


@given(st.lists(st.floats(-50, 50), min_size=3, max_size=3))
def test_an_axis_encloses_zero_and_every_whisker(values):
    low, value, high = sorted(values)
    ticks = Plot("", [""], {"a": [Estimate(value, Interval(low, high, "take"))]}).ticks
    assert 0 in ticks and 2 <= len(ticks) <= 10
    assert ticks[0] - 1e-9 <= 100 * low and 100 * high <= ticks[-1] + 1e-9


def test_a_table_aligns_figures_right_and_prints_no_control_characters():
    table = Table("Rates", ["Name", "WER"], [["a\x1b[2J", "5.0%"], ["b", "100.0%"]])
    assert str(table).splitlines() == [
        "Rates",
        "Name      WER",
        "-----  ------",
        "a [2J    5.0%",
        "b      100.0%",
    ]


def drawn(series, **options):
    curves = {"Plot": Curves("Step", "Loss", series, **options)}
    html = summary_page("Run", notices=[], tables=[], curves=curves, facts={})
    return BeautifulSoup(html, "html.parser")


def vertices(parsed):
    lines = (line["points"].split() for line in parsed.select("polyline"))
    return [[tuple(map(float, point.split(","))) for point in line] for line in lines]


def tick_positions(parsed, axis):
    return {text.text: float(text[axis]) for text in parsed.select(f"text.{axis}")}


def test_a_summary_is_offline_keeps_text_as_text_and_shows_no_absolute_path():
    html = summary_page(
        MARKUP,
        notices=[MARKUP],
        tables=[Table(MARKUP, [MARKUP], [[MARKUP]])],
        curves={MARKUP: Curves(MARKUP, MARKUP, {MARKUP: [(1, 2)]})},
        facts={MARKUP: MARKUP, "Corpus": "/home/Jo Bloggs/speech", "Model": "maker/base"},
    )
    parsed = BeautifulSoup(html, "html.parser")
    assert not parsed.select("script, img, [src], [href]:not([href^='data:'])")
    for part in ("title", "h1", ".notice", "h2", "tbody th", "figcaption span", "dt"):
        assert parsed.select_one(part).text == MARKUP
    assert [value.text for value in parsed.select("dd")] == [MARKUP, "speech", "maker/base"]


def test_rates_stand_where_the_axes_say_in_order_of_x():
    parsed = drawn({"S1": [(3, 0.02), (0, 0.8), (1, 0.4)]}, percent=True)
    x, y = tick_positions(parsed, "x"), tick_positions(parsed, "y")
    assert list(x) == ["0", "1", "2", "3"]
    last = (x["3"], pytest.approx(0.9 * y["0%"] + 0.1 * y["20%"], abs=0.1))
    assert vertices(parsed) == [[(x["0"], y["80%"]), (x["1"], y["40%"]), last]]
    assert len(parsed.select(".curve .mark")) == 3


def test_a_loss_over_two_decades_gets_a_log_axis_and_few_marks():
    parsed = drawn({"training": [(step, 10 ** (1 - step / 250)) for step in range(501)]})
    (line,), y = vertices(parsed), tick_positions(parsed, "y")
    assert [line[step][1] for step in (0, 250, 500)] == [y["10"], y["1"], y["0.1"]]
    assert y["1"] == pytest.approx((y["10"] + y["0.1"]) / 2, abs=0.1)
    assert "Loss (log scale)" in parsed.text
    assert len(line) == 501 and len(parsed.select(".curve .mark")) <= 12


def test_lines_differ_without_colour_and_their_number_is_bounded():
    parsed = drawn({f"S{n}": [(0, n), (1, n)] for n in range(23)})

    def looks(selector):
        return [(e["class"][-1], e.select_one(".mark")["d"]) for e in parsed.select(selector)]

    assert len(set(looks(".curve"))) == 20 and looks(".curve") == looks("figcaption svg")
    assert "The first 20 of 23 lines" in parsed.text


def test_a_diverged_loss_leaves_a_gap_and_says_so():
    parsed = drawn({"a": [(1, 3), (2, math.nan), (3, 2), (4, 1), (5, math.inf)], "b": []})
    assert list(map(len, vertices(parsed))) == [1, 2]
    assert "not drawn: 2 points" in parsed.text and "b (no points)" in parsed.text


@pytest.mark.parametrize("series", [{}, {"a": []}, {"a": [(1, math.nan)]}])
def test_no_points_give_a_sentence_instead_of_a_plot(series):
    parsed = drawn(series)
    assert not parsed.select("svg") and "no points to draw" in parsed.text


finite = st.floats(allow_nan=False, allow_infinity=False, width=32)


@given(st.lists(st.tuples(finite, finite), min_size=1, max_size=3), st.booleans())
@example([(0, 0)], False)
@example([(5, 2), (5, 2)], True)
@example([(1, 1e-30), (2, 3e38)], False)
def test_any_points_lie_within_axes_with_distinct_ticks(points, percent):
    parsed = drawn({"a": points}, percent=percent)
    (line,) = vertices(parsed)
    for axis, values in zip("xy", zip(*line, strict=True), strict=True):
        ticks = tick_positions(parsed, axis).values()
        assert 2 <= len(ticks) == len(parsed.select(f"text.{axis}")) <= 12
        assert min(ticks) <= min(values) and max(values) <= max(ticks)
