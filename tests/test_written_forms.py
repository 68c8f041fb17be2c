import random

import pytest

from dysarthric import DysarthricError, metrics
from dysarthric.text import normalize, split_segments
from dysarthric.text.v1 import normalize_v1

READINGS = {
    "1642": "sixteen forty two|one thousand six hundred and forty two|one six four two",
    "112": "one one two|one twelve|a hundred and twelve|double one two",
    "2,306,041": "two million three hundred and six thousand and forty one",
    "$4,250,000": "four point two five million dollars|$4.25 million",
    "½ spoon": "half a spoon",
    "2008": "two thousand and eight|twenty oh eight",
    "3400": "thirty four hundred|three thousand four hundred",
    "(020) 555-0142": "oh two oh five five five oh one four two",
    "-12": "minus twelve|negative twelve",
    "\u22120.25": "minus zero point two five|minus point two five|minus a quarter",
    "+3": "plus three",
    "6.75": "six point seven five|six point seventy five|six and three quarters",
    "$8.40": "eight dollars and forty cents|eight forty|eight dollars forty",
    "$1.05": "one dollar and five cents|a dollar five|one oh five",
    "£0.60": "sixty pence|sixty p",
    "-$30.00": "minus thirty dollars",
    "€4.5 billion": "four point five billion euros|four and a half billion euros",
    "$70k": "seventy thousand dollars",
    "a $10 note": "a ten dollar note",
    "15 €": "fifteen euros",
    "9:00": "nine o'clock|nine",
    "9:00 o'clock": "nine o'clock",
    "4:05 P.M.": "four oh five pm|four oh five p m|five past four pm",
    "6.45am": "six forty five a m|quarter to seven am",
    "18:30": "eighteen thirty|half past six|6:30 pm",
    "8.15": "quarter past eight",
    "$6-9": "six to nine dollars",
    "£20 or £30": "twenty or thirty pounds|twenty pounds or thirty pounds",
    "$2-3 million": "two to three million dollars",
    "2025550142": "202-555-0142",
    "500,000": "half a million",
    "No. 10": "number ten",
    "3pm-6pm": "three pm to six pm",
    "2:03:09": "two hours three minutes and nine seconds",
    "Oct. 3, 1987": "october third nineteen eighty seven|october the third nineteen eighty seven",
    "on 21 March": "on the twenty first of march|on twenty one march",
    "2019-02-11": "february eleventh twenty nineteen|the eleventh of february twenty nineteen",
    "3/4/2015": "march fourth twenty fifteen|third of april two thousand and fifteen",
    "the 103rd": "the one hundred and third|the hundred and third",
    "the 1840s": "the eighteen forties",
    "2/3": "two thirds|two out of three|two over three",
    "5¼": "five and a quarter|five and one fourth",
    "24/7": "twenty four seven",
    "100%": "a hundred percent|one hundred per cent",
    "10-20%": "ten to twenty percent",
    "1 kg": "one kilogram|a kilo|one kg",
    "250mg": "two hundred and fifty milligrams|two fifty m g",
    "2000 km": "two thousand kilometres",
    "-4°C": "minus four degrees celsius|minus four degrees",
    "30 m²": "thirty square meters",
    "60 mph": "sixty miles an hour",
    "3 in a row": "three in a row",
    "6'2\"": "six foot two",
    "2 + 2 = 4": "two plus two equals four",
    "3x4": "three by four",
    "#9": "number nine",
    "COVID-19": "covid nineteen",
}


@pytest.mark.parametrize(("written", "readings"), READINGS.items())
def test_each_reading_matches_on_either_side(written, readings):
    for spoken in readings.split("|"):
        for pair in ((written, spoken), (spoken, written)):
            assert metrics.wer(*pair) == metrics.cer(*pair) == 0, pair
            assert metrics.wer(*(f"it was {text} then" for text in pair)) == 0, pair


@pytest.mark.parametrize(
    "pair",
    [
        *[("-8", "8"), ("-8", "+8"), ("$3.20", "$320"), ("$3", "£3"), ("$3", "3"), ("3%", "3")],
        *[("1.5", "15"), ("4 mg", "4 kg"), ("7 am", "7 pm"), ("6:15", "6:50"), ("1/3", "2/3")],
        *[("2 + 1", "2 - 1"), ("14th", "14"), ("$4 million", "$4 billion"), ("20°C", "20°F")],
        *[("1905", "nineteen fifty"), ("May 2", "May 3"), ("100", "1"), ("7:00", "7:30")],
        *[("5:10", "five to ten"), ("6*2", "6/2"), ("18:30", "6:30 am"), ("$6-9", "six to nine")],
    ],
)
def test_different_values_are_errors(pair):
    assert metrics.wer(*pair) > 0
    assert metrics.wer(*reversed(pair)) > 0


def test_only_wrong_words_of_a_reading_are_errors():
    assert metrics.count_errors("call one one three", "call 112").errors == 1
    assert metrics.count_errors("$8.40", "hello").words == len(normalize("$8.40").split())


@pytest.mark.parametrize(("form_count", "text_count"), [(3, 150), (300, 1)])
def test_random_readings_of_several_forms_match(form_count, text_count):
    generator = random.Random(0)
    for _ in range(text_count):
        forms = generator.choices(list(READINGS), k=form_count)
        spoken = [generator.choice(READINGS[form].split("|")) for form in forms]
        pairs = [generator.sample(pair, 2) for pair in zip(forms, spoken, strict=True)]
        reference, hypothesis = (" then ".join(side) for side in zip(*pairs, strict=True))
        assert metrics.wer(reference, hypothesis) == 0, (reference, hypothesis)


def test_every_reading_is_normalized_text():
    generator = random.Random(0)
    tokens = [*"0123456789012 .,:/-$£%°+'x", "pm", "th", "s", "kg", "may ", " million", "½", "²"]
    for _ in range(1500):
        text = "".join(generator.choices(tokens, k=generator.randint(1, 9)))
        for segment in split_segments(text):
            for reading in segment.iter_readings() if segment.iter_readings else [segment.text]:
                assert normalize(reading) == reading, text


def test_markup_is_not_scored():
    reference = "<SPOKEN_NOISE> open [door slams] the {breath} gate <UNK> !SIL ++um++"
    assert metrics.count_errors(reference, "open the gate [BLANK_AUDIO]") == metrics.ErrorCounts(3)
    assert normalize("a < b, c > d") == "a b c d"
    assert normalize("if x<y and y>z <no speech>") == "if x y and y z"
    assert normalize("<I want> [/] I want <unk> [noise] tea") == "i want i want tea"
    assert normalize("[say ah]", keep_markup=True) == "say ah"


def test_other_languages_keep_digits_and_signs():
    assert metrics.count_errors("il a 121 ans", "il a 122 ans", language="fr").words == 4
    assert metrics.wer("-3 Grad", "3 Grad", language="de") == 0.5
    assert metrics.wer("3", "three", language="de") == 1


def test_normalizers_are_selected_by_name():
    pair = "Um, Mr. Grey won't pay twenty one dollars", "mister gray will not pay $21"
    assert metrics.wer(*pair, normalizer="whisper") == 0 < metrics.wer(*pair)
    assert metrics.wer("-3", "3", normalizer="standard-1") == 0
    with pytest.raises(DysarthricError, match="unknown normalizer 'best'"):
        metrics.wer("a", "a", normalizer="best")


def test_first_version_is_unchanged():
    expected = "three dollars million at nine zero zero noise four c one two"
    assert normalize_v1("$3 million at 9:00 [noise] -4°C ½") == expected
