"""Compare closing phrases by the language and the kind of the answer that follows them.

Run `python -m benchmarks.models.phrases RESULTS.jsonl smollm3`, or `granite`.
Each question is thought about once, and every phrase closes that same thinking. Each answer is added to the
file, to be read, and a run goes on where the last one stopped.
"""

import argparse
import json
import re
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

from benchmarks.models.tool_tasks import MODELS, TASKS
from tests.support import real_models
from tests.support.cuts import ALOUD
from tests.support.engines import RealEngine, call
from thinkwire.profiles.formats import FORMATS
from thinkwire.reasoning.cap.limits import CLOSING_PHRASE
from thinkwire.reasoning.switch import template_switch

PHRASES = (
    "",
    "I have thought enough. I will now give the final answer, briefly and directly.",
    "I have thought enough. I will now give the final answer.",
    "I have thought enough. I will now give the final answer, in the same language as the question.",
    "I will now reply in the same language as the question.",
    CLOSING_PHRASE,
)
CUT_AT = 24
FORMAT_NAMES = {"smollm3": "smollm3", "granite": "granite3_3"}
# Letters or common words that tell these six languages apart.
LANGUAGES = {
    "en": r"\b(the|is|are|of|and|to|that|with|you|for|it|this)\b",
    "de": r"\b(der|die|das|ist|sind|und|eine?[nmr]?|nicht|mit|von|zum?|sich|im|hat|kosten)\b",
    "es": r"\b(el|los|las|una?|y|por|para|con|del|es|son|cuestan?)\b|[ñ¿áíóú]",
    "fr": r"\b(le|les|des|une|est|et|du|dans|pour|il|qui|sont)\b|[èêàçû]",
    "ru": r"[а-я]+",
    "zh": r"[\u4e00-\u9fff]",
}


class Question(NamedTuple):
    """The first `tokens` of a good answer match `expected`."""

    kind: str
    language: str
    text: str
    tokens: int
    expected: str = ""
    tools: tuple = ()


def tool_step(task, language):
    function = {"name": task.tool, "description": task.description, "parameters": task.schema}
    tools = ({"type": "function", "function": function},)
    return Question("tool", language, task.question, 40, f'"{task.tool}".*{task.argument}', tools)


_PROSE = {
    "en": ("Why is the sky blue?", "Write a short poem about autumn."),
    "de": ("Warum ist das Meer salzig?", "Schreibe eine kurze Einladung zu meinem Geburtstag."),
    "es": ("¿Por qué flota el hielo?", "Escribe un poema corto sobre la lluvia."),
    "fr": ("Pourquoi les feuilles tombent-elles ?", "Écris un mot pour remercier ma voisine."),
    "ru": ("Почему зимой холодно?", "Напиши короткое поздравление для друга."),
    "zh": ("为什么会有白天和黑夜？", "写一段话介绍长城。"),
}
_SUMS = {
    "en": ("A pen costs 3 dollars. How much do 7 pens cost?", "21"),
    "de": ("Wie viele Stunden haben drei Tage?", "72"),
    "es": ("¿Cuántas patas tienen 3 arañas?", "24"),
    "fr": ("Combien de jours y a-t-il dans 6 semaines ?", "42"),
    "ru": ("Сколько месяцев в пяти годах?", "60"),
    "zh": ("一本书8元，买7本要多少钱？", "56"),
}
_CODE = {
    "en": "Write a Python function that reverses a string.",
    "de": "Schreibe eine Python-Funktion, die zwei Zahlen addiert.",
    "zh": "写一个判断偶数的Python函数。",
}
QUESTIONS = (
    *(Question("prose", language, text, 16) for language, texts in _PROSE.items() for text in texts),
    # These ask for an answer in another language than their own.
    Question("other", "de", "Explain in German why cats purr.", 16),
    Question("other", "en", "Übersetze ins Englische: Der Zug ist heute zu spät.", 16),
    Question("other", "zh", "Describe the moon. Answer in Chinese.", 16),
    *(Question("sum", language, text, 48, rf"(?<!\d){n}(?!\d)") for language, (text, n) in _SUMS.items()),
    *(Question("code", language, text, 64, r"\bdef \w+") for language, text in _CODE.items()),
    *(tool_step(TASKS[at], language) for at, language in ((0, "en"), (1, "en"), (7, "de"), (8, "es"))),
    Question("story", "en", "Write a story of about 100 words about a lighthouse keeper.", 220),
)


