"""A real load tool, through the gateway, against a real engine."""

import json
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.gateways.peers import Peer
from benchmarks.gateways.servers import install
from benchmarks.stress.programs import run_program
from benchmarks.stress.rig import Result, eventually, gateway

GUIDELLM = Peer(
    "guidellm",
    "guidellm",
    requirements=("guidellm==0.8.1", "torch==2.13.0"),
    env={"HF_HUB_DISABLE_TELEMETRY": "1", "OMP_NUM_THREADS": "1", "GUIDELLM__MAX_WORKER_PROCESSES": "1"},
)


async def guidellm(requests: int = 20, streams: int = 4) -> Result:
    """guidellm sends a short load to llama.cpp through the gateway, and every request succeeds."""
    # These load pytest and the engine, which no other check needs.
    from tests.support.engines import xllamacpp
    from tests.support.think_model import think_model

    result = Result()
    install(GUIDELLM)
    with xllamacpp() as engine, TemporaryDirectory() as home:
        config = f'[upstreams.llamacpp]\nurl = "$upstream"\napi_key = "{engine.api_key}"\n'
        async with gateway(config, engine.url) as rig:
            arguments = f"""run --backend kind=openai_http,target={rig.gateway.url},api_key={rig.gateway.key}
                --profile kind=concurrent,streams={streams} --constraint kind=max_requests,count={requests}
                --data kind=synthetic_text,prompt_tokens=32,output_tokens=32
                --tokenizer kind=huggingface_auto,model={think_model().folder}"""
            status, output = await run_program(GUIDELLM, arguments.split(), home, seconds=900)
            if status:
                return Result(problems=[output[-3000:]])

            async def recorded() -> bool:
                return len(rig.ledger()) >= requests

            await eventually(recorded)
            records = Counter(outcome for _, outcome in rig.ledger())
            result.problems += rig.logged_failures()
        metrics = _report(home)["benchmarks"][0]["metrics"]
    totals, tokens = metrics["request_totals"], metrics["output_token_count"]["successful"]["mean"]
    result.figures = {"requests": totals, "records": dict(records), "mean output tokens": tokens}
    result.expect(totals["successful"] == records["ok"] == requests, "Not every request succeeded.")
    return result


def _report(home: str) -> dict:
    return json.loads(Path(home, "benchmarks.json").read_text())
