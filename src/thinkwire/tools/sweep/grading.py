"""Decide whether an answer is the expected one."""

import re
import unicodedata
from collections.abc import Callable
from fractions import Fraction

from thinkwire.core.errors import ConfigError, ThinkwireError

Check = Callable[[str], bool]

_SPELLINGS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"(?=[¼-¾⅐-⅞])", " "),
        (r"(?=[²³])", "^"),
        (r"\{,\}|(?<=\d)(?:\\,|['\u2019\u2009\u202f])(?=\d{3})", ","),
        (r"[\u2212\u2013]", "-"),
        (r"\\(?:text|math)[a-z]*\{([^{}]*)\}", r"\1"),
        (r"\\[dt]?frac\s*(?:\{(-?[\d.]+)\}|(\d))\s*(?:\{([\d.]+)\}|(\d))", r" \1\2/\3\4"),
        (r"- (?=\d+/\d)", "-"),
        (r"\\[!()\[\]]|\\(?=[$%])|\\\$|[$€£¥₹`]|\*\*", ""),
    ]
]
# The lengths are bounded because Python refuses to read huge integers.
_NUMBER = re.compile(
    r"(?<![0-9A-Za-z_.^])(?P<minus>(?<![)%])-)?(?:(?P<whole>\d{1,9}) +(?=\d{1,9}/\d))?"
    r"(?P<digits>(?:\d{1,3}(?:,\d{3}){1,99}|\d{1,300}|(?=\.\d))(?:\.\d{1,300})?(?:[eE][-+]?\d{1,3})?)"
    r"(?: ?/ ?(?P<over>[1-9]\d{0,299}))?(?!\d)"
)
_DECIMAL_COMMA = re.compile(r"-?[\d. ]*\d,\d+ ?%?")
_SPACED_THOUSANDS = re.compile(r"-?\d{1,3}(?: \d{3})+(?:\.\d+)?")
_STATED = re.compile(r"\banswer(?: is\b:?| ?:)\s*|^#### (?=-?[\d,.]+$)", re.IGNORECASE | re.MULTILINE)
_REASON = re.compile(r"[.,;!] | \(| (?:because|since|as|not|which) ")
_UNIT = re.compile(r" [^\W\d]+")
_NEW_CLAIM = re.compile(r"[=:\n]|[.,;!] |\b(?:is|are|was|were|be|equals|makes|gives|leaves|so|or)\b")
# Before a word, A and I are mostly English.
_LETTER = re.compile(r"(?<![\w'’.-])(?![AI] (?!(?:is|or|and|because)\b)[a-z0-9])[A-J](?![\w'’-]|\.\w)")
_ONLY_LETTER = re.compile(r"\(?([A-Ja-j])\)?\.?")
# Scripts without spaces have a word boundary after every character.
_UNSPACED = r"\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|(?<!\w)-?\d+(?:[.,/]\d+)*|[^\s{_UNSPACED}!-\"%-*,-/:-?\[-`{{-~]+")
_VERDICTS = {"yes": True, "true": True, "no": False, "false": False}
# A word that denies the one after it, in the text that `_words` gives. That splits "isn't" into two.
_DENIAL = r"(?:not|never|neither|nor|\w+n t)(?: an?| the| in)?"
_SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen"
_SMALL += " sixteen seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMBER_WORDS = {word: value for value, word in enumerate(_SMALL.split())} | {
    word: 10 * value for value, word in enumerate(_TENS.split(), 2)
}
_SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9}
_NUMBER_WORD = rf"(?:{'|'.join([*_NUMBER_WORDS, 'hundred', *_SCALES])})\b"
_SPELLED = re.compile(
    rf"(?<![\w-])(?P<minus>minus |negative )?"
    rf"{_NUMBER_WORD}(?:(?:[ -]|(?:(?<=hundred)|(?<=thousand)) and ){_NUMBER_WORD}){{0,30}}(?!-)"
)


