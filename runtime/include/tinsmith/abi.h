/* What compiled code and the runtime agree on. This header stands alone, and is C.
 *
 * Compiled code is position independent, has no writable data and imports no symbol: all that it
 * needs arrives in a tin_abi_call. Structs only ever grow at their end. */
#ifndef TINSMITH_ABI_H
#define TINSMITH_ABI_H

#include <stdint.h>

#define TIN_ABI_VERSION 5

/* Arenas, scratch memory and weights start at a multiple of this. Inputs and outputs need only
 * the alignment of their elements. */
#define TIN_ABI_ALIGNMENT 64

/* What compiled functions return. */
enum {
  TIN_ABI_OK = 0,
  /* A call to the host failed, and the host knows why. */
  TIN_ABI_HOST_ERROR = 1,
  /* A check failed, and was reported through `fail`. */
  TIN_ABI_CHECK_FAILED = 2,
  /* A kernel met an index outside its tensor. */
  TIN_ABI_INDEX_OUT_OF_RANGE = 3,
};

/* The scalar functions that the host lends, in the order of its tables. */
/* clang-format off */
#define TIN_ABI_UNARY_MATH(X) \
  X(exp) X(log) X(log1p) X(expm1) X(erf) X(sin) X(cos) X(tan) X(asin) X(acos) X(atan) \
  X(sinh) X(cosh) X(tanh) X(asinh) X(acosh) X(atanh)
/* clang-format on */
#define TIN_ABI_BINARY_MATH(X) X(pow) X(fmod)

typedef struct tin_abi_buffer {
  void *data;
  /* One extent and one stride, in elements, for each dimension. */
  const int64_t *shape;
  const int64_t *strides;
  /* The bytes that may be used from `data` on, which can be more than the shape needs. */
  int64_t capacity;
} tin_abi_buffer;

/* Does the tasks from `begin` up to `end`. `scratch` belongs to the calling thread, and keeps its
 * contents between the calls of one launch. From version 2, its first 8 bytes start as zeros.
 * A kernel may write to its arguments, which the entry function sets anew for each launch, and may
 * use another thread's scratch memory until the launch ends. */
typedef int32_t (*tin_abi_kernel)(const void *arguments, int64_t begin, int64_t end, void *scratch);

typedef struct tin_abi_launch {
  tin_abi_kernel kernel;
  const void *arguments;
  /* Tasks are independent, and may be none. Neighbours share data, so a thread should take a run.
   */
  int64_t task_count;
  int64_t scratch_bytes;
  /* Arithmetic operations at this call's sizes. */
  int64_t operations;
  /* The position in the entry point's list of kernels. */
  int64_t index;
} tin_abi_launch;

/* The regions that a dispatch binds start at a multiple of this, which suits every device. */
#define TIN_ABI_DEVICE_ALIGNMENT 256

/* Spaces. From version 5, each number after TIN_ABI_DEVICE_ARENA is a further arena. */
enum { TIN_ABI_HOST_MEMORY = -1, TIN_ABI_DEVICE_WEIGHTS = 0, TIN_ABI_DEVICE_ARENA = 1 };

/* Bytes on the device: of its copy of the weights, or of an arena. Two regions of the weights are
 * equal or apart. A region is never empty, and is a multiple of 16 bytes long. */
typedef struct tin_abi_region {
  int64_t space;
  int64_t offset;
  int64_t bytes;
} tin_abi_region;

/* In a status word: the driver has ended the shader's loops early, as lavapipe does long ones. */
enum { TIN_ABI_LOOPS_CUT_SHORT = -1 };

/* One run of a compute shader. In descriptor set 0, binding 0 is the host's status word, binding 1
 * the first region, which is the only one that is written, and the other regions follow. The push
 * constants are 32 bits each: `index` + 1, and then the symbols. A shader that meets an index out
 * of range stores the first of them in the status word. The host rewrites a shader for a region
 * that is beyond the device's range. So each buffer is a block with one array, whose elements are
 * only loaded, stored, or changed by OpAtomicAnd and OpAtomicOr. */
typedef struct tin_abi_dispatch {
  /* The position in the variant's list of shaders. */
  int64_t shader;
  /* Each is at most 65535, and may be 0. */
  int64_t groups[3];
  int64_t region_count;
  const tin_abi_region *regions;
  int64_t symbol_count;
  const int64_t *symbols;
  /* As in tin_abi_launch. */
  int64_t operations;
  int64_t index;
} tin_abi_dispatch;

/* `count` runs of `bytes`, which are `pitch` apart on both sides. A side is an arena or, for one of
 * them, TIN_ABI_HOST_MEMORY, whose offsets count from `host`. */
typedef struct tin_abi_copy {
  int64_t to_space, to_offset;
  int64_t from_space, from_offset;
  int64_t bytes, count, pitch;
  void *host;
} tin_abi_copy;

/* How a run makes a state's next value: it writes a whole new one, which is dense, or it leaves the
 * state as it is. */
enum { TIN_ABI_REPLACE_STATE = 0, TIN_ABI_KEEP_STATE = 1 };

