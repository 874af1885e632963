/* Custom operators: the app computes the nodes that Pith does not know.
 *
 *   pith_operator twice = {sizeof(pith_operator), "com.example", "Twice", twice_shape, twice_run};
 *   pith_model_options options = {sizeof(pith_model_options)};
 *   options.operators = &twice;
 *   options.operator_count = 1;
 *   pith_model_open("model.pith", &options, &model, &error);
 *
 * Packing keeps such a node after pith_packer_add_operator(), or `pith pack --custom com.example.Twice`.
 * Each function returns PITH_OK, or else the status that the call of Pith is to end with, and writes why into `error`.
 * Several sessions may call them at once for the same node.
 */
#ifndef PITH_OPERATORS_H
#define PITH_OPERATORS_H

/* NOLINTBEGIN(modernize-*, performance-enum-size): this header is C. */
#include <pith/pith.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Numbered as in ONNX. */
typedef enum pith_attribute_kind {
  PITH_ATTRIBUTE_FLOAT = 1,
  PITH_ATTRIBUTE_INTEGER = 2,
  PITH_ATTRIBUTE_STRING = 3,
  PITH_ATTRIBUTE_TENSOR = 4,
  PITH_ATTRIBUTE_FLOATS = 6,
  PITH_ATTRIBUTE_INTEGERS = 7,
  PITH_ATTRIBUTE_STRINGS = 8
} pith_attribute_kind;

/* Only the fields of its kind are set. A single value is a list of one. */
typedef struct pith_attribute {
  const char* name;
  pith_attribute_kind kind;
  size_t count;
  const float* floats;
  const int64_t* integers;
  const char* const* strings; /* Each is followed by a null, and may contain others. */
  const size_t* string_lengths;
  const pith_tensor* tensor;
} pith_attribute;

/* One use of an operator. It lasts as long as the model, or while packing for the one call. */
typedef struct pith_node {
  void* context; /* The operator's. */
  void* state;   /* What `create` made. Null while packing. */
  const char* name;
  const char* domain;
  const char* op;
  int64_t version; /* Of the domain. */
  size_t input_count;
  const pith_type* input_types; /* Zero for an optional input that is absent. */
  size_t output_count;
  const pith_type* output_types;
  size_t attribute_count;
  const pith_attribute* attributes;
} pith_node;

/* Null if the node has none of that name. */
PITH_API const pith_attribute* pith_node_attribute(const pith_node* node, const char* name);

/* An output of a node. */
typedef struct pith_result {
  pith_type type;
  int32_t rank;                 /* -1 if it is not known. */
  int64_t shape[PITH_MAX_RANK]; /* Negative for a size that is not known. */
  void* data;                   /* For `run` to fill: dense and row-major. Null until the whole shape is known. */
  void* owner;                  /* Pith's own. */
} pith_result;

/* Within `run`: gives an output that shape, and new `data` for it. */
PITH_API pith_status pith_result_resize(pith_result* result, const int64_t* shape, size_t rank, pith_error* error);

typedef struct pith_operator {
  size_t size;
  const char* domain;
  const char* name;

  /* Sets each output's type, rank and shape, from the types and shapes of the inputs, which have no data. An output
   * starts with no rank, and with the type that the model declares for it, or else that of the first input.
   * It is called before each run, and once while packing. There an input's sizes, or even its rank, may be -1; if it
   * then fails, packing goes on without its answer. Leave unknown what depends on data, for `run` to resize.
   * Null leaves everything so. */
  pith_status (*shape)(const pith_node* node, const pith_tensor* inputs, pith_result* outputs, pith_error* error);

  /* Fills every output. It keeps no pointer to a tensor. */
  pith_status (*run)(const pith_node* node, const pith_tensor* inputs, pith_result* outputs, pith_error* error);

  void* context; /* Must outlive the models and packers that are given this operator. */

  /* Either may be null. They are called once for each node: when the model is opened, and when it goes. */
  pith_status (*create)(const pith_node* node, void** state, pith_error* error);
  void (*destroy)(const pith_node* node);
} pith_operator;

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size) */

#endif
