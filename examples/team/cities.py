"""Prints one topic, `weather` or `sights`, from sample data about a city."""

import json
import sys

CITIES: dict[str, dict[str, str]] = {
    "Lisbon": {"weather": "Sunny, 24 °C.", "sights": "Belém Tower (outdoors), the Oceanarium (indoors)."},
    "Bergen": {"weather": "Rain, 11 °C.", "sights": "Mount Fløyen (outdoors), the Kode art museums (indoors)."},
}

city: str = json.load(sys.stdin)["city"].title()
if city not in CITIES:
    sys.exit(f"There is no data for {city}. The cities are: {', '.join(CITIES)}.")
print(json.dumps({"city": city, sys.argv[1]: CITIES[city][sys.argv[1]]}))
