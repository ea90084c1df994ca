// The element types of inputs and outputs.
#include "tinsmith/runtime.h"

namespace {

struct ElementType {
  tin_type type;
  uint8_t bits;
  char name[16];
};

constexpr ElementType unknownType = {0, 0, "unknown"};
constexpr ElementType elementTypes[] = {
    {TIN_TYPE_FLOAT32, 32, "float32"},
    {TIN_TYPE_INT64, 64, "int64"},
    {TIN_TYPE_INT32, 32, "int32"},
    {TIN_TYPE_INT16, 16, "int16"},
    {TIN_TYPE_INT8, 8, "int8"},
    {TIN_TYPE_UINT64, 64, "uint64"},
    {TIN_TYPE_UINT32, 32, "uint32"},
    {TIN_TYPE_UINT16, 16, "uint16"},
    {TIN_TYPE_UINT8, 8, "uint8"},
    {TIN_TYPE_BOOL, 8, "bool"},
    {TIN_TYPE_FLOAT64, 64, "float64"},
    {TIN_TYPE_FLOAT16, 16, "float16"},
    {TIN_TYPE_BFLOAT16, 16, "bfloat16"},
    {TIN_TYPE_FLOAT8_E4M3FN, 8, "float8_e4m3fn"},
    {TIN_TYPE_FLOAT8_E4M3FNUZ, 8, "float8_e4m3fnuz"},
    {TIN_TYPE_FLOAT8_E5M2, 8, "float8_e5m2"},
    {TIN_TYPE_FLOAT8_E5M2FNUZ, 8, "float8_e5m2fnuz"},
    {TIN_TYPE_FLOAT8_E8M0FNU, 8, "float8_e8m0fnu"},
    {TIN_TYPE_FLOAT4_E2M1FN, 8, "float4_e2m1fn"},
    {TIN_TYPE_UINT4, 8, "uint4"},
    {TIN_TYPE_INT4, 8, "int4"},
    {TIN_TYPE_UINT2, 8, "uint2"},
    {TIN_TYPE_INT2, 8, "int2"},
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
