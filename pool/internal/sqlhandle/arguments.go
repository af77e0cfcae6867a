package sqlhandle

import (
	"database/sql/driver"
	"errors"
	"fmt"
)

// convertArguments does in place what database/sql does to arguments before a
// driver sees them. database/sql asks for that in a call without a context, when a
// handle may have no connection yet, or no statement on it. So the handle lets all
// arguments through, and converts them here. s is nil for a direct call.
func convertArguments(conn driver.Conn, s driver.Stmt, args []driver.NamedValue) ([]driver.NamedValue, error) {
	checker, ok := s.(driver.NamedValueChecker)
	if !ok {
		checker, _ = conn.(driver.NamedValueChecker)
	}
	inputs := -1
	if s != nil {
		inputs = s.NumInput()
	}
	kept := args[:0]
	for _, arg := range args {
		arg.Ordinal = len(kept) + 1
		kept = append(kept, arg)
		last, err := &kept[len(kept)-1], driver.ErrSkip
		if checker != nil {
			err = checker.CheckNamedValue(last)
		}
		if columns, ok := s.(driver.ColumnConverter); ok && errors.Is(err, driver.ErrSkip) { //nolint:staticcheck // database/sql still uses it.
			if err = nil; inputs < 0 || last.Ordinal <= inputs {
				last.Value, err = convertForColumn(columns.ColumnConverter(last.Ordinal-1), last.Value)
			}
		}
		if errors.Is(err, driver.ErrSkip) {
			last.Value, err = driver.DefaultParameterConverter.ConvertValue(last.Value)
		}
		if errors.Is(err, driver.ErrRemoveArgument) {
			kept = kept[:len(kept)-1]
		} else if err != nil {
			return nil, fmt.Errorf("sql: converting argument %s type: %w", describe(last), err)
		}
	}
	if inputs != -1 && len(kept) != inputs {
		return nil, fmt.Errorf("sql: expected %d arguments, got %d", inputs, len(kept))
	}
	return kept, nil
}

func convertForColumn(converter driver.ValueConverter, arg any) (value driver.Value, err error) {
	if _, ok := arg.(driver.Valuer); ok {
		if arg, err = driver.DefaultParameterConverter.ConvertValue(arg); err != nil {
			return nil, err
		}
	}
	if value, err = converter.ConvertValue(arg); err == nil && !driver.IsValue(value) {
		err = fmt.Errorf("driver ColumnConverter error converted %T to unsupported type %T", arg, value)
	}
	return value, err
}

// describe names an argument as database/sql's errors do.
func describe(arg *driver.NamedValue) string {
	if arg.Name != "" {
		return fmt.Sprintf("with name %q", arg.Name)
	}
	return fmt.Sprintf("$%d", arg.Ordinal)
}
