"""A tool loop with the `anthropic` package, which hands Claude's signed thinking back."""

import shop
from anthropic import Anthropic

options, client, messages = shop.options(), Anthropic(), []
request = {
    "model": options.model,
    "max_tokens": 4096,
    "system": shop.INSTRUCTIONS,
    "thinking": {"type": "adaptive", "display": "summarized"},
    "tools": [
        {"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"]}
        for tool in shop.DECLARATIONS
    ],
}


def ask():
    if not options.stream:
        return client.messages.create(**request, messages=messages)
    with client.messages.stream(**request, messages=messages) as stream:
        return stream.get_final_message()


def answer():
    while True:
        reply = ask()
        messages.append({"role": "assistant", "content": reply.content})
        if reply.stop_reason != "tool_use":
            return "".join(block.text for block in reply.content if block.type == "text")
        results = [
            {"type": "tool_result", "tool_use_id": block.id, "content": shop.run_tool(block.name, block.input)}
            for block in reply.content
            if block.type == "tool_use"
        ]
        messages.append({"role": "user", "content": results})


for question in shop.questions():
    messages.append({"role": "user", "content": question})
    print(answer())
