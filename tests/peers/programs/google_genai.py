"""A chat with the `google-genai` package, which calls the functions by itself."""

import shop
from google import genai
from google.genai import types

options, client = shop.options(), genai.Client()
config = types.GenerateContentConfig(
    system_instruction=shop.INSTRUCTIONS,
    tools=[shop.lookup_order, shop.refund_order],
    thinking_config=types.ThinkingConfig(include_thoughts=True),
)
chat = client.chats.create(model=options.model, config=config)
for question in shop.questions():
    if options.stream:
        print("".join(chunk.text or "" for chunk in chat.send_message_stream(question)))
    else:
        print(chat.send_message(question).text)
