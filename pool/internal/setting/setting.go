package setting

import "fmt"

// NotNegative returns an error that names the field if its value is below zero.
func NotNegative[N ~int | ~int32 | ~int64](field string, value N) error {
	if value < 0 {
		return fmt.Errorf("%s is %v, and must not be negative", field, value)
	}
	return nil
}

// UpTo returns an error that names the field unless its value is from 0 to highest.
func UpTo(field string, value, highest int) error {
	if value < 0 || value > highest {
		return fmt.Errorf("%s is %d, and must be from 0 to %d", field, value, highest)
	}
	return nil
}
