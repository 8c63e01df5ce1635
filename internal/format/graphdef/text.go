package graphdef

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
)

// schema lists the fields that quern uses, as number:name:type, with "*" for a repeated field.
// A map is a repeated entry. Only the text form needs the names.
var schema = map[string]string{
	"GraphDef":  "1:node:*Node 2:library:Library 4:versions:Versions",
	"Versions":  "1:producer:int32 2:min_consumer:int32 3:bad_consumers:*int32",
	"Node":      "1:name:bytes 2:op:bytes 3:input:*bytes 4:device:bytes 5:attr:*AttrEntry",
	"AttrEntry": "1:key:bytes 2:value:Value",
	"TextEntry": "1:key:bytes 2:value:bytes",
	"Value": "1:list:List 2:s:bytes 3:i:int64 4:f:float 5:b:bool 6:type:DataType 7:shape:Shape 8:tensor:Tensor " +
		"9:placeholder:bytes 10:func:Func",
	"List":  "2:s:*bytes 3:i:*int64 4:f:*float 5:b:*bool 6:type:*DataType 7:shape:*Shape 8:tensor:*Tensor 9:func:*Func",
	"Func":  "1:name:bytes 2:attr:*AttrEntry",
	"Shape": "2:dim:*Dim 3:unknown_rank:bool",
	"Dim":   "1:size:int64",
	"Tensor": "1:dtype:DataType 2:tensor_shape:Shape 4:tensor_content:bytes 5:float_val:*float 6:double_val:*double " +
		"7:int_val:*int32 8:string_val:*bytes 9:scomplex_val:*float 10:int64_val:*int64 11:bool_val:*bool " +
		"12:dcomplex_val:*double 13:half_val:*int32 16:uint32_val:*uint32 17:uint64_val:*uint64 18:float8_val:bytes",
	"Library":    "1:function:*Function",
	"Function":   "1:signature:OpDef 3:node_def:*Node 4:ret:*TextEntry 5:attr:*AttrEntry 6:control_ret:*TextEntry",
	"OpDef":      "1:name:bytes 2:input_arg:*Arg 3:output_arg:*Arg 17:is_stateful:bool 20:control_output:*bytes",
	"Arg":        "1:name:bytes 3:type:DataType",
	"SavedModel": "1:saved_model_schema_version:int64 2:meta_graphs:*MetaGraph",
	"MetaGraph": "1:meta_info_def:MetaInfo 2:graph_def:GraphDef 3:saver_def:Saver 4:collection_def:*CollectionEntry " +
		"5:signature_def:*SignatureEntry 6:asset_file_def:*Asset",
	"MetaInfo":        "4:tags:*bytes",
	"Saver":           "3:restore_op_name:bytes",
	"CollectionEntry": "1:key:bytes 2:value:Collection",
	"Collection":      "1:node_list:NodeList",
	"NodeList":        "1:value:*bytes",
	"SignatureEntry":  "1:key:bytes 2:value:Signature",
	"Signature":       "1:inputs:*TensorEntry 2:outputs:*TensorEntry",
	"TensorEntry":     "1:key:bytes 2:value:TensorInfo",
	"TensorInfo":      "1:name:bytes 2:dtype:DataType 3:tensor_shape:Shape",
	"Asset":           "1:tensor_info:TensorInfo 2:filename:bytes",
}

var messages = sync.OnceValue(func() protoreflect.MessageDescriptors {
	enum := &descriptorpb.EnumDescriptorProto{Name: new("DataType")}
	for number, d := range dataTypes {
		enum.Value = append(enum.Value,
			&descriptorpb.EnumValueDescriptorProto{Name: new("DT_" + d.enum), Number: new(int32(number))},
			&descriptorpb.EnumValueDescriptorProto{Name: new("DT_" + d.enum + "_REF"), Number: new(int32(number + refOffset))})
	}
	file := &descriptorpb.FileDescriptorProto{Name: new("graphdef"), EnumType: []*descriptorpb.EnumDescriptorProto{enum}}
	for name, fields := range schema {
		message := &descriptorpb.DescriptorProto{Name: new(name)}
		for field := range strings.FieldsSeq(fields) {
			message.Field = append(message.Field, describe(strings.Split(field, ":")))
		}
		file.MessageType = append(file.MessageType, message)
	}
	described, err := protodesc.NewFile(file, nil)
	if err != nil {
		panic(err)
	}
	return described.Messages()
})

