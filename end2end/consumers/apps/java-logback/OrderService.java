package com.example.orders;

import com.fasterxml.jackson.annotation.JsonProperty;
import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.util.List;

/** The business code. It logs nothing. */
record OrderService(String shop) {
    record Order(@JsonProperty("order_id") String id, Address address, List<Line> lines) {}

    record Address(String postcode) {}

    record Line(String sku, int qty) {}

    static final class OutOfStockException extends RuntimeException {
        private static final long serialVersionUID = 1L;

        OutOfStockException(Line line, int left, String depot) {
            super("Wanted %d of %s but only %d left in %s".formatted(line.qty(), line.sku(), left, depot));
        }
    }

    static final class FulfilmentException extends RuntimeException {
        private static final long serialVersionUID = 1L;

        FulfilmentException(Order order, Throwable cause) {
            super("Could not fulfil order " + order.id(), cause);
        }
    }

    void fulfil(Order order) throws InterruptedException {
        String url = shop + "/orders/" + order.id();
        try {
            String postcode = deliveryAddress(order).postcode().replace(" ", "");
            checkStock(order.lines().get(0), Http.get(url + "/stock"));
            charge(url);
            bookCarrier(url, postcode);
            Http.post(url + "/done");
        } catch (IOException error) {
            // Two faults share these words, so only the chain tells them apart.
            throw new FulfilmentException(order, error);
        }
    }

    private Address deliveryAddress(Order order) throws IOException, InterruptedException {
        if (order.address() != null) {
            return order.address();
        }
        return Http.JSON.treeToValue(Http.get(shop + "/defaults"), Order.class).address();
    }

    private static void checkStock(Line line, JsonNode stock) {
        int left = stock.get("left").asInt();
        if (line.qty() > left) {
            throw new OutOfStockException(line, left, stock.get("depot").asText());
        }
    }

    private static void charge(String url) throws IOException, InterruptedException {
        Http.post(url + "/payment");
    }

    private static void bookCarrier(String url, String postcode) throws IOException, InterruptedException {
        Http.post(Http.get(url + "/carrier").get("url").asText() + "?postcode=" + postcode);
    }
}
