"""Seeded traces of a support agent, as OTLP/JSON with the GenAI attributes, and sending them."""

import itertools
import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from harness import Client, Server

SPANS_PER_TURN = 10
TURNS_PER_REQUEST = 50
SENDERS = 2
MODELS = ("gpt-4o-mini", "gpt-4o", "local-model")
TOOLS = ("lookup_order", "track_parcel", "search_articles", "check_stock", "refund_order")
# The tool whose arguments are searched. One of its calls in a thousand has an amount in cents.
REFUND, IN_CENTS = TOOLS[-1], 8450
TURNS_PER_RELEASE = 5_000
USERS = 2_000
FIRST_START_NS = 1_767_225_600 * 10**9


def _text(key: str, value: str) -> str:
    """`value` must already be escaped for JSON."""
    return f'{{"key":"{key}","value":{{"stringValue":"{value}"}}}}'


def _count(key: str, value: int) -> str:
    return f'{{"key":"{key}","value":{{"intValue":"{value}"}}}}'


def _message(role: str, words: str) -> str:
    return rf"{{\"role\":\"{role}\",\"parts\":[{{\"type\":\"text\",\"content\":\"{words}\"}}]}}"


class Workload:
    """Fills templates from ready-made sentences, so that making spans costs far less than storing them."""

    def __init__(self, seed: int) -> None:
        self._seed, chance = seed, random.Random(seed)
        syllables = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
        self.words = ["".join(chance.choices(syllables, k=chance.randint(2, 4))) for _ in range(20_000)]
        # Zipf's law, as in real text: the first words are in nearly every turn and the last in few.
        weights = list(itertools.accumulate(1 / rank for rank in range(1, len(self.words) + 1)))
        self._sentences = [" ".join(chance.choices(self.words, cum_weights=weights, k=10)) for _ in range(50_000)]

    def prose(self, chance: random.Random, sentences: int) -> str:
        return ". ".join(chance.choices(self._sentences, k=sentences))

    def turn_id(self, number: int) -> str:
        """Scattered, as real trace ids are."""
        return f"{(number + 1) * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128:032x}"

    def order(self, number: int) -> str:
        """A word that only this turn has."""
        return f"order{number:08}"

    def release(self, number: int) -> str:
        return f"1.{number // TURNS_PER_RELEASE}"

    def request(self, numbers: range) -> str:
        chance = random.Random(f"{self._seed}-{numbers.start}")
        spans = ",".join(self._turn(chance, number) for number in numbers)
        release = _text("service.version", self.release(numbers.start))
        resource = f'{{"attributes":[{_text("service.name", "shop")},{release}]}}'
        return f'{{"resourceSpans":[{{"resource":{resource},"scopeSpans":[{{"spans":[{spans}]}}]}}]}}'

    def _turn(self, chance: random.Random, number: int) -> str:
        """An agent's span over five model calls, which repeat the history, and the four tool calls between them."""
        turn_id, start, spans = self.turn_id(number), FIRST_START_NS + number * 10**10, list[str]()

        def add(position: int, name: str, begin: int, end: int, attributes: list[str], failed: bool = False) -> None:
            parent = f'"parentSpanId":"{1:016x}",' if position else ""
            status = '{"code":2,"message":"the service timed out"}' if failed else "{}"
            spans.append(
                f'{{"traceId":"{turn_id}","spanId":"{position + 1:016x}",{parent}"name":"{name}","status":{status},'
                f'"startTimeUnixNano":"{begin}","endTimeUnixNano":"{end}",'
                f'"attributes":[{_text("gen_ai.operation.name", name)},{",".join(attributes)}]}}'
            )

        question = _message("user", f"{self.order(number)} {self.prose(chance, 1)}")
        history, model, clock = [_message("system", self._sentences[0]), question], chance.choice(MODELS), start
        for position in range(1, SPANS_PER_TURN):
            begin, clock = clock, clock + chance.randrange(10**7, 10**9)
            words = self.prose(chance, 1)
            if position % 2:
                attributes = [
                    _text("gen_ai.request.model", model),
                    _count("gen_ai.usage.input_tokens", 25 * len(history)),
                    _count("gen_ai.usage.output_tokens", len(words) // 4),
                    _text("gen_ai.input.messages", f"[{','.join(history)}]"),
                    _text("gen_ai.output.messages", f"[{_message('assistant', words)}]"),
                ]
                add(position, "chat", begin, clock, attributes)
            else:
                tool, arguments = chance.choice(TOOLS), rf"\"order\":{number},\"page\":{position}"
                if tool == REFUND:
                    amount = IN_CENTS if chance.random() < 0.001 else chance.randrange(1, 200)
                    arguments += rf",\"amount\":{amount},\"currency\":\"usd\""
                # This raises the flag `error_in_result`.
                result = f"Error: {words}" if chance.random() < 0.005 else words
                attributes = [
                    _text("gen_ai.tool.name", tool),
                    _text("gen_ai.tool.call.arguments", f"{{{arguments}}}"),
                    _text("gen_ai.tool.call.result", result),
                ]
                add(position, "execute_tool", begin, clock, attributes, failed=chance.random() < 0.02)
            history.append(_message("assistant" if position % 2 else "tool", words))
        attributes = [
            _text("gen_ai.agent.name", "support"),
            _text("gen_ai.conversation.id", f"conversation{number // 5}"),
            _text("user.id", f"user{number // 5 % USERS}"),
            _text("metadata.plan", "free" if number % 10 else "pro"),
            _text("gen_ai.input.messages", f"[{question}]"),
            _text("gen_ai.output.messages", f"[{history[-1]}]"),
        ]
        add(0, "invoke_agent", start, clock, attributes)
        return ",".join(spans)


def ingest(server: Server, workload: Workload, turns: range) -> dict[str, float]:
    """Sends these turns, which must follow all the earlier ones, and waits until the last can be searched."""
    batches = [turns[at : at + TURNS_PER_REQUEST] for at in range(0, len(turns), TURNS_PER_REQUEST)]

    def send(sender: int) -> int:
        with closing(Client(server.port)) as client:
            size = 0
            for body in map(workload.request, batches[sender::SENDERS]):
                client.post("/v1/traces", body)
                size += len(body)
            return size

    start = time.perf_counter()
    with ThreadPoolExecutor(SENDERS) as pool:
        size = sum(pool.map(send, range(SENDERS)))
    acknowledged = time.perf_counter() - start
    for batch in batches[-SENDERS:]:
        while not json.loads(server.client.get(f"/api/v1/turns?q={workload.order(batch[-1])}"))["turns"]:
            time.sleep(0.01)
    searchable = time.perf_counter() - start

    stored = json.loads(server.client.get("/api/v1/stats"))
    if stored != {"turns": turns.stop, "spans": turns.stop * SPANS_PER_TURN}:
        raise SystemExit(f"{turns.stop} turns were sent, but the store has {stored}")
    spans = len(turns) * SPANS_PER_TURN
    return {
        "sent_bytes_per_span": size / spans,
        "acknowledged_spans_per_second": spans / acknowledged,
        "searchable_spans_per_second": spans / searchable,
    }
