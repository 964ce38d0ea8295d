"""An example tool. Its arguments arrive as JSON on stdin, and what it prints is its result."""

import json
import sys

ORDERS: dict[str, str] = {"123": "shipped", "456": "processing"}

order_id: str = json.load(sys.stdin)["order_id"]
if order_id not in ORDERS:
    sys.exit(f"There is no order {order_id}.")  # A failed card, and the model is told why.
print(json.dumps({"order_id": order_id, "status": ORDERS[order_id]}))