/* Flags for place_rows: an item's old rows from its offset on become zeros; positions wrap. From
 * version 5: only shaders read the state in the rest of the run, so the host's rows may move later.
 */
enum { TIN_ABI_ROWS_TRUNCATE = 1, TIN_ABI_ROWS_CIRCULAR = 2, TIN_ABI_ROWS_FOR_SHADERS = 4 };

typedef struct tin_abi_host {
  /* Runs every task and returns when all are done: TIN_ABI_OK, or a failure. */
  int32_t (*launch)(void *context, const tin_abi_launch *launch);
  /* Memory that lasts until the entry point returns, or null on failure; never null for 0 bytes.
   * Asking for an arena again loses what it holds. Those after arena 0 hold tensors whose size
   * depends on data, and those of branches and loops. */
  void *(*reserve_arena)(void *context, int64_t arena, int64_t bytes);
  /* Gives an output its shape. Returns dense row-major storage for it, or null on failure. For a
   * state that grows, the storage has strides, and holds the state's input at its start. */
  const tin_abi_buffer *(*bind_output)(void *context, int64_t output, const int64_t *shape);
  /* Reports that one of the entry point's checks failed, with the two values that it compared. */
  void (*fail)(void *context, int64_t check, int64_t left, int64_t right);
  double (*const *unary_math)(double);
  double (*const *binary_math)(double, double);

  /* These return TIN_ABI_OK or a failure. The first comes before the others. The next three
   * only queue their work, which takes effect in order and is done when `synchronize` returns;
   * until then, the memory at `data` is left alone. Offsets are in the device's arena. */
  int32_t (*reserve_device_arena)(void *context, int64_t bytes);
  int32_t (*upload)(void *context, int64_t offset, const void *data, int64_t bytes);
  int32_t (*download)(void *context, int64_t offset, void *data, int64_t bytes);
  int32_t (*dispatch)(void *context, const tin_abi_dispatch *dispatch);
  int32_t (*synchronize)(void *context);

  /* From version 2. Has a driver run the subgraph of the kernel at `index`, on dense row-major
   * buffers: its inputs, and then its outputs. Returns TIN_ABI_OK or a failure. */
  int32_t (*run_subgraph)(void *context, int64_t index, void *const *buffers, int64_t operations);
  /* Keeps an arena's first `offset` bytes, and copies `data` after them. Returns the arena's start,
   * which may have moved, or null on failure. */
  void *(*append)(void *context, int64_t arena, int64_t offset, const void *data, int64_t bytes);
  /* A number below 2^31 that differs from the session's earlier ones. The series of those that are
   * `repeatable` is the same in every session. */
  int64_t (*draw)(void *context, int64_t repeatable);
  /* Runs the custom op of the kernel at `index`. `operands` is a struct of two arrays: the
   * addresses of its inputs and outputs, which are dense, and the int64_t extents of each in turn.
   */
  int32_t (*run_custom_op)(void *context, int64_t index, const void *operands);

  /* From version 3. As bind_output, for a state to which this run appends nothing. */
  const tin_abi_buffer *(*bind_state)(void *context, int64_t output, const int64_t *shape,
                                      int64_t change);
  /* Moves the `count` rows that were appended to a state to `offsets`, which has a position for
   * each index of axis 0, and makes the state `length` long, with zeros. The output must have been
   * bound at least that long. Returns TIN_ABI_OK, TIN_ABI_INDEX_OUT_OF_RANGE or TIN_ABI_HOST_ERROR.
   */
  int32_t (*place_rows)(void *context, int64_t output, const int64_t *offsets, int64_t count,
                        int64_t length, int64_t flags);

  /* From version 5. As reserve_device_arena, for any arena. Its first `kept` bytes stay. */
  int32_t (*reserve_device_space)(void *context, int64_t space, int64_t kept, int64_t bytes);
  /* Queues a copy, as upload and download do. */
  int32_t (*copy)(void *context, const tin_abi_copy *copy);
  /* Makes an arena, which is the same in every run, hold the past of a state that bind_output has
   * given room, with the same strides. The code must leave the new rows both there and in the
   * state's own storage. They may still be queued for place_rows. The arena gets all of a state
   * that bind_state has kept. */
  int32_t (*mirror_state)(void *context, int64_t output, int64_t space);
} tin_abi_host;

typedef struct tin_abi_call {
  const tin_abi_host *host;
  void *context;
  const void *weights;
  /* The host has checked element types, ranks and fixed extents, and that inputs are dense and
   * row-major. Compiled code checks the symbolic extents. */
  const tin_abi_buffer *inputs;
  /* From version 4. What the variant's recipes have made of `weights`. */
  const void *packed_weights;
} tin_abi_call;

typedef int32_t (*tin_abi_entry)(const tin_abi_call *call);

/* A model whose code a linker has placed. In its artifact, the code sections are empty, and an
 * entry point's offset is its position in `entries`. */
struct tin_linked_model {
  const void *artifact;
  int64_t bytes;
  const tin_abi_entry *entries;
  int64_t entry_count;
};

#endif /* TINSMITH_ABI_H */
