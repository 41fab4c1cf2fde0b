"""`thinkwire sweep`: run prompts at several budgets, and find the smallest one that is good enough."""

import argparse
import asyncio
import json
from pathlib import Path

import msgspec

from thinkwire.cli.connection import DEFAULT_MODEL, add_connection_flags, connect
from thinkwire.cli.flags import add_format_flags, number_type
from thinkwire.cli.sweep.plot import plot
from thinkwire.cli.sweep.prompts import read_prompts
from thinkwire.cli.sweep.report import budget_name, report, verdict
from thinkwire.cli.terminal import print_notice
from thinkwire.core.errors import ApiError, ConfigError, ThinkwireError
from thinkwire.tools.client import GatewayClient
from thinkwire.tools.sweep.grading import GRADERS
from thinkwire.tools.sweep.results import Results
from thinkwire.tools.sweep.summary import summarize
from thinkwire.tools.sweep.trials import EARLY_STOP, Budget, Prompt, Runner, Trial, plan

_FAILURES_SHOWN = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, count = parser.add_argument, number_type(int, 1, "a whole number, 1 or more")
    add("prompts", type=Path, metavar="PROMPTS", help="JSON Lines or CSV, with optional expected answers")
    add_connection_flags(parser)
    add(
        "--budgets",
        type=_budgets,
        default="0,64,256,1024",
        metavar="N,N",
        help="the thinking budgets to try beside no limit (default: %(default)s)",
    )
    add(
        "--early-stop",
        action=argparse.BooleanOptionalAction,
        help="try an early stop too (default: yes, unless the results are from a release without it)",
    )
    add(
        "--tolerance",
        type=number_type(lambda text: float(text.removesuffix("%")), 0, "percentage points, 0 or more"),
        default=5.0,
        metavar="POINTS",
        help="the percentage points of accuracy that may be given up (default: 5)",
    )
    add("--grade", choices=GRADERS, default="auto", help="how answers are compared (default: auto)")
    add("--prompt-field", metavar="NAME", help="the field or column of the prompts")
    add("--expected-field", metavar="NAME", help="the field or column of the expected answers")
    add("--max-tokens", type=count, metavar="N", help="the most tokens in a reply, thinking included")
    add(
        "--temperature",
        type=number_type(float, 0, "a number, 0 or more"),
        metavar="T",
        help="for every request",
    )
    add(
        "--repeats",
        type=count,
        default=1,
        metavar="N",
        help="replies for each prompt and budget (default: 1)",
    )
    add("--concurrency", type=count, default=1, metavar="N", help="requests at once (default: 1)")
    add("--results", type=Path, metavar="FILE", help="where replies are kept (default: NAME.sweep.jsonl)")
    add("--plot", type=Path, metavar="FILE", help="the SVG plot (default: beside the results)")
    add_format_flags(parser, "print the summary as JSON")


def run(args: argparse.Namespace) -> int:
    prompts = read_prompts(args.prompts, args.prompt_field, args.expected_field, args.grade)
    if args.grade == "regex" and not any(prompt.check for prompt in prompts):
        raise ConfigError("--grade regex needs expected answers, which are the patterns.")
    results_path = args.results or Path(f"{args.prompts.stem}.sweep.jsonl")
    plot_path = args.plot or results_path.parent / f"{results_path.stem}.svg"
    if plot_path.suffix.lower() != ".svg" or plot_path.resolve() == results_path.resolve():
        raise ConfigError("The plot is an SVG: give --plot a name of its own that ends in .svg.")

    with Results(results_path) as results:
        trials = _ask(args, prompts, results)
    budgets = [*args.budgets, *{trial.budget for trial in trials} & {EARLY_STOP}]
    summary = summarize(trials, results.by_key, budgets, args.grade, args.tolerance)
    missing = sum(trial.key not in results.by_key for trial in trials)
    try:
        plot_path.write_text(plot(summary), encoding="utf-8")
        print_notice(f"The plot is in {plot_path}.")
    except OSError as error:
        raise ThinkwireError(
            f"Cannot write the plot to {plot_path}: {error.strerror}. The replies are kept for the next run."
        ) from None
    if args.format == "json":
        extra = {"verdict": " ".join(verdict(summary)), "missing_results": missing}
        print(json.dumps(msgspec.to_builtins(summary) | extra, indent=2))
    else:
        print(report(summary))
    return 1 if missing else 0


def _ask(args: argparse.Namespace, prompts: list[Prompt], results: Results) -> list[Trial]:
    with connect(args) as (client, model, place):
        # Tomorrow `default` may be another model, whose results must not mix with these.
        model = asyncio.run(_default_model(client)) if model == DEFAULT_MODEL else model
        settings = {"model": model, "max_tokens": args.max_tokens, "temperature": args.temperature}
        request = {name: value for name, value in settings.items() if value is not None}
        trials = plan(prompts, [*args.budgets, EARLY_STOP], args.repeats, request, place)
        failure = asyncio.run(_select(client, model, results, trials))
        if not _tries_early_stop(args.early_stop, trials, results):
            trials = [trial for trial in trials if trial.budget != EARLY_STOP]
        kept = sum(trial.key in results.by_key for trial in trials)
        if failure and kept < len(trials):
            raise failure
        if failure:
            print_notice(f"These results may be of an earlier model or config. {failure}")
        others = len(results.all) - kept
        print_notice(
            f"{len(trials) - kept} of {len(trials)} requests to make. Replies are kept in {results.path}."
            + (f" Its {others} for other prompts, models or settings are not used." if others else "")
        )
        runner = Runner(client, results, args.concurrency)
        try:
            asyncio.run(runner.run(trials))
        except KeyboardInterrupt:
            print_notice("Interrupted. The same command goes on from here.")
            raise
    causes = {str(error): trial for trial, error in reversed(runner.failures)}
    for cause, trial in list(causes.items())[:_FAILURES_SHOWN]:
        print_notice(f"Line {trial.prompt.line}, budget {budget_name(trial.budget)}: {cause}")
    if missing := sum(trial.key not in results.by_key for trial in trials):
        print_notice(
            f"{missing} of {len(trials)} requests have no result. The same command tries them again."
        )
    return trials


def _tries_early_stop(flag: bool | None, trials: list[Trial], results: Results) -> bool:
    """A stored sweep from before early stops is complete without one, and must cost no new requests."""
    marks = {results.by_key[trial.key].early_stop for trial in trials if trial.key in results.by_key}
    return (True in marks or None not in marks) if flag is None else flag


async def _select(
    client: GatewayClient, model: str, results: Results, trials: list[Trial]
) -> ThinkwireError | None:
    """Select the results that match the current model and config.

    It returns the error if the gateway could not be asked.
    """
    try:
        async with client:
            results.select(*await client.fingerprint(model))
    except ThinkwireError as error:
        results.select_latest({trial.key for trial in trials})
        # A server without the fingerprint route is identified by the model's name alone.
        return None if isinstance(error, ApiError) and error.status == 404 else error
    return None


async def _default_model(client: GatewayClient) -> str:
    async with client:
        return await client.full_name(DEFAULT_MODEL)


def _budgets(text: str) -> list[Budget]:
    """Smallest first, and no limit last."""
    words = [word for word in text.replace(",", " ").split() if word.lower() != "none"]
    # "1,024" splits into 1 and 024, so a leading zero is rejected.
    if not words or not all(word.isdecimal() and word == str(int(word)) for word in words):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of token counts, such as 0,128,1024")
    return [*sorted(set(map(int, words))), None]
