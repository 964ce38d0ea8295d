"""Seeded traces of a support agent, as OTLP protobuf with the OpenInference attributes, which every peer reads."""

import itertools
import json
import random
from collections.abc import Iterator

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status
from workload import SPANS_PER_TURN

Attributes = dict[str, str | int]

SPANS_PER_REQUEST = 512
TURNS_PER_SESSION = 5
# Only this turn has this word.
RARE_WORD, RARE_TURN = "quokkazine", 7
TOOLS = ("search_docs", "read_file", "run_sql", "get_order", "send_email")
COMMON_WORDS = """the of and to a in is that for it with as on be this you are not or from by at we can if will have an
was your file order user error test data please check result value request customer account update function return
status found should when after before failed report"""
ONSETS = ("b", "c", "d", "f", "l", "m", "n", "p", "r", "s", "t", "st", "pr", "ch")
ENDINGS = ("a", "e", "i", "o", "an", "er", "in", "or", "es")
WORDS_PER_SENTENCE = 13


def turn_id(number: int) -> str:
    return random.Random(number).randbytes(16).hex()


class OpenInferenceWorkload:
    """Each turn is an agent's span over five model calls and four tool calls, and starts a second after the last."""

    def __init__(self, first_start_s: int) -> None:
        self._first_start_s = first_start_s
        self._chance = random.Random(1)
        syllables = [onset + ending for onset in ONSETS for ending in ENDINGS]
        coined = ["".join(self._chance.choices(syllables, k=2 + at % 2)) for at in range(20_000)]
        self._words = [*COMMON_WORDS.split(), *coined]
        # Zipf's law, as in real text.
        self._weights = list(itertools.accumulate(1 / rank for rank in range(1, len(self._words) + 1)))
        self._questions: dict[int, str] = {}

    def requests(self, first_turn: int, spans: int) -> list[bytes]:
        """As from an exporter, a turn may be split between two requests."""
        turns = map(self._turn, itertools.count(first_turn))
        remaining = itertools.islice(itertools.chain.from_iterable(turns), spans)
        bodies = []
        while batch := list(itertools.islice(remaining, SPANS_PER_REQUEST)):
            request = ExportTraceServiceRequest()
            group = request.resource_spans.add()
            group.resource.attributes.add(key="service.name").value.string_value = "bench"
            group.scope_spans.add().spans.extend(batch)
            bodies.append(request.SerializeToString())
        return bodies

    def word_in_last_span(self, number: int) -> str:
        """The longest word of that turn's question, so that few other turns have it."""
        return max(self._questions[number].lower().replace(".", "").split(), key=len)

    def _turn(self, number: int) -> Iterator[Span]:
        """In the order in which the spans end, so the root is last."""
        root_id = self._chance.randbytes(8)
        steps = [self._tool_call() if at % 2 else self._model_call() for at in range(SPANS_PER_TURN - 1)]
        steps.append(self._agent(number))
        start, step = (self._first_start_s + number) * 10**9, 10**9 // SPANS_PER_TURN
        for at, (name, attributes) in enumerate(steps):
            is_root = at == len(steps) - 1
            span = Span(
                trace_id=bytes.fromhex(turn_id(number)),
                span_id=root_id if is_root else self._chance.randbytes(8),
                parent_span_id=b"" if is_root else root_id,
                name=name,
                start_time_unix_nano=start if is_root else start + at * step,
                end_time_unix_nano=start + (at + 1) * step - self._chance.randrange(step // 2),
                status=Status(code=Status.STATUS_CODE_OK),
            )
            attributes["session.id"] = f"session-{number // TURNS_PER_SESSION}"
            for key, value in attributes.items():
                if isinstance(value, int):
                    span.attributes.add(key=key).value.int_value = value
                else:
                    span.attributes.add(key=key).value.string_value = value
            yield span

    def _model_call(self) -> tuple[str, Attributes]:
        prompt = self._prose(40)
        answer = self._prose(30)
        return "ChatCompletion", {
            "openinference.span.kind": "LLM",
            "llm.model_name": "gpt-4o",
            "input.value": json.dumps({"messages": [{"role": "user", "content": prompt}]}),
            "input.mime_type": "application/json",
            "output.value": answer,
            "llm.input_messages.0.message.role": "user",
            "llm.input_messages.0.message.content": prompt,
            "llm.output_messages.0.message.role": "assistant",
            "llm.output_messages.0.message.content": answer,
            "llm.token_count.prompt": len(prompt) // 4,
            "llm.token_count.completion": len(answer) // 4,
        }

    def _tool_call(self) -> tuple[str, Attributes]:
        name = self._chance.choice(TOOLS)
        return name, {
            "openinference.span.kind": "TOOL",
            "tool.name": name,
            "input.value": json.dumps({"query": self._prose(12)}),
            "input.mime_type": "application/json",
            "output.value": self._prose(175),
        }

    def _agent(self, number: int) -> tuple[str, Attributes]:
        question = self._prose(50)
        if number == RARE_TURN:
            question += f" Find {RARE_WORD} too."
        self._questions[number] = question
        return "support_agent", {
            "openinference.span.kind": "AGENT",
            "input.value": question,
            "output.value": self._prose(100),
        }

    def _prose(self, mean_words: int) -> str:
        size = self._chance.randint(mean_words // 2, mean_words * 3 // 2)
        words = self._chance.choices(self._words, cum_weights=self._weights, k=size)
        sentences = [words[at : at + WORDS_PER_SENTENCE] for at in range(0, size, WORDS_PER_SENTENCE)]
        return " ".join(" ".join(sentence).capitalize() + "." for sentence in sentences)
