package com.example.orders;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.IOException;
import java.net.URI;
import java.net.http.HttpRequest;
import java.util.ArrayList;
import java.util.List;

/** One queue, through SQS's JSON protocol. */
record Sqs(String endpoint, String queueUrl) {
    // The emulator takes the region from this header, and checks no signature.
    private static final String AUTHORIZATION =
            "AWS4-HMAC-SHA256 Credential=test/20270101/eu-west-1/sqs/aws4_request, SignedHeaders=host, Signature=0";

    /** Has the getters of the AWS SDK's class. */
    record Message(JsonNode json) {
        String getMessageId() {
            return json.get("MessageId").asText();
        }

        String getReceiptHandle() {
            return json.get("ReceiptHandle").asText();
        }

        String getBody() {
            return json.get("Body").asText();
        }
    }

    List<Message> receive() throws IOException, InterruptedException {
        ObjectNode input = input().put("MaxNumberOfMessages", 10).put("WaitTimeSeconds", 5);
        List<Message> messages = new ArrayList<>();
        call("ReceiveMessage", input).path("Messages").forEach(json -> messages.add(new Message(json)));
        return messages;
    }

    void delete(Message message) throws IOException, InterruptedException {
        call("DeleteMessage", input().put("ReceiptHandle", message.getReceiptHandle()));
    }

    private ObjectNode input() {
        return Http.JSON.createObjectNode().put("QueueUrl", queueUrl);
    }

    private JsonNode call(String action, ObjectNode input) throws IOException, InterruptedException {
        return Http.send(HttpRequest.newBuilder(URI.create(endpoint))
                .header("Authorization", AUTHORIZATION)
                .header("Content-Type", "application/x-amz-json-1.0")
                .header("X-Amz-Target", "AmazonSQS." + action)
                .POST(HttpRequest.BodyPublishers.ofString(input.toString())));
    }
}
