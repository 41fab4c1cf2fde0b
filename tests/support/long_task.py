"""A scripted thinking model that takes only text, has a small context, and works through a long task."""

import base64
import json
import re
from dataclasses import dataclass, field
from pathlib import Path

from tests.support.scripted import error, says, usage

MODEL = "Qwen/Qwen3-8B"
WINDOW = 32_768
ANSWER = "All the steps are done."
IMAGE_STEP, PATCH_STEP = 2, 3
PATCH = "".join(f"line {number} of the long patch, with “quotes” and a \\ in it\n" for number in range(160))
_ROWS = 175
_PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
# How each agent asks for the summary that replaces its history.
_SUMMARY_REQUEST = re.compile(r"(?i)(create|write|provide|update)[^.]{0,40} summary")


def count_tokens(value):
    """Within a tenth of SmolLM3's tokenizer on the agents' first requests."""
    if isinstance(value, str):
        return len(re.findall(r"\w{1,9}|[^\w\s]{1,4}", value))
    if isinstance(value, dict):
        return sum(2 + count_tokens(one) for one in value.values())
    return sum(map(count_tokens, value)) if isinstance(value, list) else 1


@dataclass(frozen=True)
class Tools:
    """For each kind of step, a function of a path that gives one agent's tool and its arguments."""

    read: object
    view: object
    write: object


@dataclass
class LongTask:
    """The script. It keeps no place of its own: the last step that a request mentions tells it the next."""

    folder: Path
    tools: Tools
    steps: int
    engine: str = "vllm"
    # When the context is first two thirds full, it reads this many files at once. One exceeds the window.
    flood: int = 0
    # The steps whose result came back, and whatever was wrong with a request.
    done: set = field(default_factory=set)
    faults: list = field(default_factory=list)
    # The requests that were answered with a step.
    requests: list = field(default_factory=list)
    flood_step: int | None = None
    compactions: int = 0
    overflows: int = 0

    def serve(self, upstream):
        if self.engine == "vllm":
            upstream.routes["/version"] = {"version": "0.32.0"}
            upstream.routes["/v1/models"] = {"data": [{"id": MODEL, "max_model_len": WINDOW}]}
        else:
            upstream.routes["/props"] = {"default_generation_settings": {"n_ctx": WINDOW}}
            upstream.lists(MODEL)
        upstream.chat(self)

    def path(self, step):
        return self.folder / f"step-{step}.{'png' if step == IMAGE_STEP else 'txt'}"

    def __call__(self, body):
        messages = body["messages"]
        prompt = count_tokens(messages) + count_tokens(body.get("tools", []))
        limit = body.get("max_completion_tokens") or body.get("max_tokens") or 0
        if refusal := self._refusal(messages, prompt, limit):
            return refusal
        self.done |= set(map(int, re.findall(r"Contents of file (\d+)\.", json.dumps(messages))))
        last = max(map(int, re.findall(r"step-(\d+)", json.dumps(messages))), default=0)
        if messages[-1]["role"] == "user" and _SUMMARY_REQUEST.search(json.dumps(messages[-1])):
            self.compactions += 1
            deltas = [{"content": f"<summary>Done up to step-{last}. {'All went well. ' * 100}</summary>"}]
        elif not body.get("tools"):
            deltas = [{"content": "A title"}]
        else:
            self._check(messages)
            self.requests.append(body)
            deltas = [{"content": ANSWER}] if last == self.steps else self._calls(last + 1, prompt)
        deltas = [{"reasoning": _thought(last + 1)}, *deltas]
        size = sum(count_tokens(_text(delta)) for delta in deltas)
        if size > min(limit or WINDOW, WINDOW - prompt):
            return says(deltas[:1], "length", usage(prompt, count_tokens(deltas[0])))(body)
        return says(deltas, "tool_calls" if "tool_calls" in deltas[-1] else "stop", usage(prompt, size))(body)

    def _calls(self, step, prompt):
        """Make the files that the step needs, and call for them."""
        tool = {IMAGE_STEP: self.tools.view, PATCH_STEP: self.tools.write}.get(step, self.tools.read)
        sizes = {self.path(step): _ROWS}
        if self.flood and not self.flood_step and step > PATCH_STEP and prompt > WINDOW * 2 / 3:
            self.flood_step = step
            sizes = {self.path(step): 4000}
            sizes |= {self.folder / f"step-{step}-{part}.txt": _ROWS for part in range(1, self.flood)}
        for index, (path, size) in enumerate(sizes.items()):
            rows = "".join(f"Row {row} holds a hinge, a latch and two bolts.\n" for row in range(size))
            if step == IMAGE_STEP:
                path.write_bytes(base64.b64decode(_PNG))
            elif step != PATCH_STEP:
                path.write_text(f"Contents of file {step}.\n{rows}")
            name, arguments = tool(str(path))
            function = {"name": name, "arguments": json.dumps(arguments, ensure_ascii=False)}
            call = {"index": index, "id": f"call_{len(self.requests)}_{index}", "type": "function"}
            yield {"tool_calls": [call | {"function": function}]}

    def _refusal(self, messages, prompt, limit):
        """In each engine's words. vLLM also wants room for the whole output limit."""
        lists = (one["content"] for one in messages if isinstance(one.get("content"), list))
        if any(part["type"] != "text" for parts in lists for part in parts):
            if self.engine == "vllm":
                return error(400, f"{MODEL} is not a multimodal model", type="BadRequestError", code=400)
            hint = "if this is unexpected, you may need to provide the mmproj"
            return error(500, f"image input is not supported - hint: {hint}", type="server_error", code=500)
        self.overflows += prompt >= WINDOW
        if self.engine == "vllm" and prompt + max(limit, 1) > WINDOW:
            message = (
                f"This model's maximum context length is {WINDOW} tokens. However, you requested {limit} "
                f"output tokens and your prompt contains {prompt} input tokens, for a total of "
                f"{prompt + limit} tokens. Please reduce the length of the input prompt or the number of "
                "requested output tokens."
            )
            return error(400, message, type="BadRequestError", param="input_tokens", code=400)
        if prompt >= WINDOW:
            message = f"request ({prompt} tokens) exceeds the available context size ({WINDOW} tokens)"
            sizes = {"n_prompt_tokens": prompt, "n_ctx": WINDOW}
            return error(400, f"{message}, try increasing it", type="exceed_context_size_error", **sizes)
        return None

    def _check(self, messages):
        """Each call must come back with its thinking and result. A request for a summary may lack them."""
        answered = {message.get("tool_call_id") for message in messages}
        for message in messages:
            for call in message.get("tool_calls") or ():
                step = int(re.search(r"step-(\d+)", call["function"]["arguments"])[1])
                if (message.get("reasoning") or message.get("reasoning_content")) != _thought(step):
                    self.faults.append(f"Step {step} came back without its thinking.")
                if call["id"] not in answered:
                    self.faults.append(f"Step {step} came back without its result.")


def _thought(step):
    return f"Number {step} is next: the last one said “go on”.\n"


def _text(delta):
    return delta["tool_calls"][0]["function"]["arguments"] if "tool_calls" in delta else [*delta.values()]
