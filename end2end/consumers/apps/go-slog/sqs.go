package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"time"
)

// The emulator takes the region from this header, and checks no signature.
const authorization = "AWS4-HMAC-SHA256 Credential=test/20270101/eu-west-1/sqs/aws4_request, SignedHeaders=host, Signature=0"

var client = &http.Client{Timeout: 30 * time.Second}

// Message has the field names of SQS's JSON protocol.
type Message struct {
	MessageId     string
	ReceiptHandle string
	Body          string
}

// send decodes the response into out, unless out is nil.
func send(request *http.Request, out any) error {
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s %s: unexpected status %s", request.Method, request.URL, response.Status)
	}
	if out == nil {
		return nil
	}
	return json.NewDecoder(response.Body).Decode(out)
}

func callSQS(action string, input map[string]any, out any) error {
	input["QueueUrl"] = os.Getenv("QUEUE_URL")
	body, err := json.Marshal(input)
	if err != nil {
		return err
	}
	request, err := http.NewRequest(http.MethodPost, os.Getenv("AWS_ENDPOINT_URL"), bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", authorization)
	request.Header.Set("Content-Type", "application/x-amz-json-1.0")
	request.Header.Set("X-Amz-Target", "AmazonSQS."+action)
	return send(request, out)
}

func receiveMessages() ([]Message, error) {
	var output struct{ Messages []Message }
	err := callSQS("ReceiveMessage", map[string]any{"MaxNumberOfMessages": 10, "WaitTimeSeconds": 5}, &output)
	return output.Messages, err
}

func deleteMessage(message Message) error {
	return callSQS("DeleteMessage", map[string]any{"ReceiptHandle": message.ReceiptHandle}, nil)
}
