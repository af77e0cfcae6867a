package sqlhandle

import (
	"database/sql"
	"reflect"
	"strings"
	"testing"
)

func TestThisGoReleaseHasTheFields(t *testing.T) {
	if fields.err != nil {
		t.Error(fields.err)
	}
}

func TestAFieldThatHasGoneOrChangedIsNamed(t *testing.T) {
	actual := reflect.TypeFor[sql.DB]()
	for name, change := range map[string]func(*reflect.StructField){
		"gone":    func(f *reflect.StructField) { f.Name = "renamed" },
		"changed": func(f *reflect.StructField) { f.Type = reflect.TypeFor[int32]() },
	} {
		var changed []reflect.StructField
		for i := range actual.NumField() {
			field := actual.Field(i)
			if field.Name == "maxOpen" {
				change(&field)
			}
			changed = append(changed, field)
		}
		err := findLayout(reflect.StructOf(changed), reflect.TypeFor[sql.Stmt]()).err
		if err == nil || !strings.Contains(err.Error(), ".maxOpen, and needs") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
