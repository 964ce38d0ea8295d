"""One running turn grows by one span a request. If time grows linearly, the last tenth costs as much as the first."""

import random
from functools import partial

from harness import arguments, percentiles, report, seconds, serve
from workload import Workload


def main() -> None:
    options = arguments(__doc__, spans=10_000)
    workload, chance, durations = Workload(options.seed), random.Random(options.seed), []
    with serve(options.binary) as server:
        server.client.post_spans({"turn_id": "t", "id": "root", "kind": "handler", "status": "running"})
        for number in range(options.spans):
            span = {"turn_id": "t", "id": str(number), "parent_id": "root", "status": "ok"}
            model_call = {"kind": "llm", "model": "gpt-4o-mini", "usage": {"input_tokens": 100, "output_tokens": 20}}
            step = model_call if number % 2 else {"kind": "tool", "name": "lookup_order"}
            update = {**span, **step, "output": workload.prose(chance, 2)}
            durations.append(seconds(partial(server.client.post_spans, update)))
        opening = [seconds(partial(server.client.get, "/api/v1/turns/t")) for _ in range(5)]

    tenth = options.spans // 10
    report(
        {
            "spans": options.spans,
            "seconds_for_first_tenth": sum(durations[:tenth]),
            "seconds_for_all": sum(durations),
            "last_tenth_to_first": sum(durations[-tenth:]) / sum(durations[:tenth]),
            "update_in_first_tenth": percentiles(durations[:tenth]),
            "update_in_last_tenth": percentiles(durations[-tenth:]),
            "open": percentiles(opening),
        }
    )


if __name__ == "__main__":
    main()