func describe(parts []string) *descriptorpb.FieldDescriptorProto {
	number, _ := strconv.Atoi(parts[0])
	field := &descriptorpb.FieldDescriptorProto{Name: &parts[1], Number: new(int32(number))}
	typ, repeated := strings.CutPrefix(parts[2], "*")
	if repeated {
		field.Label = descriptorpb.FieldDescriptorProto_LABEL_REPEATED.Enum()
	}
	if scalar, ok := descriptorpb.FieldDescriptorProto_Type_value["TYPE_"+strings.ToUpper(typ)]; ok {
		field.Type = descriptorpb.FieldDescriptorProto_Type(scalar).Enum()
	} else {
		field.TypeName = new("." + typ)
	}
	return field
}

var (
	byteOrderMark = []byte("\ufeff")
	textStart     = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(\s|#.*\n)*(node|library|versions?|meta_graphs|saved_model_schema_version)\s*[:{<]`)
	})
)

// IsText reports whether data starts like a GraphDef or SavedModel in text form.
func IsText(data []byte) bool { return textStart().Match(bytes.TrimPrefix(data, byteOrderMark)) }

// FromText returns the binary form of a "GraphDef" or "SavedModel".
func FromText(message protoreflect.Name, text []byte) ([]byte, error) {
	m := dynamicpb.NewMessage(messages().ByName(message))
	if err := (prototext.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(bytes.TrimPrefix(text, byteOrderMark), m); err != nil {
		return nil, err
	}
	return proto.MarshalOptions{Deterministic: true}.Marshal(m)
}

// ToText returns a binary GraphDef as text. It is laid out as TensorFlow does it, which prototext's output is not.
func ToText(data []byte) ([]byte, error) {
	m := dynamicpb.NewMessage(messages().ByName("GraphDef"))
	if err := proto.Unmarshal(data, m); err != nil {
		return nil, err
	}
	return appendMessage(nil, m, ""), nil
}

func appendMessage(text []byte, m protoreflect.Message, indent string) []byte {
	fields := m.Descriptor().Fields()
	for i := range fields.Len() {
		switch field := fields.Get(i); {
		case !m.Has(field):
		case field.IsList():
			for list, j := m.Get(field).List(), 0; j < list.Len(); j++ {
				text = appendField(text, field, list.Get(j), indent)
			}
		default:
			text = appendField(text, field, m.Get(field), indent)
		}
	}
	return text
}

func appendField(text []byte, field protoreflect.FieldDescriptor, value protoreflect.Value, indent string) []byte {
	text = append(append(text, indent...), field.Name()...)
	switch field.Kind() {
	case protoreflect.MessageKind:
		return fmt.Appendf(appendMessage(append(text, " {\n"...), value.Message(), indent+"  "), "%s}\n", indent)
	case protoreflect.EnumKind:
		return fmt.Appendf(text, ": %s\n", field.Enum().Values().ByNumber(value.Enum()).Name())
	case protoreflect.BytesKind:
		return append(appendEscaped(append(text, `: "`...), value.Bytes()), "\"\n"...)
	}
	return append(text, strings.ToLower(strings.Replace(fmt.Sprintf(": %v\n", value.Interface()), "+Inf", "inf", 1))...)
}

func appendEscaped(text, data []byte) []byte {
	for _, c := range data {
		switch i := slices.Index([]byte("\n\r\t\"'\\"), c); {
		case i >= 0:
			text = append(text, '\\', `nrt"'\`[i])
		case c < ' ' || c > '~':
			text = append(text, '\\', '0'+c>>6, '0'+c>>3&7, '0'+c&7)
		default:
			text = append(text, c)
		}
	}
	return text
}
