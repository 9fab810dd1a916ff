package com.example.orders;

import com.example.orders.Sqs.Message;
import java.io.IOException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Four threads. Each logs a message's id as it starts, and its stack trace without that id. */
public final class Worker {
    private static final Logger log = LoggerFactory.getLogger(Worker.class);
    // Far more than a trial needs, so that a stray worker ends by itself.
    private static final int MAX_POLLS = 500;

    private final Sqs sqs = new Sqs(System.getenv("AWS_ENDPOINT_URL"), System.getenv("QUEUE_URL"));
    private final OrderService orders = new OrderService(System.getenv("SHOP_URL"));

    private Worker() {}

    public static void main(String[] args) throws IOException, InterruptedException {
        new Worker().run();
    }

    private void run() throws IOException, InterruptedException {
        log.info("Worker started");
        ExecutorService pool = Executors.newFixedThreadPool(4);
        try {
            for (int poll = 0; poll < MAX_POLLS; poll++) {
                pool.invokeAll(sqs.receive().stream()
                        .map(message -> Executors.callable(() -> handle(message)))
                        .toList());
            }
        } finally {
            pool.shutdown();
        }
    }

    private void handle(Message message) {
        log.info("Processing message {}", message.getMessageId());
        try {
            orders.fulfil(Http.JSON.readValue(message.getBody(), OrderService.Order.class));
            sqs.delete(message);
        } catch (Exception error) {
            log.error("Failed to process message", error);
            // ADVICE
        }
    }
}
