"""The Chat Completions loop under OpenInference. Without --root, each model call is a trace of its own."""

from contextlib import nullcontext

import shop
import telemetry
from openai import OpenAI
from openai_chat import answer
from openinference.instrumentation.openai import OpenAIInstrumentor
from opentelemetry import propagate

options = shop.options("--root", "--traceparent")
tracer = telemetry.instrument(OpenAIInstrumentor(), options.trace)
messages = [{"role": "system", "content": shop.INSTRUCTIONS}]
for question in shop.questions():
    with tracer.start_as_current_span("answer") if options.root else nullcontext():
        headers = {}
        if options.traceparent:
            propagate.inject(headers)
        messages.append({"role": "user", "content": question})
        print(answer(OpenAI(default_headers=headers), options, messages))