def check_for(answers: list[str], grade: str, prompt: str = "") -> Check:
    """A check that any one of the expected answers passes."""
    checks = [GRADERS[grade](expected, prompt) for expected in answers]
    return lambda answer: any(check(answer) for check in checks)


def agreement_with(reference: str, grade: str, prompt: str = "") -> Check | None:
    """A check against another reply of the model, unless that has no answer."""
    if not _words(reference):
        return None
    if grade != "auto":
        return GRADERS[grade](reference, prompt)
    conclusion = _conclusion(reference, prompt)
    return lambda answer: _conclusion(answer, prompt) == conclusion


def _auto(expected: str, prompt: str) -> Check:
    # A worked solution may be given in place of its result.
    text = _normalized(expected)
    text = (_stated(text) or text).strip().removesuffix(".")
    if _SPACED_THOUSANDS.fullmatch(text):
        text = text.replace(" ", "")
    if number := _NUMBER.fullmatch(text.removeprefix("+").removesuffix("%").strip()):
        value = _value(number)
        return lambda answer: _same_number(_final_number(answer, prompt), value)
    if _DECIMAL_COMMA.fullmatch(text):
        raise ThinkwireError(
            f"{expected!r} could be a decimal or a list. Write a decimal with a point, or use --grade text."
        )
    if letter := _ONLY_LETTER.fullmatch(text):
        return lambda answer: _chosen_letter(answer) == letter[1].upper()
    if (verdict := _VERDICTS.get(text.casefold())) is not None:
        return lambda answer: _verdict(answer) == verdict
    return _text(text, prompt)


def _text(expected: str, prompt: str) -> Check:
    if not (words := _words(_normalized(expected))):
        raise ThinkwireError(f"{expected!r} has no words to look for. Use --grade exact.")
    return lambda answer: f" {words} " in _without_denied(f" {_words(_final(answer))} ", words)


def _without_denied(text: str, words: str) -> str:
    """Take out each mention of the words that is denied, as in "not Paris"."""
    return re.sub(rf" {_DENIAL} {re.escape(words)}(?= )", " not", text)


def _exact(expected: str, prompt: str) -> Check:
    return lambda answer: answer.strip() == expected.strip()


def _regex(expected: str, prompt: str) -> Check:
    try:
        pattern = re.compile(expected)
    except re.error as error:
        raise ThinkwireError(f"{expected!r} is not a regular expression: {error}.") from None
    return lambda answer: bool(pattern.search(answer.strip()))


def _math(expected: str, prompt: str) -> Check:
    try:
        from math_verify import parse, verify
    except ImportError:
        raise ConfigError("--grade math needs Math-Verify. In the clone: pip install '.[math]'") from None
    if not (gold := parse(expected if "$" in expected or "\\boxed" in expected else f"${expected}$")):
        raise ThinkwireError(f"{expected!r} is not an expression.")
    return lambda answer: bool(verify(gold, parse(answer)))


# Each takes the expected answer and the prompt.
GRADERS: dict[str, Callable[[str, str], Check]] = {
    "auto": _auto,
    "math": _math,
    "text": _text,
    "exact": _exact,
    "regex": _regex,
}


def _normalized(text: str) -> str:
    """Normalize the different ways in which Unicode, LaTeX and Markdown write the same thing."""
    for pattern, replacement in _SPELLINGS:
        text = pattern.sub(replacement, text)
    return unicodedata.normalize("NFKC", text).replace("\N{FRACTION SLASH}", "/")


def _stated(text: str) -> str | None:
    """What a plain text marks as its answer: the last box, or else the line after the last "answer is"."""
    _, box, rest = text.rpartition("\\boxed{")
    depth = 1
    for brace in re.finditer("[{}]", rest if box else ""):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return rest[: brace.start()]
    marks = list(_STATED.finditer(text))
    line = text[marks[-1].end() :].partition("\n")[0].strip() if marks else ""
    # "The answer is as follows:" states nothing yet.
    return line if line and not line.endswith(":") else None


def _final(answer: str) -> str:
    text = _normalized(answer)
    return _stated(text) or text


