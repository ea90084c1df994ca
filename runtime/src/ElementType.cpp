// The element types of inputs and outputs.
#include "tinsmith/runtime.h"

namespace {

struct ElementType {
  tin_type type;
  uint8_t bits;
  char name[11];
};

constexpr ElementType unknownType = {0, 0, "unknown"};
constexpr ElementType elementTypes[] = {
    {TIN_TYPE_FLOAT32, 32, "float32"},   {TIN_TYPE_INT64, 64, "int64"},
    {TIN_TYPE_INT32, 32, "int32"},       {TIN_TYPE_INT16, 16, "int16"},
    {TIN_TYPE_INT8, 8, "int8"},          {TIN_TYPE_UINT64, 64, "uint64"},
    {TIN_TYPE_UINT32, 32, "uint32"},     {TIN_TYPE_UINT16, 16, "uint16"},
    {TIN_TYPE_UINT8, 8, "uint8"},        {TIN_TYPE_BOOL, 8, "bool"},
    {TIN_TYPE_FLOAT64, 64, "float64"},   {TIN_TYPE_FLOAT16, 16, "float16"},
    {TIN_TYPE_BFLOAT16, 16, "bfloat16"},
};

const ElementType &describe(tin_type type) {
  for (const ElementType &known : elementTypes)
    if (known.type == type)
      return known;
  return unknownType;
}

} // namespace

const char *tin_type_name(tin_type type) { return describe(type).name; }
size_t tin_type_bits(tin_type type) { return describe(type).bits; }
