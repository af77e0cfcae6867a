package sqlhandle

import (
	"database/sql/driver"
	"errors"
	"fmt"
)

// convertArguments does in place what database/sql does to arguments before a driver sees
// them. Which converters apply depends on the driver's optional interfaces, and a handle has
// them all. So it lets every argument through, and converts here. s is nil for a direct call.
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
		last := &kept[len(kept)-1]
		err := convertArgument(checker, s, inputs, last)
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

// convertArgument tries the checker, the statement's converter and the default, until one does not skip.
func convertArgument(checker driver.NamedValueChecker, s driver.Stmt, inputs int, arg *driver.NamedValue) error {
	err := driver.ErrSkip
	if checker != nil {
		err = checker.CheckNamedValue(arg)
	}
	columns, hasColumns := s.(driver.ColumnConverter) //nolint:staticcheck // database/sql still uses it.
	if hasColumns && errors.Is(err, driver.ErrSkip) {
		if inputs >= 0 && arg.Ordinal > inputs {
			return nil // The count is reported later.
		}
		arg.Value, err = convertForColumn(columns.ColumnConverter(arg.Ordinal-1), arg.Value)
	}
	if errors.Is(err, driver.ErrSkip) {
		arg.Value, err = driver.DefaultParameterConverter.ConvertValue(arg.Value)
	}
	return err
}

func convertForColumn(converter driver.ValueConverter, arg any) (value driver.Value, err error) {
	if _, ok := arg.(driver.Valuer); ok {
		if arg, err = driver.DefaultParameterConverter.ConvertValue(arg); err != nil {
			return nil, err
		}
	}
	value, err = converter.ConvertValue(arg)
	if err == nil && !driver.IsValue(value) {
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