def _spans(answer: str) -> list[str]:
    """Where to look for a short answer, best first."""
    text = _normalized(answer)
    stated = (_stated(text) or "").strip()
    return [_REASON.split(stated)[0], stated, stated if stated and "\\boxed{" in text else text.strip()]


def _value(number: re.Match[str]) -> Fraction:
    size = int(number["whole"] or 0) + Fraction(number["digits"].replace(",", "")) / int(number["over"] or 1)
    return -size if number["minus"] else size


def _restates(before: re.Match[str], number: re.Match[str], prompt: str) -> bool:
    """Whether a number repeats a quantity of the prompt after the result, as in "$132 for 12 hours"."""
    unit = _UNIT.match(number.string, number.end())
    if not unit or _NEW_CLAIM.search(number.string, before.end(), number.start()):
        return False
    return f" {_words(number[0] + unit[0])} " in f" {_words(_normalized(prompt))} "


def _final_number(answer: str, prompt: str) -> Fraction | None:
    for span in _spans(answer):
        if numbers := list(_NUMBER.finditer(span)):
            if len(numbers) > 1 and _restates(numbers[-2], numbers[-1], prompt):
                numbers.pop()
            last = numbers[-1]
            # The 2 of 2\pi, \sqrt{2} or 2^5 is not the value.
            part = span.endswith(("sqrt{", "^{", "√"), 0, last.start())
            part |= span[last.end() :].lstrip().startswith(("\\pi", "π", "^"))
            return None if part else _value(last)
    return _spelled_number(answer)


def _spelled_number(answer: str) -> Fraction | None:
    """The last whole number in English words."""
    for span in _spans(answer):
        if found := list(_SPELLED.finditer(span.casefold())):
            total = group = 0
            for word in re.findall(_NUMBER_WORD, found[-1][0]):
                if word in _SCALES:
                    total, group = total + (group or 1) * _SCALES[word], 0
                else:
                    group = (group or 1) * 100 if word == "hundred" else group + _NUMBER_WORDS[word]
            return Fraction(-(total + group) if found[-1]["minus"] else total + group)
    return None


def _same_number(given: Fraction | None, expected: Fraction) -> bool:
    """A fraction with no finite decimal may be rounded, to three places or more."""
    if given is None:
        return False
    endless = 10 ** expected.denominator.bit_length() % expected.denominator
    rounded = (round(expected, places) for places in range(3, 18) if endless)
    return given == expected or (given != 0 and given in rounded)


def _chosen_letter(answer: str) -> str | None:
    for span in _spans(answer):
        if alone := _ONLY_LETTER.fullmatch(span):
            return alone[1].upper()
        if letters := set(_LETTER.findall(span)):
            return letters.pop() if len(letters) == 1 else None
    return None


def _verdict(answer: str) -> bool | None:
    found = re.search(rf"(?: ({_DENIAL}))? ({'|'.join(_VERDICTS)}) ", f" {_words(_final(answer))} ")
    # "Not true" is a verdict of false. In "It is not, no", the denial belongs to another clause.
    return _VERDICTS[found[2]] != bool(found[1] and found[2] in ("true", "false")) if found else None


def _words(text: str) -> str:
    """Split into words. Non-ASCII punctuation is a separator, and `_WORD` handles ASCII's."""
    marks = [c for c in set(text) if not c.isascii() and unicodedata.category(c).startswith(("P", "So"))]
    return " ".join(_WORD.findall(text.translate(dict.fromkeys(map(ord, marks), " ")).casefold()))


def _conclusion(answer: str, prompt: str) -> Fraction | str:
    """A reply's conclusion, for when no expected answer shows what kind it should be."""
    clause, _, text = _spans(answer)
    if letter := re.match(r"\(?([A-J])(?:[).:]|$)", clause or text):
        return letter[1]
    if _NUMBER.search(clause or text) and (number := _final_number(answer, prompt)) is not None:
        return number
    return _words(clause or text)
