"""A tool loop with the `openai` SDK, which appends each reply's message as it came."""

import json

from openai import AsyncOpenAI
from task import QUESTION, run, stock

SHELF = {"type": "object", "properties": {"shelf": {"type": "integer"}}, "required": ["shelf"]}
TOOLS = [{"type": "function", "function": {"name": "stock", "parameters": SHELF}}]


async def loop(url, key, model, stream):
    client = AsyncOpenAI(base_url=url, api_key=key)
    messages = [{"role": "user", "content": QUESTION}]
    while True:
        request = {"model": model, "messages": messages, "tools": TOOLS}
        if stream:
            async with client.chat.completions.stream(**request) as events:
                reply = await events.get_final_completion()
        else:
            reply = await client.chat.completions.create(**request)
        message = reply.choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message)
        for call in message.tool_calls:
            result = stock(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


run(loop)
