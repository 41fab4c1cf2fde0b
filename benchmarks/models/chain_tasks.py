"""Tasks that take three to five tool calls, each of which needs an id from the result before it.

`REPORTED` is for published figures. Tune only on `TUNING`, which has other tools, words and ids.
"""

import json
import random
from collections.abc import Iterator
from typing import NamedTuple


class Tool(NamedTuple):
    name: str
    description: str
    parameter: str
    # The fields of its result. Another tool's parameter among them leads to that tool.
    gives: tuple[str, ...]

    @property
    def schema(self):
        properties = {self.parameter: {"type": "string"}}
        parameters = {"type": "object", "properties": properties, "required": [self.parameter]}
        function = {"name": self.name, "description": self.description, "parameters": parameters}
        return {"type": "function", "function": function}


class Step(NamedTuple):
    """A right history, and the call that comes next. After the last result, `call` is None."""

    messages: list[dict]
    call: tuple[str, dict] | None


class Task(NamedTuple):
    name: str
    system: str | None
    question: str
    toolset: tuple[Tool, ...]
    # The tools that lead to the answer, in order.
    path: tuple[Tool, ...]
    # The value of every parameter and field. Only the first tool's is in the question.
    values: dict[str, str]
    # What the answer must contain.
    fact: str

    @property
    def tools(self):
        return [tool.schema for tool in self.toolset]

    @property
    def messages(self):
        system = [{"role": "system", "content": self.system}] if self.system else []
        return [*system, {"role": "user", "content": self.question}]

    def with_route(self):
        """The task with its tools named in order, so that it takes no planning, only reading the history."""
        route = ", then ".join(tool.name for tool in self.path)
        return self._replace(question=f"{self.question} Use {route}. Make one call at a time.")

    def run(self, name, arguments):
        """The result of any call, as text."""
        tool = next((tool for tool in self.toolset if tool.name == name), None)
        if tool is None:
            return json.dumps({"error": "No such tool."})
        if str(arguments.get(tool.parameter)).lower() != self.values[tool.parameter].lower():
            return json.dumps({"error": f"No such {tool.parameter}."})
        return json.dumps({field: self.values[field] for field in tool.gives})

    def steps(self) -> Iterator[Step]:
        """The reference solution, a step at a time."""
        messages = self.messages
        for at, tool in enumerate(self.path):
            arguments = {tool.parameter: self.values[tool.parameter]}
            yield Step(messages, (tool.name, arguments))
            function = {"name": tool.name, "arguments": json.dumps(arguments)}
            call = {"id": f"call_{at}", "type": "function", "function": function}
            messages = [
                *messages,
                {"role": "assistant", "content": "", "tool_calls": [call]},
                {"role": "tool", "tool_call_id": call["id"], "content": self.run(tool.name, arguments)},
            ]
        yield Step(messages, None)


def _tasks(name, toolset, system, people, questions):
    """Each question is asked twice, with other values: alone, and then under an agent's system message."""
    for at, (instructions, (question, start, wanted)) in enumerate(
        (one, question) for one in (None, system) for question in questions
    ):
        seeded = random.Random(f"{name}{at}")
        fields = dict.fromkeys(field for tool in toolset for field in (tool.parameter, *tool.gives))
        values = {field: _value(field, seeded) for field in fields} | {"name": seeded.choice(people)}
        path, field = [], wanted
        while field != start:
            path.insert(0, next(tool for tool in toolset if field in tool.gives))
            field = path[0].parameter
        asked = question.format(values[start])
        yield Task(f"{name}-{at}", instructions, asked, toolset, tuple(path), values, values[wanted])


def _value(field, seeded):
    if field.endswith(("_id", "_code")):
        return f"{field[0].upper()}{seeded.choice('KMQXZ')}{seeded.randrange(102, 999)}"
    return str(seeded.randrange(1023, 9999))


_SHOP = (
    Tool("find_customer", "Find a customer's id by name.", "name", ("customer_id",)),
    Tool("latest_order", "Get the id of a customer's latest order.", "customer_id", ("order_id",)),
    Tool("get_order", "Get an order's product and parcel.", "order_id", ("product_id", "parcel_id")),
    Tool("get_product", "Get a product's stock and supplier.", "product_id", ("stock", "supplier_id")),
    Tool("get_supplier", "Get a supplier's tax code.", "supplier_id", ("tax_code",)),
    Tool("get_parcel", "Get a parcel's weight and courier.", "parcel_id", ("grams", "courier_id")),
    Tool("get_courier", "Get a courier's phone extension.", "courier_id", ("extension",)),
)
REPORTED = tuple(
    _tasks(
        "shop",
        _SHOP,
        "You are the support agent of a web shop. Look facts up with the tools, and keep answers short.",
        ("Mara Lind", "Tom Okafor", "Ines Duarte", "Ravi Menon", "Lena Vogt", "Omar Haddad"),
        (
            ("What is the id of the parcel for {}'s latest order?", "name", "parcel_id"),
            ("Which product did {} order last? I need its id.", "name", "product_id"),
            ("What is the phone extension of the courier who has order {}?", "order_id", "extension"),
            ("I need the tax code of the supplier behind order {}.", "order_id", "tax_code"),
            ("How heavy is the parcel of customer {}'s latest order?", "customer_id", "grams"),
            ("How many are in stock of the product that {} ordered last?", "name", "stock"),
            ("How many grams does the parcel of {}'s latest order weigh?", "name", "grams"),
            ("Which extension has the courier of customer {}'s last order?", "customer_id", "extension"),
            ("Find the supplier's tax code for customer {}'s last order.", "customer_id", "tax_code"),
            ("{} asks for the phone extension of the courier with their latest order.", "name", "extension"),
            ("What is the tax code of the supplier of the product in {}'s latest order?", "name", "tax_code"),
            ("Get me the extension of the courier who delivers {}'s latest order.", "name", "extension"),
        ),
    )
)

_OPERATIONS = (
    Tool("find_user", "Look up a user by name.", "name", ("user_id",)),
    Tool("open_ticket", "Return the ticket that a user has open.", "user_id", ("ticket_id",)),
    Tool("read_ticket", "Return the service that a ticket is about.", "ticket_id", ("service_id",)),
    Tool("read_service", "Return a service's port and host.", "service_id", ("port", "host_id")),
    Tool("read_host", "Return the rack code of a host.", "host_id", ("rack_code",)),
)
TUNING = tuple(
    _tasks(
        "operations",
        _OPERATIONS,
        "You help the staff of a data centre. Use your tools. Be brief.",
        ("Ada Brook", "Juan Soto", "Mei Tanaka", "Piet Smit"),
        (
            ("In which rack does the service of ticket {} run?", "ticket_id", "rack_code"),
            ("Which service is {}'s open ticket about?", "name", "service_id"),
            ("Tell me the port of the service in {}'s open ticket.", "name", "port"),
            ("{} has a ticket open. Which rack is the affected host in?", "name", "rack_code"),
        ),
    )
)
