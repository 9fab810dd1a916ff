"""The business code of every Python consumer. It logs nothing: that is the framework's part."""

import json
import os
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

SHOP = os.environ["SHOP_URL"]


class OutOfStock(Exception):
    pass


class FulfilmentError(Exception):
    pass


def call(method: str, url: str) -> Any:
    with urlopen(Request(url, method=method), timeout=5) as response:
        return json.load(response)


def check_stock(line: dict[str, Any], stock: dict[str, Any]) -> None:
    sku, wanted = line["sku"], line["qty"]
    left, depot = stock["left"], stock["depot"]
    if wanted > left:
        raise OutOfStock(f"{sku}: wanted {wanted}, only {left} left in {depot}")


def fulfil(received: dict[str, Any]) -> None:
    order = call("GET", f"{SHOP}/defaults") | received
    order_id = order["order_id"]
    postcode = order["address"]["postcode"].replace(" ", "")
    url = f"{SHOP}/orders/{order_id}"
    check_stock(order["lines"][0], call("GET", f"{url}/stock"))
    carrier = call("GET", f"{url}/carrier")
    try:
        call("POST", f"{url}/payment")
        call("POST", f"{carrier['url']}?postcode={postcode}")
    except HTTPError as error:
        # Two faults share these words, so only the chain tells them apart.
        raise FulfilmentError(f"could not fulfil order {order_id}") from error
    call("POST", f"{url}/done")
