// The business code of every Node consumer. It logs nothing: that is the framework's part.

const SHOP = process.env.SHOP_URL;

class OutOfStock extends Error {
  name = "OutOfStock";
}

class PaymentError extends Error {
  name = "PaymentError";
}

async function call(method, url) {
  const response = await fetch(url, { method, signal: AbortSignal.timeout(5000) });
  const body = await response.json();
  if (!response.ok) throw new Error(`${method} ${url} answered ${response.status} ${response.statusText}`);
  return body;
}

function checkStock({ sku, qty }, { left, depot }) {
  if (qty > left) throw new OutOfStock(`${sku}: wanted ${qty}, only ${left} left in ${depot}`);
}

async function charge(id) {
  try {
    await call("POST", `${SHOP}/orders/${id}/payment`);
  } catch (cause) {
    throw new PaymentError(`could not charge order ${id}`, { cause });
  }
}

export async function fulfil(received) {
  const order = { ...(await call("GET", `${SHOP}/defaults`)), ...received };
  const postcode = order.address.postcode.replace(" ", "");
  const url = `${SHOP}/orders/${order.order_id}`;
  checkStock(order.lines[0], await call("GET", `${url}/stock`));
  const carrier = await call("GET", `${url}/carrier`);
  await charge(order.order_id);
  await call("POST", `${carrier.url}?postcode=${postcode}`);
  await call("POST", `${url}/done`);
}
