"""Two tools in one program. With `state = true`, stdin holds {"arguments", "state"}."""

import json
import sys

STOCK: dict[str, int] = {"desk lamp": 12, "floor lamp": 3, "bulb": 240}


def main(action: str) -> None:
    given = json.load(sys.stdin)
    item: str = given["arguments"]["item"].lower()
    if item not in STOCK:
        sys.exit(f"There is no {item}. The items are: {', '.join(STOCK)}.")
    reserved: int = given["state"]["bot"].get(item, 0)
    available = STOCK[item] - reserved
    if action == "check":
        print(json.dumps({"item": item, "available": available}))
        return

    quantity: int = given["arguments"]["quantity"]
    if quantity > available:
        sys.exit(f"Only {available} are available.")
    print(json.dumps({"result": {"item": item, "reserved": quantity}, "state": {"bot": {item: reserved + quantity}}}))


if __name__ == "__main__":
    main(sys.argv[1])
