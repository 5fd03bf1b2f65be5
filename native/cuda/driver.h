// The part of NVIDIA's driver interface that Treadle uses, so that building it needs no toolkit.
// tests/gpu/test_driver_abi.py compares every declaration with cuda.h.
#pragma once

#include <cstddef>
#include <cstdint>

// Opaque, and named as in cuda.h.
struct CUctx_st;
struct CUmod_st;
struct CUfunc_st;
struct CUstream_st;
struct CUevent_st;
struct CUmemPoolHandle_st;
struct CUgraph_st;
struct CUgraphNode_st;
struct CUgraphExec_st;

namespace treadle::cu {

using Result = int;
using Device = int;
using Address = unsigned long long;
using Context = CUctx_st*;
using Module = CUmod_st*;
using Function = CUfunc_st*;
using Stream = CUstream_st*;
using Event = CUevent_st*;
using Pool = CUmemPoolHandle_st*;
using Graph = CUgraph_st*;
using Node = CUgraphNode_st*;
using GraphExec = CUgraphExec_st*;
using Condition = uint64_t;

// Our name, NVIDIA's, and the value.
#define TREADLE_CUDA_CONSTANTS(X)                                          \
  X(kInvalidValue, CUDA_ERROR_INVALID_VALUE, 1)                            \
  X(kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY, 2)                             \
  X(kNoDevice, CUDA_ERROR_NO_DEVICE, 100)                                  \
  X(kNotReady, CUDA_ERROR_NOT_READY, 600)                                  \
  X(kCaptureImplicit, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, 906)             \
  X(kMultiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)        \
  X(kPciBus, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, 33)                           \
  X(kPciDevice, CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID, 34)                     \
  X(kPciDomain, CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID, 50)                     \
  X(kMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)              \
  X(kMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)              \
  X(kHasPools, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, 115)            \
  X(kPointerMemoryType, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)               \
  X(kPointerOrdinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)               \
  X(kDeviceMemory, CU_MEMORYTYPE_DEVICE, 2)                                \
  X(kPortable, CU_MEMHOSTALLOC_PORTABLE, 1)                                \
  X(kPinnedAllocation, CU_MEM_ALLOCATION_TYPE_PINNED, 1)                   \
  X(kOnDevice, CU_MEM_LOCATION_TYPE_DEVICE, 1)                             \
  X(kReleaseThreshold, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, 4)               \
  X(kErrorLog, CU_JIT_ERROR_LOG_BUFFER, 5)                                 \
  X(kErrorLogBytes, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, 6)                 \
  X(kNonBlocking, CU_STREAM_NON_BLOCKING, 1)                               \
  X(kNoTiming, CU_EVENT_DISABLE_TIMING, 2)                                 \
  X(kRelaxedCapture, CU_STREAM_CAPTURE_MODE_RELAXED, 2)                    \
  X(kNotCapturing, CU_STREAM_CAPTURE_STATUS_NONE, 0)                       \
  X(kSetDependencies, CU_STREAM_SET_CAPTURE_DEPENDENCIES, 1)               \
  X(kConditionalNode, CU_GRAPH_NODE_TYPE_CONDITIONAL, 13)                  \
  X(kIf, CU_GRAPH_COND_TYPE_IF, 0)                                         \
  X(kWhile, CU_GRAPH_COND_TYPE_WHILE, 1)

#define TREADLE_DEFINE(name, theirs, value) constexpr int name = value;
TREADLE_CUDA_CONSTANTS(TREADLE_DEFINE)
#undef TREADLE_DEFINE

// CUmemPoolProps.
struct PoolProperties {
  int allocation_type;
  int handle_types;
  int location_type;
  int location_id;
  uint64_t unused[9];
};

// CUgraphNodeParams, with the `conditional` member of its union.
struct ConditionalNode {
  int node_type;
  int reserved[3];
  Condition condition;
  int type;
  unsigned size;
  Graph* bodies;  // Set by the driver.
  Context context;
  uint64_t unused[26];
};

// The exported symbol and its parameters. Each returns a Result, and CUDA 12.0 has them all.
#define TREADLE_CUDA_FUNCTIONS(X)                                                                  \
  X(cuDriverGetVersion, int*)                                                                      \
  X(cuInit, unsigned)                                                                              \
  X(cuGetErrorName, Result, const char**)                                                          \
  X(cuGetErrorString, Result, const char**)                                                        \
  X(cuDeviceGetCount, int*)                                                                        \
  X(cuDeviceGet, Device*, int)                                                                     \
  X(cuDeviceGetName, char*, int, Device)                                                           \
  X(cuDeviceGetAttribute, int*, int, Device)                                                       \
  X(cuDeviceTotalMem_v2, size_t*, Device)                                                          \
  X(cuDevicePrimaryCtxRetain, Context*, Device)                                                    \
  X(cuCtxPushCurrent_v2, Context)                                                                  \
  X(cuCtxPopCurrent_v2, Context*)                                                                  \
  X(cuCtxGetCurrent, Context*)                                                                     \
  X(cuCtxGetDevice, Device*)                                                                       \
  X(cuCtxSynchronize, void)                                                                        \
  X(cuMemGetInfo_v2, size_t*, size_t*)                                                             \
  X(cuMemPoolCreate, Pool*, const PoolProperties*)                                                 \
  X(cuMemPoolSetAttribute, Pool, int, void*)                                                       \
  X(cuMemAllocFromPoolAsync, Address*, size_t, Pool, Stream)                                       \
  X(cuMemFreeAsync, Address, Stream)                                                               \
  X(cuMemHostAlloc, void**, size_t, unsigned)                                                      \
  X(cuMemFreeHost, void*)                                                                          \
  X(cuMemcpyAsync, Address, Address, size_t, Stream)                                               \
  X(cuMemcpyPeerAsync, Address, Context, Address, Context, size_t, Stream)                         \
  X(cuMemsetD8Async, Address, unsigned char, size_t, Stream)                                       \
  X(cuPointerGetAttribute, void*, int, Address)                                                    \
  X(cuModuleLoadDataEx, Module*, const void*, unsigned, int*, void**)                              \
  X(cuModuleGetFunction, Function*, Module, const char*)                                           \
  X(cuLaunchKernel, Function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,          \
    unsigned, Stream, void**, void**)                                                              \
  X(cuStreamCreateWithPriority, Stream*, unsigned, int)                                            \
  X(cuStreamDestroy_v2, Stream)                                                                    \
  X(cuStreamGetCtx, Stream, Context*)                                                              \
  X(cuStreamQuery, Stream)                                                                         \
  X(cuStreamSynchronize, Stream)                                                                   \
  X(cuStreamWaitEvent, Stream, Event, unsigned)                                                    \
  X(cuEventCreate, Event*, unsigned)                                                               \
  X(cuEventDestroy_v2, Event)                                                                      \
  X(cuEventRecord, Event, Stream)                                                                  \
  X(cuEventQuery, Event)                                                                           \
  X(cuEventSynchronize, Event)                                                                     \
  X(cuEventElapsedTime, float*, Event, Event)                                                      \
  X(cuThreadExchangeStreamCaptureMode, int*)                                                       \
  X(cuStreamBeginCapture_v2, Stream, int)                                                          \
  X(cuStreamEndCapture, Stream, Graph*)                                                            \
  X(cuStreamGetCaptureInfo_v2, Stream, int*, uint64_t*, Graph*, const Node**, size_t*)             \
  X(cuStreamUpdateCaptureDependencies, Stream, Node*, size_t, unsigned)                            \
  X(cuGraphInstantiateWithFlags, GraphExec*, Graph, unsigned long long)                            \
  X(cuGraphLaunch, GraphExec, Stream)                                                              \
  X(cuGraphExecDestroy, GraphExec)                                                                 \
  X(cuGraphDestroy, Graph)

// For conditional nodes, which need CUDA 12.4. Null in an older driver.
#define TREADLE_CUDA_OPTIONAL_FUNCTIONS(X)                                                         \
  X(cuGraphConditionalHandleCreate, Condition*, Graph, Context, unsigned, unsigned)                \
  X(cuGraphAddNode, Node*, Graph, const Node*, size_t, ConditionalNode*)                           \
  X(cuStreamBeginCaptureToGraph, Stream, Graph, const Node*, const void*, size_t, int)

struct Driver {
  int version;  // 12040 for CUDA 12.4.
#define TREADLE_DECLARE(name, ...) Result (*name)(__VA_ARGS__);
  TREADLE_CUDA_FUNCTIONS(TREADLE_DECLARE)
  TREADLE_CUDA_OPTIONAL_FUNCTIONS(TREADLE_DECLARE)
#undef TREADLE_DECLARE
};

}  // namespace treadle::cu
