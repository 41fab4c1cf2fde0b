"""The task that each Python client is given, once for each loop in the JSON list that is its argument."""

import asyncio
import json
import sys

QUESTION = "How many hinges are in stock?"


def stock(shelf: int) -> str:
    """Count the hinges on a shelf."""
    return "14"


def run(loop):
    """Prints a line of JSON for each loop: its answer, or what the client raised."""

    async def each():
        for arguments in json.loads(sys.argv[1]):
            try:
                print(json.dumps({"answer": await loop(**arguments)}))
            except Exception as error:
                print(json.dumps({"error": type(error).__name__, "message": str(error)}))

    asyncio.run(each())
