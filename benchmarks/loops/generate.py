"""Have a small model think at temperature 0, where it often falls into a loop, and keep what it wrote."""

import hashlib
import itertools
import json
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.embedded import Engine, run_engine
from thinkwire.embedded.weights.find import STAND_IN

FOLDER = Path(__file__).parents[2] / ".cache" / "loops"
TOKENS = 512
SLOTS = 4

QUESTIONS = [
    "A train covers 180 km in 2.5 hours. How long does it need for 300 km?",
    "Is 391 a prime number?",
    "How many times does the letter e occur in 'nevertheless'?",
    "Anna has three brothers, and each has two sisters. How many sisters has Anna?",
    "Why does ice float on water?",
    "Find all integers x with x^2 - 7x + 12 = 0.",
    "Two dice are thrown. What is the chance that they sum to 9?",
    "My Python script never leaves its while loop. What could be wrong?",
    "Should I rent a flat or buy one?",
    "How can I measure 4 litres with a 3-litre jug and a 5-litre jug?",
    "Which day of the week comes 100 days after a Tuesday?",
    "Prove that the square root of 3 is irrational.",
    "Who was the most important ruler of ancient Egypt?",
    "What is 47 times 86?",
    "One guard always lies and one never does. What should I ask them?",
    "Plan a week of dinners for two people with 60 euros.",
    "Which is larger, 9.11 or 9.8?",
    "How do I move four discs in the Tower of Hanoi?",
]
OPENINGS = [
    "Okay, let me think about this step by step.",
    "Hmm, I am not sure. Wait,",
    "Step 1:",
    "First I need to understand the question.",
    "Let me try each case in turn.\n1.",
    "I have a first guess, but let me check it again.",
    "Alternatively, maybe",
    "Let's see. If",
]
OTHER_LANGUAGES = [
    ("为什么天空是蓝色的？", "让我想一想。首先，"),
    ("一个数的三倍加五等于二十，这个数是多少？", "第1步："),
    ("なぜ海の水はしょっぱいのですか。", "まず、"),
    ("ทำไมฝนจึงตก", "ก่อนอื่น"),
    ("Почему зимой холодно?", "Давайте подумаем. Сначала"),
    ("Сколько будет 17 умножить на 23?", "Шаг 1:"),
    ("لماذا تشرق الشمس من الشرق؟", "أولاً،"),
    ("आसमान नीला क्यों है?", "सबसे पहले"),
    ("왜 겨울에는 눈이 오나요?", "먼저"),
    ("Γιατί βρέχει;", "Πρώτα"),
    ("Warum ist das Meer salzig?", "Ich überlege Schritt für Schritt."),
    ("¿Cuántos días hay en siete semanas?", "Vamos a pensar. Primero,"),
    ("Pourquoi les feuilles tombent-elles ?", "Réfléchissons. D'abord,"),
    ("Quanto fa 12 per 14?", "Passo 1:"),
]


def generations(seconds: float) -> list[list[str]]:
    """Every cached generation as its tokens, after spending up to `seconds` on those that are missing."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    pairs = [*itertools.product(QUESTIONS, OPENINGS), *OTHER_LANGUAGES]
    prompts = [f"Question: {question}\n\nThinking: {opening}" for question, opening in pairs]
    missing = sorted((prompt for prompt in prompts if not _file(prompt).exists()), key=_file)
    if missing and seconds:
        with run_engine(STAND_IN, context=SLOTS * (TOKENS + 128), threads=1) as engine:
            deadline = time.monotonic() + seconds
            with ThreadPoolExecutor(SLOTS) as pool:
                list(pool.map(lambda prompt: _generate(engine, prompt, deadline), missing))
    return [json.loads(file.read_bytes()) for file in sorted(map(_file, prompts)) if file.exists()]


def _file(prompt: str) -> Path:
    return FOLDER / f"{hashlib.sha256(prompt.encode()).hexdigest()[:12]}.json"


def _generate(engine: Engine, prompt: str, deadline: float) -> None:
    if time.monotonic() > deadline:
        return
    body = {"prompt": prompt, "temperature": 0, "max_tokens": TOKENS, "stream": True}
    headers = {"Authorization": f"Bearer {engine.api_key}", "Content-Type": "application/json"}
    request = urllib.request.Request(f"{engine.url}/completions", json.dumps(body).encode(), headers)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=120) as reply:
        chunks = [json.loads(line[6:]) for line in reply if line.startswith(b"data: {")]
    choices = [chunk["choices"][0] for chunk in chunks if "choices" in chunk]
    # Thinking that ended by itself is no endless loop; an empty last token records that it did.
    ended = [""] if choices and choices[-1]["finish_reason"] == "stop" else []
    _file(prompt).write_text(json.dumps([choice["text"] for choice in choices if choice["text"]] + ended))
