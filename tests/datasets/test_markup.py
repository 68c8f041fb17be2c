import pytest

from dysarthric.datasets import markup

TIME_ALIGNED = {
    "seconds": "0 0.3 sil\n0.3 0.36 k\n0.36 1 a",
    "one interval": "0 0.4 fig",
    "Audacity": "0,250000\t0,900000\tfig",
    "phn": "0 960 h#\n960 2100 f",
    "wrd": "3050 5723 ripe\n6000 10337 figs",
    "one word in samples": "3050 5723 fig",
    "TIMIT sentence": "0 46797 Ripe figs fall.",
    "frames": "0 12 ripe\n12 31 figs",
    "HTK with scores": "0 2500000 sil -310.5\n2500000 9000000 f -99.1 FIG",
    "HTK without times": "sil\nf\nih\ng\nsil",
    "MLF": '#!MLF!#\n"*/a.lab"\nFIG\n.',
    "xlabel": "signal a\ntype 0\nnfields 1\n#\n  0.25 121 fig",
    "end times": "0.25 ripe\n0.61 figs",
    "label first": "ripe 0.1 0.4\nfigs 0.5 0.9",
    "CSV": "start,end,word\n0.1,0.4,ripe\n0.5,0.9,figs",
    "Whisper TSV": "start\tend\ttext\n0\t2400\tRipe figs, green pears.",
    "CTM": "a 1 0.10 0.30 ripe\na 1 0.50 0.20 figs",
    "STM": "a 1 S1 0.00 2.40 <o,f0,male> ripe figs",
    "TextGrid": 'File type = "ooTextFile"\r\nObject class = "TextGrid"',
    "SubRip": "1\r\n00:00:00,100 --> 00:00:02,000\r\nRipe figs",
    "WebVTT": "WEBVTT\n\n00:00.100 --> 00:02.000\nRipe figs",
    "SubViewer": "0:00:00.100,0:00:02.000\nRipe figs",
    "SubStation": "[Script Info]\nTitle: figs",
    "LRC": "[00:00.10]Ripe figs",
    "timestamps": "0:00\nRipe figs\n0:04\nGreen pears",
    "JSON": '{"text": "fig", "segments": [{"start": 0.0, "end": 0.4}]}',
}


@pytest.mark.parametrize("kind", TIME_ALIGNED)
def test_is_time_aligned_detects_labels(kind):
    assert markup.is_time_aligned(TIME_ALIGNED[kind])


@pytest.mark.parametrize(
    "text",
    [
        "",
        "3 2 1 go",
        "10:30 is too late",
        "1 2 3\n4 5 6",
        "1. Open the door.\n2. Close it.",
        "1 2 buckle my shoe\n3 4 shut the door",
        "1914 1918 were war years",
        "2.5 litres, please",
        "2.5 mg at noon\n7.5 mg at night",
        "Trains run 10:00 -> 11:00",
        "1,200,000 people came",
        "Call 0800 123456 today",
        "It rose from 1.5 to 2.5 percent.\nThen it fell.",
    ],
)
def test_is_time_aligned_accepts_prose(text):
    assert not markup.is_time_aligned(text)


def test_is_time_aligned_on_real_files(data):
    labels = sorted((data / "mocha").rglob("*.lab"))
    prompts = sorted((data / "torgo").rglob("prompts/*.txt"))
    assert {markup.is_time_aligned(path.read_text()) for path in labels} == {True}
    assert {markup.is_time_aligned(path.read_text()) for path in prompts} == {False}


def test_strip_non_speech_tags_keeps_words():
    text = "<s> !SIL ripe [vocalized-noise] <UNK> figs {breath} ++UM++ 1 < 2 > 0 th[e]- </s>"
    assert markup.strip_non_speech_tags(text) == "ripe figs 1 < 2 > 0 th[e]-"
    assert markup.strip_non_speech_tags("{w:2} {g: ripe} <unk>") == "{w:2} {g: ripe}"
