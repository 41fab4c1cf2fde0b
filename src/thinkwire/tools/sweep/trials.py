"""Plan a sweep's requests, and make those that have no result yet."""

import asyncio
import random
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Final, Literal

from tqdm import tqdm

from thinkwire.core.errors import ApiError, ThinkwireError
from thinkwire.core.events import Delta, Json
from thinkwire.core.fold import Choice, Fold
from thinkwire.reasoning.carry.history import text_of
from thinkwire.tools.chunks import Thinking, Usage
from thinkwire.tools.client import GatewayClient
from thinkwire.tools.progress import progress_bar
from thinkwire.tools.sweep.calls import read_calls, same_calls
from thinkwire.tools.sweep.grading import Check
from thinkwire.tools.sweep.results import Result, Results, result_key

# A number of tokens, an early stop, or None for no limit.
Budget = int | Literal["early stop"] | None
EARLY_STOP: Final = "early stop"

# The `repeat` of the extra no-limit reply that replaces a missing expected answer.
REFERENCE = -1
# After this many prompts fail in a row, the gateway is assumed to be at fault.
_GIVE_UP_AFTER = 10


@dataclass(frozen=True)
class Prompt:
    """One question, its line in the file, and how its answer is graded."""

    line: int
    messages: list[dict[str, Any]]
    check: Check | None = None
    tools: list[Json] | None = None
    # The calls that a right reply makes, which may be none.
    calls: list[Json] | None = None

    @property
    def is_graded(self) -> bool:
        return bool(self.check) or self.calls is not None

    def is_right(self, result: Result) -> bool:
        if not same_calls(result.calls, self.calls or []):
            return False
        return self.check(result.answer) if self.check else bool(result.calls or result.answer.strip())

    @property
    def text(self) -> str:
        return text_of(self.messages[-1].get("content"))


@dataclass(frozen=True)
class Trial:
    """One request of a sweep, and the key under which its result is kept."""

    prompt: Prompt
    budget: Budget
    repeat: int
    body: dict[str, Any]
    key: str


def plan(
    prompts: list[Prompt], budgets: list[Budget], repeats: int, request: dict[str, Any], place: str
) -> list[Trial]:
    """Prompt by prompt, so that a part of the sweep can be compared too."""
    runs = [(budget, repeat) for budget in budgets for repeat in range(repeats)]
    if not any(prompt.is_graded for prompt in prompts):
        runs.append((None, REFERENCE))
    order = random.Random(0)
    trials = []
    for prompt in prompts:
        # The first request for a prompt fills the engine's cache. No budget should always pay for that.
        for budget, repeat in order.sample(runs, len(runs)):
            body = {**request, "messages": prompt.messages} | (
                {"tools": prompt.tools} if prompt.tools else {}
            )
            if budget is not None:
                body["reasoning"] = {"early_stop": True} if budget == EARLY_STOP else {"max_tokens": budget}
            trials.append(Trial(prompt, budget, repeat, body, result_key(place, body, repeat)))
    return trials


class Runner:
    """Makes the trials that have no result, a few at a time. One that fails is noted in `failures`."""

    def __init__(self, client: GatewayClient, results: Results, concurrency: int) -> None:
        self._client, self._results, self._concurrency = client, results, concurrency
        self.failures: list[tuple[Trial, ThinkwireError]] = []
        self._failing: set[int] = set()

    async def run(self, trials: list[Trial]) -> None:
        missing = [trial for trial in trials if trial.key not in self._results.by_key]
        queue = iter(missing)
        with progress_bar(len(trials), "reply", done=len(trials) - len(missing)) as bar:
            async with self._client:
                await asyncio.gather(*(self._work(queue, bar) for _ in missing[: self._concurrency]))

    async def _work(self, queue: Iterator[Trial], bar: tqdm) -> None:
        for trial in queue:
            if len(self._failing) >= _GIVE_UP_AFTER:
                return
            try:
                result = await self._ask(trial)
            except ThinkwireError as error:
                self.failures.append((trial, error))
                # A refused prompt is refused on every run, and must not keep later ones from being asked.
                if not (isinstance(error, ApiError) and error.status in (400, 413, 422)):
                    self._failing.add(trial.prompt.line)
                bar.set_postfix(failed=len(self.failures))
            else:
                self._failing.clear()
                self._results.add(result)
            bar.update()
            bar.refresh()  # The next reply may take minutes, so no update is skipped.

    async def _ask(self, trial: Trial) -> Result:
        fold, usage, thinking, thought = Fold(), Usage(), Thinking(), False
        start = time.perf_counter()
        async for chunk in self._client.stream_chat(trial.body):
            usage, thinking = chunk.usage or usage, chunk.thinkwire or thinking
            for choice in chunk.choices or ():
                if delta := choice.delta:
                    fold.add_output([Delta(answer=delta.content or "", calls=delta.tool_calls)])
                    thought |= bool(delta.reasoning or delta.reasoning_content)
                fold.add_output([Delta(finish=choice.finish_reason)])
        reply = fold.choices.get(0) or Choice()
        if (finish_reason := reply.finish) in (None, "error", "abort"):
            raise ThinkwireError(f"The reply did not finish (finish_reason: {finish_reason}).")
        prompt_tokens, generated = usage.prompt_tokens or 0, usage.completion_tokens
        return Result(
            key=trial.key,
            model=trial.body["model"],
            line=trial.prompt.line,
            budget=None if trial.budget == EARLY_STOP else trial.budget,
            repeat=trial.repeat,
            concurrency=self._concurrency,
            answer="".join(reply.answer),
            finish_reason=finish_reason,
            thinking_ended=thinking.thinking_ended,
            thinking_tokens=usage.reasoning_tokens if thought else usage.reasoning_tokens or 0,
            total_tokens=None if generated is None else prompt_tokens + generated,
            seconds=round(time.perf_counter() - start, 4),
            early_stop=trial.budget == EARLY_STOP,
            probe_tokens=thinking.probe_tokens,
            prompt_tokens=prompt_tokens,
            cost=thinking.cost,
            calls=read_calls([*reply.calls.values()]),
        )
