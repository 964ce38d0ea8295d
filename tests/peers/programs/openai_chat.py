"""A tool loop on Chat Completions, with the `openai` package."""

import json

import shop
from openai import OpenAI

TOOLS = [{"type": "function", "function": {**declaration, "strict": True}} for declaration in shop.DECLARATIONS]


def ask(client, options, messages):
    request = {"model": options.model, "messages": messages, "tools": TOOLS}
    if not options.stream:
        return client.chat.completions.create(**request).choices[0].message
    with client.chat.completions.stream(**request, stream_options={"include_usage": True}) as stream:
        return stream.get_final_completion().choices[0].message


def answer(client, options, messages):
    while True:
        message = ask(client, options, messages)
        messages.append(message.model_dump(exclude_none=True))
        if not message.tool_calls:
            return message.content
        for call in message.tool_calls:
            result = shop.run_tool(call.function.name, json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


def main():
    options, client = shop.options(), OpenAI()
    messages = [{"role": "system", "content": shop.INSTRUCTIONS}]
    if options.history:
        messages += json.loads(options.history.read_text())[:-1]
    for question in shop.questions():
        messages.append({"role": "user", "content": question})
        print(answer(client, options, messages))


if __name__ == "__main__":
    main()
