"""The structs that the handler declares for itself must match those of the installed jaxlib."""

import os
import shlex
import subprocess
from pathlib import Path

import jax

NATIVE = Path(__file__).parents[2] / "native"

HEADER = {"struct_size": "struct_size", "extension": "extension_start"}
BUFFERS = {**HEADER, "count": "size", "types": "types"}

# Our struct, XLA's, and our name for each field against XLA's.
STRUCTS = [
    (
        "Extension",
        "decltype(XLA_FFI_Metadata_Extension::extension_base)",
        {"struct_size": "struct_size", "type": "type", "next": "next"},
    ),
    (
        "Version",
        "XLA_FFI_Api_Version",
        {**HEADER, "major_version": "major_version", "minor_version": "minor_version"},
    ),
    (
        "Metadata",
        "XLA_FFI_Metadata",
        {"struct_size": "struct_size", "version": "api_version", "traits": "traits"},
    ),
    (
        "MetadataExtension",
        "XLA_FFI_Metadata_Extension",
        {"header": "extension_base", "metadata": "metadata"},
    ),
    ("ErrorRequest", "XLA_FFI_Error_Create_Args", {**HEADER, "message": "message", "code": "errc"}),
    (
        "Api",
        "XLA_FFI_Api",
        {
            **HEADER,
            "version": "api_version",
            "create_error": "XLA_FFI_Error_Create",
            "get_stream": "XLA_FFI_Stream_Get",
        },
    ),
    ("StreamRequest", "XLA_FFI_Stream_Get_Args", {**HEADER, "context": "ctx", "stream": "stream"}),
    ("CallFrame", "XLA_FFI_CallFrame", {"context": "ctx"}),
    ("Bytes", "XLA_FFI_ByteSpan", {"data": "ptr", "size": "len"}),
    (
        "Buffer",
        "XLA_FFI_Buffer",
        {**HEADER, "dtype": "dtype", "data": "data", "rank": "rank", "extents": "dims"},
    ),
    ("Buffers", "XLA_FFI_Args", {**BUFFERS, "items": "args"}),
    ("Buffers", "XLA_FFI_Rets", {**BUFFERS, "items": "rets"}),
    ("Attributes", "XLA_FFI_Attrs", {**BUFFERS, "names": "names", "values": "attrs"}),
    (
        "CallFrame",
        "XLA_FFI_CallFrame",
        {**HEADER, "api": "api", "operands": "args", "results": "rets", "attributes": "attrs"},
    ),
]

CONSTANTS = {
    "0": "XLA_FFI_API_MAJOR",
    "kCommandBufferCompatible": "XLA_FFI_HANDLER_TRAITS_COMMAND_BUFFER_COMPATIBLE",
    "ExtensionType::metadata": "XLA_FFI_Extension_Metadata",
    "AttributeType::string": "XLA_FFI_AttrType_STRING",
    "ErrorCode::invalid_argument": "XLA_FFI_Error_Code_INVALID_ARGUMENT",
    "ErrorCode::resource_exhausted": "XLA_FFI_Error_Code_RESOURCE_EXHAUSTED",
    "ErrorCode::failed_precondition": "XLA_FFI_Error_Code_FAILED_PRECONDITION",
}


def test_offsets_sizes_and_constants_match_the_installed_headers():
    claims = [f"int({ours}) == int({theirs})" for ours, theirs in CONSTANTS.items()]
    for ours, theirs, fields in STRUCTS:
        for our_field, their_field in fields.items():
            claims += [
                f"offsetof({ours}, {our_field}) == offsetof({theirs}, {their_field})",
                f"sizeof({ours}::{our_field}) == sizeof({theirs}::{their_field})",
            ]
    source = [
        '#include "core/xla_abi.h"',
        '#include "xla/ffi/api/c_api.h"',
        "using namespace treadle::xla;",
        *(f"static_assert({claim});" for claim in claims),
    ]
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    # jaxlib names fields after their own types, which GCC accepts only in a system header.
    includes = ["-I", NATIVE, "-isystem", jax.ffi.include_dir()]
    result = subprocess.run(
        [*compiler, "-std=c++17", "-fsyntax-only", *includes, "-x", "c++", "-"],
        input="\n".join(source),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
