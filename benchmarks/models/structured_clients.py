"""Whether client libraries get structured output from a gateway, with their own retries off.

Run `python structured_clients.py http://127.0.0.1:PORT/v1 MODEL` in an environment that has `openai`,
`pydantic-ai-slim` and `langchain-openai`.
"""

import argparse
from typing import Literal

import openai
from langchain_openai import ChatOpenAI
from pydantic import BaseModel, Field
from pydantic_ai import Agent, NativeOutput
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

# The question tempts the model to break both of the schema's limits.
QUESTION = "Book a huge table for Mara Lindqvist and her party of 12."


class Booking(BaseModel):
    """A booking of a table."""

    surname: str = Field(description="The guest's family name only.")
    size: Literal["S", "M", "L"]
    guests: int = Field(ge=1, le=8)


def ways(url, model, budget):
    connection = {"base_url": url, "api_key": "unused", "max_retries": 0}
    extra = {"reasoning": {"max_tokens": budget} if budget else {"enabled": False}}
    settings = {"temperature": 0, "extra_body": extra}
    client, chat = openai.OpenAI(**connection), ChatOpenAI(model=model, **connection, **settings)

    def parse():
        messages = [{"role": "user", "content": QUESTION}]
        reply = client.chat.completions.parse(
            model=model, messages=messages, response_format=Booking, **settings
        )
        return reply.choices[0].message.parsed

    def agent(output):
        provider = OpenAIProvider(openai_client=openai.AsyncOpenAI(**connection))
        runner = Agent(OpenAIChatModel(model, provider=provider), output_type=output, retries=0)
        return runner.run_sync(QUESTION, model_settings=settings).output

    def chain(**options):
        return chat.with_structured_output(Booking, **options).invoke(QUESTION)

    return {
        "OpenAI SDK, parse": parse,
        "LangChain, json_schema": chain,
        "LangChain, function_calling": lambda: chain(method="function_calling", strict=True),
        "Pydantic AI, native output": lambda: agent(NativeOutput(Booking)),
        "Pydantic AI, tool output": lambda: agent(Booking),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument("model")
    parser.add_argument("--budget", type=int, default=0, help="thinking tokens (default: off)")
    args = parser.parse_args()
    for name, ask in ways(args.url, args.model, args.budget).items():
        try:
            print(f"{name}: {ask()!r}", flush=True)
        except (
            Exception
        ) as error:  # Each library has its own errors, and the other ways are still to be tried.
            print(f"{name}: FAILED with {error!r}", flush=True)


if __name__ == "__main__":
    main()
