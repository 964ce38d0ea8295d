"""A tool loop on the Responses API. It sends the whole history each time, or with --chained only what is new."""

import json

import shop
from openai import OpenAI

options, client = shop.options("--chained"), OpenAI()
request = {
    "model": options.model,
    "instructions": shop.INSTRUCTIONS,
    "tools": [{"type": "function", **declaration, "strict": True} for declaration in shop.DECLARATIONS],
    "reasoning": {"summary": "auto"},
    "input": [],
}
if not options.chained:
    request |= {"store": False, "include": ["reasoning.encrypted_content"]}


def ask():
    if not options.stream:
        return client.responses.create(**request)
    with client.responses.stream(**request) as stream:
        return stream.get_final_response()


def answer():
    while True:
        response = ask()
        if options.chained:
            request.update(previous_response_id=response.id, input=[])
        else:
            request["input"] += response.output
        calls = [item for item in response.output if item.type == "function_call"]
        if not calls:
            return response.output_text
        for call in calls:
            result = shop.run_tool(call.name, json.loads(call.arguments))
            request["input"].append({"type": "function_call_output", "call_id": call.call_id, "output": result})


for question in shop.questions():
    request["input"].append({"role": "user", "content": question})
    print(answer())
