/* Pith's converter: turns an ONNX model into the bytes of a .pith file. It is in libpith_tools, beside the runtime.
 *
 *   pith_packer* packer = pith_packer_create();
 *   pith_packer_set(packer, "shape", "input=1,3,224,224");
 *   if (pith_packer_pack_file(packer, "model.onnx") != PITH_OK) puts(pith_packer_message(packer));
 *   size_t size;
 *   const void* bytes = pith_packer_bytes(packer, &size);
 *   pith_packer_destroy(packer);
 */
#ifndef PITH_PACK_H
#define PITH_PACK_H

/* NOLINTBEGIN(modernize-*): this header is C. */
#include <pith/operators.h>
#include <pith/pith.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The options are the flags of `pith pack`, without their dashes. */
typedef struct pith_pack_option {
  const char* name;
  const char* syntax; /* Of its value, such as "NAME=1,3,224,224". */
  const char* help;
  int32_t repeatable;
} pith_pack_option;

/* Null past the last. */
PITH_API const pith_pack_option* pith_pack_option_at(size_t index);

/* What a packer returns lasts until it next packs, or is destroyed. One thread may use it at a time. */
typedef struct pith_packer pith_packer;

/* Null if there is no memory. */
PITH_API pith_packer* pith_packer_create(void);
PITH_API void pith_packer_destroy(pith_packer* packer);

PITH_API pith_status pith_packer_set(pith_packer* packer, const char* option, const char* value);

/* Sets a session's inputs to one sample, with any of the runtime's calls. The model has the inputs, the picture recipe
 * and the voxel settings of the one being packed. It is called several times for each sample. */
typedef pith_status (*pith_feed)(void* context, size_t sample, const pith_model* model, pith_session* session,
                                 pith_error* error);
/* The samples for the option "calibrate", whose value only names them: the library reads no folder. Their names are for
 * messages, and are copied. */
PITH_API pith_status pith_packer_set_samples(pith_packer* packer, const char* const* names, size_t count,
                                             pith_feed feed, void* context);

/* Keeps the nodes of that domain and name for the app to run. Only `shape` is called. The struct and its names are
 * copied. */
PITH_API pith_status pith_packer_add_operator(pith_packer* packer, const pith_operator* custom);

/* Is called now and then during a pack, with the name of a stage and how much of it is done, from 0 to 1. */
typedef void (*pith_progress)(void* context, const char* stage, double share);
PITH_API void pith_packer_observe(pith_packer* packer, pith_progress progress, void* context);

/* Makes the pack in progress, or else the next one, return PITH_CANCELLED at its next node or pass. Any thread may call
 * this while the packer exists. */
PITH_API void pith_packer_cancel(pith_packer* packer);

/* External data is looked for beside the file; for a model in memory, in `folder`, which may be null. */
PITH_API pith_status pith_packer_pack_file(pith_packer* packer, const char* path);
PITH_API pith_status pith_packer_pack_memory(pith_packer* packer, const void* onnx, size_t bytes, const char* folder);

/* Why the last call failed. It has a line for each offending node, so it can be long. */
PITH_API const char* pith_packer_message(const pith_packer* packer);

/* The packed model, or null before a pack has succeeded. */
PITH_API const void* pith_packer_bytes(const pith_packer* packer, size_t* bytes);

/* What the last pack found doubtful, but could go on with. Null past the last. */
PITH_API const char* pith_packer_warning(const pith_packer* packer, size_t index);
/* What the last pack's calibration did, as lines for people, or "". The model's metadata has the figures. */
PITH_API const char* pith_packer_report(const pith_packer* packer);
/* The paths of the files that the last pack read. Null past the last. */
PITH_API const char* pith_packer_source(const pith_packer* packer, size_t index);
/* How far apart two correct runtimes may be on this model, as a share of an output's largest value. It is larger if
 * the model computes in 16 or 8 bits. */
PITH_API double pith_packer_tolerance(const pith_packer* packer);
/* Whether the ONNX model gives that output as ZipMap's maps, for which Pith gives their tensor of scores. */
PITH_API int32_t pith_packer_is_map(const pith_packer* packer, const char* output);
/* The packed graph as text, a node on each line. The layout is for people, and may change. */
PITH_API const char* pith_packer_graph_text(const pith_packer* packer);

/* For messages: the candidate that a mistyped name most likely stands for, or null if none is near. */
PITH_API const char* pith_closest_name(const char* name, const char* const* candidates, size_t count);

/* A tensor in ONNX's .pb format, as test cases have them. */
typedef struct pith_onnx_tensor {
  const char* name;
  pith_tensor tensor;
} pith_onnx_tensor;

PITH_API pith_status pith_onnx_tensor_read(const void* data, size_t bytes, pith_onnx_tensor** tensor,
                                           pith_error* error);
PITH_API void pith_onnx_tensor_destroy(pith_onnx_tensor* tensor);

/* Renames a finished file to `to`, in place of any that is there. A program that has the old one open as a model keeps
 * it, also on Windows. After a failure both files are as they were, and the message is the reason alone. */
PITH_API pith_status pith_replace_file(const char* from, const char* to, pith_error* error);

/* Reads a size such as "128MB", "1.5 GiB" or "4096". Returns zero if it is none. */
PITH_API int32_t pith_parse_bytes(const char* text, uint64_t* bytes);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
