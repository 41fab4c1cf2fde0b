"""Check each of an upstream's replicas, since the other probes skip one that is down."""

import asyncio

from thinkwire.core.errors import ApiError
from thinkwire.tools.doctor.report import Finding
from thinkwire.upstreams.http.client import Client
from thinkwire.upstreams.http.replicas import Replica


async def check_replicas(client: Client) -> Finding:
    async def problem_of(replica: Replica) -> str:
        try:
            await client.check(replica)
        except ApiError as error:
            if error.status >= 500 or error.status in (401, 402, 403):
                client.replicas.cool_down(replica)
                return error.message
        return ""

    replicas = client.replicas.all
    problems = await asyncio.gather(*map(problem_of, replicas))
    if not (down := {one.name: problem for one, problem in zip(replicas, problems, strict=True) if problem}):
        return Finding("ok", f"all {len(replicas)} answer")
    value = f"{len(down)} of {len(replicas)} failed: {', '.join(down)}"
    detail = " ".join(dict.fromkeys(down.values()))
    return Finding("miss", value, detail, "Start each, or correct its address or its key in the config file.")
