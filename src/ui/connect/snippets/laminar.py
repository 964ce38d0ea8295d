# pip install lmnr openai
from lmnr import Laminar, observe
from openai import OpenAI

# Laminar takes the port from base_http_url alone. If the server has a token, give it as the key.
url = "http://127.0.0.1:4318"
Laminar.initialize(project_api_key="unused", base_url=url, base_http_url=url, force_http=True)


@observe(session_id="chat-1")
def support(question: str) -> str | None:
    reply = OpenAI().chat.completions.create(model="gpt-4o-mini", messages=[{"role": "user", "content": question}])
    return reply.choices[0].message.content


print(support("Where is order 123?"))
