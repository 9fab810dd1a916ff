// Handles each batch in goroutines. Logs a message's id as it arrives, and its error without that id.
package main

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"sync"
)

// Far more than a trial needs, so that a stray worker ends by itself.
const maxPolls = 500

func process(message Message) error {
	var order Order
	if err := json.Unmarshal([]byte(message.Body), &order); err != nil {
		return fmt.Errorf("decode order: %w", err)
	}
	if err := fulfil(order); err != nil {
		return fmt.Errorf("fulfil order %s: %w", order.ID, err)
	}
	return nil
}

func handle(message Message) {
	slog.Info("received", "message_id", message.MessageId)
	if err := process(message); err != nil {
		slog.Error("processing failed", "err", err)
		// ADVICE
		return
	}
	if err := deleteMessage(message); err != nil {
		slog.Error("delete failed", "err", err)
	}
}

func main() {
	slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stdout, nil)))
	slog.Info("worker started")
	for poll := 0; poll < maxPolls; poll++ {
		messages, err := receiveMessages()
		if err != nil {
			slog.Error("receive failed", "err", err)
			os.Exit(1)
		}
		var batch sync.WaitGroup
		for _, message := range messages {
			batch.Add(1)
			go func(message Message) {
				defer batch.Done()
				handle(message)
			}(message)
		}
		batch.Wait()
	}
}
