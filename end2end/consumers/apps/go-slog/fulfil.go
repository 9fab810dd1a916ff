package main

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
)

var (
	shop = os.Getenv("SHOP_URL")

	errNoAddress  = errors.New("missing delivery address")
	errOutOfStock = errors.New("out of stock")
)

type Order struct {
	ID      string `json:"order_id"`
	Address *struct{ Postcode string }
	Lines   []Line
}

type Line struct {
	SKU string
	Qty int
}

func call(method, url string, out any) error {
	request, err := http.NewRequest(method, url, nil)
	if err != nil {
		return err
	}
	return send(request, out)
}

func findPostcode(order Order) (string, error) {
	if order.Address == nil {
		if err := call(http.MethodGet, shop+"/defaults", &order); err != nil {
			return "", fmt.Errorf("get defaults: %w", err)
		}
	}
	if order.Address == nil {
		return "", errNoAddress
	}
	return strings.ReplaceAll(order.Address.Postcode, " ", ""), nil
}

func reserve(orderURL string, line Line) error {
	var stock struct {
		Depot string
		Left  int
	}
	if err := call(http.MethodGet, orderURL+"/stock", &stock); err != nil {
		return err
	}
	if line.Qty > stock.Left {
		return fmt.Errorf("%w: wanted %d, %d left in %q", errOutOfStock, line.Qty, stock.Left, stock.Depot)
	}
	return nil
}

func book(orderURL, postcode string) error {
	var carrier struct{ URL string }
	if err := call(http.MethodGet, orderURL+"/carrier", &carrier); err != nil {
		return err
	}
	return call(http.MethodPost, carrier.URL+"?postcode="+postcode, nil)
}

func fulfil(order Order) error {
	orderURL := shop + "/orders/" + order.ID
	postcode, err := findPostcode(order)
	if err != nil {
		return fmt.Errorf("validate: %w", err)
	}
	for _, line := range order.Lines {
		if err := reserve(orderURL, line); err != nil {
			return fmt.Errorf("reserve %s: %w", line.SKU, err)
		}
	}
	if err := call(http.MethodPost, orderURL+"/payment", nil); err != nil {
		return fmt.Errorf("charge customer: %w", err)
	}
	if err := book(orderURL, postcode); err != nil {
		return fmt.Errorf("book carrier: %w", err)
	}
	return call(http.MethodPost, orderURL+"/done", nil)
}
