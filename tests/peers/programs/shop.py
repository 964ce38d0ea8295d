"""What the programs in this folder share: instructions, tools, options and input.

Each program answers every line of its standard input, as one conversation. None knows of agent-steps.
"""

import argparse
import json
import sys
from pathlib import Path

INSTRUCTIONS = "You work at a help desk."


def log_run(name, *arguments):
    with open("runs.jsonl", "a") as log:
        log.write(json.dumps([name, *arguments]) + "\n")


def lookup_order(order_id: str) -> dict:
    """Look up an order."""
    log_run("lookup_order", order_id)
    return {"order": order_id, "status": Path("status.txt").read_text()}


def refund_order(order_id: str, amount: int) -> str:
    """Refund an order."""
    log_run("refund_order", order_id, amount)
    return f"Refunded {amount} € for order {order_id}."


def schema(**types):
    properties = {name: {"type": kind} for name, kind in types.items()}
    return {"type": "object", "properties": properties, "required": list(types), "additionalProperties": False}


FUNCTIONS = {"lookup_order": lookup_order, "refund_order": refund_order}
DECLARATIONS = [
    {"name": "lookup_order", "description": "Look up an order.", "parameters": schema(order_id="string")},
    {
        "name": "refund_order",
        "description": "Refund an order.",
        "parameters": schema(order_id="string", amount="integer"),
    },
]


def run_tool(name, arguments):
    result = FUNCTIONS[name](**arguments)
    return result if isinstance(result, str) else json.dumps(result)


def options(*switches):
    parser = argparse.ArgumentParser()
    parser.add_argument("--model", required=True)
    parser.add_argument("--history", type=Path, help="a JSON file of messages that ends with the new one")
    parser.add_argument("--trace", choices=["batch", "simple", "live"], help="the span processor to export with")
    for switch in ["--stream", *switches]:
        parser.add_argument(switch, action="store_true")
    return parser.parse_args()


def questions():
    return (line.strip() for line in sys.stdin)