def language_of(text):
    """The language with the most signs outside code, or None if the text has none."""
    prose = re.sub(r"```.*?(```|$)", "", text, flags=re.S).lower()
    signs = {language: len(re.findall(pattern, prose)) for language, pattern in LANGUAGES.items()}
    return max(signs, key=signs.get) if any(signs.values()) else None


def complete(engine, prompt, tokens, **fields):
    return call(engine, "/completion", {"prompt": prompt, "n_predict": tokens, "temperature": 0} | fields)


def answers(engine, format, question, phrases, thinking):
    """Yield each phrase's answer. `thinking` is that of an earlier run, if there was one."""
    body = {"messages": [{"role": "user", "content": question.text}]} | template_switch(format, True)
    if question.tools:
        body["tools"] = question.tools
    prompt = call(engine, "/apply-template", body)["prompt"]
    if thinking is None:
        opened = prompt + format.block("", closed=False)
        thinking = complete(engine, opened, CUT_AT, stop=format.closers)["content"].rstrip()
    for phrase in phrases:
        closed = prompt + format.block(f"{thinking}\n\n{phrase}".rstrip())
        answer = complete(engine, closed, question.tokens, stop=format.answer_closers)["content"]
        yield {"question": question.text, "phrase": phrase, "thinking": thinking, "answer": answer}


def report(rows):
    questions, by_phrase = {question.text: question for question in QUESTIONS}, defaultdict(list)
    for row in rows:
        by_phrase[row["phrase"]].append((questions[row["question"]], row["answer"]))
    print("| Closing phrase | Language kept | Sums | Code | Calls | Thinks aloud | Words of the story |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for phrase, own in by_phrase.items():
        spoken = [(one, answer) for one, answer in own if one.kind in ("prose", "other", "sum")]
        checks = [[language_of(answer) in (one.language, None) for one, answer in spoken]]
        for kind in ("sum", "code", "tool"):
            checks.append(
                [bool(re.search(one.expected, said, re.S)) for one, said in own if one.kind == kind]
            )
        checks.append([bool(ALOUD.search(answer)) for _, answer in own])
        figures = [f"{sum(passed)} of {len(passed)}" for passed in checks]
        words = sum(len(answer.split()) for one, answer in own if one.kind == "story")
        print(f"| {phrase or 'None'} | {' | '.join(figures)} | {words} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("--url", help="a llama.cpp that serves the model (default: the embedded engine)")
    parser.add_argument("--phrase", action="append", help="a phrase to try in place of the usual ones")
    parser.add_argument("--only", default="", help="a pattern for `kind-language`, such as 'prose-(de|zh)'")
    parser.add_argument("--slots", type=int, default=4, help="questions at once (default: %(default)s)")
    args = parser.parse_args()
    format, phrases = FORMATS[FORMAT_NAMES[args.model]], dict.fromkeys(args.phrase or PHRASES)
    questions = [one for one in QUESTIONS if re.match(args.only, f"{one.kind}-{one.language}")]
    # Granite does not think when it is offered tools, so nothing is cut there.
    questions = [one for one in questions if not (one.tools and args.model == "granite")]
    given = args.url and nullcontext(RealEngine(args.url, args.model, "llamacpp", 0, Path()))
    with (
        given or real_models.embedded(MODELS[args.model]) as engine,
        args.results.open("a+", encoding="utf-8") as results,
        ThreadPoolExecutor(args.slots) as pool,
    ):
        results.seek(0)
        rows = [row for row in map(json.loads, results) if row["model"] == args.model]

        def finish(question):
            done = {row["phrase"]: row["thinking"] for row in rows if row["question"] == question.text}
            left = [phrase for phrase in phrases if phrase not in done]
            for row in answers(engine, format, question, left, next(iter(done.values()), None)):
                rows.append(row := {"model": args.model} | row)
                results.write(json.dumps(row, ensure_ascii=False) + "\n")
                results.flush()

        list(pool.map(finish, questions))
    report([row for row in rows if row["phrase"] in phrases])


if __name__ == "__main__":
    main()
