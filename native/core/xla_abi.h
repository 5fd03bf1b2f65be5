// The part of XLA's foreign function interface that the handler touches.
//
// Declaring it here lets one build serve every jaxlib. XLA only ever appends to these structs, so
// each may stop at the last field that we use. tests/jax_ops/test_abi.py compares them with the
// installed jaxlib's headers.
#pragma once

#include <cstddef>
#include <cstdint>

namespace treadle::xla {

enum class ExtensionType : int32_t { metadata = 1 };
enum class AttributeType : int32_t { string = 4 };
enum class ErrorCode : int32_t {
  invalid_argument = 3,
  resource_exhausted = 8,
  failed_precondition = 9,
};

constexpr uint32_t kCommandBufferCompatible = 1;  // A trait of a handler.

struct Extension {
  size_t struct_size;
  ExtensionType type;
  Extension* next;
};

struct Version {
  size_t struct_size;
  Extension* extension;
  int32_t major_version;
  int32_t minor_version;
};

struct Metadata {
  size_t struct_size;
  Version version;
  uint32_t traits;
};

struct MetadataExtension {
  Extension header;
  Metadata* metadata;
};

struct Error;

struct ErrorRequest {
  size_t struct_size;
  Extension* extension;
  const char* message;
  ErrorCode code;
};

struct StreamRequest {
  size_t struct_size;
  Extension* extension;
  void* context;
  void* stream;
};

struct Api {
  size_t struct_size;
  Extension* extension;
  Version version;
  const void* internal;
  Error* (*create_error)(ErrorRequest*);
  void* unused[3];
  Error* (*get_stream)(StreamRequest*);
};

struct Bytes {
  const char* data;
  size_t size;
};

// Dense and row-major, because the lowering asks for no other layout.
struct Buffer {
  size_t struct_size;
  Extension* extension;
  int32_t dtype;
  void* data;
  int64_t rank;
  const int64_t* extents;
};

// A call's operands, or its results.
struct Buffers {
  size_t struct_size;
  Extension* extension;
  int64_t count;
  const int32_t* types;
  const Buffer* const* items;
};

struct Attributes {
  size_t struct_size;
  Extension* extension;
  int64_t count;
  const AttributeType* types;
  const Bytes* const* names;
  const void* const* values;
};

struct CallFrame {
  size_t struct_size;
  Extension* extension;
  const Api* api;
  void* context;
  int32_t stage;
  Buffers operands;
  Buffers results;
  Attributes attributes;
};

}  // namespace treadle::xla
