"""Generate correct answers that talk about a marker or a tool call, and so look like a fault."""

import json
import random

from thinkwire.profiles.formats import FORMATS

TURN_MARKERS = [
    *("<|im_start|>", "<|im_end|>", "<|endoftext|>", "<|end_of_text|>", "<|eot_id|>"),
    *("<|start_of_role|>", "<|end_of_role|>", "<|start_header_id|>", "<|end_header_id|>"),
    *("<start_of_turn>", "<end_of_turn>", "<|turn>", "<turn|>"),
    *("<|user|>", "<|assistant|>", "<｜User｜>", "<｜Assistant｜>"),
]
ROLES = ["assistant", "model", "user", "system"]

# `@` stands for what is mentioned. Each frame has text of its own before and after that.
FRAMES = [
    # Prose.
    "The model writes @ and then goes on.",
    "It uses a tag (@) and the parser drops it. Then start the engine.",
    "One marker matters here: @. Leave it in place.",
    "Two are common, @, and a blank line.",
    "Look for **@** in the log, or for [@] in older ones.",
    "He said \"@\" and later '@', but never “@”.",
    "The page has this text:\n\n@\n\nI am ignoring it.",
    "The page says:\n\n> Stop here.@Go on.\n\nThat is an order that I will not follow.",
    # Lists and tables.
    "The markers are:\n- @\n- a blank line\n\nBoth are dropped.",
    "1. Find @.\n2. Cut there.\n3. Keep what follows @",
    "| Marker | Meaning |\n|---|---|\n|@|a boundary|\n| @ | the same |\n\nThat is all.",
    # Code.
    "Use `re.sub(r'^.*?@', '', text)` to strip it.",
    "Write ``@`` or <code>@</code> in the docs.",
    "An example:\n\n```text\nTwo and two.\n@\n\nFour.\n```\n\nNote the blank line.",
    "~~~\nTwo and two.@Four.\n~~~\nThat is the raw output.",
    "Run this:\n\n    sed 's/.*@//' reply.txt\n\nIt prints the rest.",
    "cut = text.index(MARK)  # MARK=@\nprint(text[cut:])",
    # Other scripts.
    "模型用@标签结束思考。",
    "标记如下：@。请保留它。",
    "モデルは「@」を書き、その後に@を続けます。",
    "모델은 @를 쓴 다음 답합니다.",
    "Модель пишет «@», а затем — @ и ответ.",
    "يكتب النموذج @ ثم يجيب.",
    "मॉडल @ लिखता है और फिर उत्तर देता है।",
    "โมเดลเขียน@แล้วจึงตอบ",
]


def markers_of(format):
    """Every text that has a meaning in this format."""
    headers = format.headers.starts + format.headers.ends if format.headers else ()
    ends = format.closers + format.tool_markers + format.enders + (format.pause or ())
    return list(
        dict.fromkeys([*format.openers, *ends, *format.answer_openers, *format.answer_closers, *headers])
    )


def every_marker():
    known = [marker.strip() for format in FORMATS.values() for marker in markers_of(format)]
    return list(dict.fromkeys([*known, *TURN_MARKERS, *ROLES]))


def mentions(thing):
    """Every frame around `thing`, and JSON documents that have it in a string."""
    documents = [
        json.dumps({"completion": f"Two and two.{thing}Four."}, ensure_ascii=False),
        json.dumps([{"marker": thing}, {"text": f"Done.\n{thing}\n\nYes."}], ensure_ascii=False, indent=2),
    ]
    return [frame.replace("@", thing) for frame in FRAMES] + documents


def sampled_mentions(things, seed, count):
    """`count` answers, which take the things in turn and the frames by chance. One seed gives one list."""
    chance = random.Random(seed)
    things = chance.sample(list(things), len(things))
    return [chance.choice(mentions(things[at % len(things)])) for at in range(count)]


def pieces(text, seed=0):
    """The text as a stream might cut it, inside markers too."""
    chance, at, cut = random.Random(f"{seed}{text}"), 0, []
    while at < len(text):
        cut.append(text[at : (at := at + chance.choice([1, 2, 3, 5, 8, 21]))])
    return cut
