/* Pith's runtime: loads a model that `pith pack` made, and runs it.
 *
 *   pith_model* model;
 *   pith_session* session;
 *   pith_error error;
 *   pith_model_open("model.pith", NULL, &model, &error);
 *   pith_session_create(model, NULL, &session, &error);
 *   pith_session_set_input(session, 0, PITH_FLOAT32, shape, 4, values, &error);
 *   pith_session_run(session, &error);
 *   const float* scores = pith_session_output(session, 0)->data;
 *   pith_session_destroy(session);
 *   pith_model_close(model);
 *
 * Strings and paths are UTF-8. A model may be used by many threads at once, a session by one at a time.
 * A forked child may use and destroy any session that was not in a call at the fork.
 * An options struct starts with its own size: zero it, then set `size` to its sizeof. Zero fields mean the default,
 * and so does a null pointer in place of the struct. Structs that the library returns may gain fields at their end.
 */
#ifndef PITH_PITH_H
#define PITH_PITH_H

/* NOLINTBEGIN(modernize-*, performance-enum-size): this header is C. */
#include <stddef.h>
#include <stdint.h>

#if defined(__GNUC__) && !defined(_WIN32)
#define PITH_API __attribute__((visibility("default")))
#else
#define PITH_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Basics */

typedef enum pith_status {
  PITH_OK = 0,
  PITH_BAD_ARGUMENT = 1, /* A null pointer, an index out of range, or calls in the wrong order. */
  PITH_BAD_MODEL = 2,    /* The model is damaged, or is not a model. */
  PITH_UNSUPPORTED = 3,  /* The model is valid, but needs something that this library lacks. */
  PITH_BAD_INPUT = 4,    /* The model cannot compute with these inputs. */
  PITH_IO_ERROR = 5,
  PITH_OUT_OF_MEMORY = 6,
  PITH_CANCELLED = 7,
  PITH_TIMED_OUT = 8
} pith_status;

/* Receives the reason for a failure. Wherever a function takes one, it may be null. */
typedef struct pith_error {
  char message[1024];
} pith_error;

/* Numbered as in ONNX. A bool is one byte. */
typedef enum pith_type {
  PITH_FLOAT32 = 1,
  PITH_UINT8 = 2,
  PITH_INT8 = 3,
  PITH_UINT16 = 4,
  PITH_INT16 = 5,
  PITH_INT32 = 6,
  PITH_INT64 = 7,
  PITH_BOOL = 9,
  PITH_FLOAT16 = 10,
  PITH_FLOAT64 = 11,
  PITH_UINT32 = 12,
  PITH_UINT64 = 13,
  PITH_BFLOAT16 = 16
} pith_type;

#define PITH_MAX_RANK 8

/* Such as "0.1.0". */
PITH_API const char* pith_version(void);

/* Such as "float32" and 4. For a number that names no type, "unknown" and 0. */
PITH_API const char* pith_type_name(pith_type type);
PITH_API size_t pith_type_size(pith_type type);

/* The physical cores of this machine, but no more than the processors that this process may run on. */
PITH_API uint32_t pith_core_count(void);

/* ---- Models */

typedef struct pith_model pith_model;

/* Supplies the memory of a model and its sessions. It is called from whichever threads use them. */
typedef struct pith_allocator {
  void* (*allocate)(void* context, size_t bytes); /* Any alignment will do. Null means that there is none left. */
  void (*release)(void* context, void* memory, size_t bytes);
  void* context;
} pith_allocator;

typedef enum pith_isa { PITH_ISA_BEST = 0, PITH_ISA_BASELINE = 1, PITH_ISA_AVX2 = 2, PITH_ISA_AVX512 = 3 } pith_isa;

typedef struct pith_model_options {
  size_t size;
  const pith_allocator* allocator; /* Copied. The default is malloc. */
  pith_isa isa_limit;              /* Use no instruction set beyond this one. */
  size_t memory_limit;             /* In bytes, for the model without its sessions. The default is none. */
  int32_t no_mmap;                 /* Nonzero reads the file into the model's memory, so that it may change later. */
  /* A file of packed weights, which makes a second start nearly free. It is written if it is missing, stale or damaged,
   * unless it is a model. Failing to read or write it only costs the time to pack. The default is none. */
  const char* cache_path;
  const struct pith_operator* operators; /* The app's own, as in pith/operators.h. Copied. */
  size_t operator_count;
} pith_model_options;

/* Maps a file, which must not change while the model is open, unless the options say `no_mmap`. */
PITH_API pith_status pith_model_open(const char* path, const pith_model_options* options, pith_model** model,
                                     pith_error* error);

/* Uses memory in place, at any alignment. It must stay unchanged until the model and its sessions are gone. */
PITH_API pith_status pith_model_open_memory(const void* data, size_t bytes, const pith_model_options* options,
                                            pith_model** model, pith_error* error);

/* The model lives on until its last session is destroyed. Null is ignored. */
PITH_API void pith_model_close(pith_model* model);

/* Where a tensor comes from: the number of a layer, or that of an input. The other is -1; for a constant, both are. */
typedef struct pith_source {
  int32_t layer;
  int32_t input;
} pith_source;

/* An input or output, as the model declares it. */
typedef struct pith_port {
  const char* name;
  pith_type type;
  int32_t rank;                       /* -1 if it is free. */
  const int64_t* shape;               /* -1 for a free size. */
  const char* const* dimension_names; /* What the exporter called each free size, or "". */
  pith_source source;
  /* If not 0, the type is PITH_UINT8, and each byte has in its low bits one number of this ONNX type: int4, float8 and
   * the like. */
  int32_t coded_type;
} pith_port;

/* What these return lasts as long as the model. An index past the end gives null, and an unknown name -1. */
PITH_API size_t pith_model_input_count(const pith_model* model);
PITH_API size_t pith_model_output_count(const pith_model* model);
PITH_API const pith_port* pith_model_input(const pith_model* model, size_t index);
PITH_API const pith_port* pith_model_output(const pith_model* model, size_t index);
PITH_API int32_t pith_model_find_input(const pith_model* model, const char* name);
PITH_API int32_t pith_model_find_output(const pith_model* model, const char* name);

/* Inputs that have a default value are not among the others, and need not be set. A session numbers them after the
 * others: this one is its input pith_model_input_count() + index. */
PITH_API const pith_port* pith_model_optional_input(const pith_model* model, size_t index);
/* The number of an input of either kind. */
PITH_API int32_t pith_model_find_any_input(const pith_model* model, const char* name);
/* The ONNX inputs whose default values were packed as weights. `pith pack --feed NAME` keeps one as an input. */
PITH_API const char* pith_model_fixed_input(const pith_model* model, size_t index);

/* The ONNX file's metadata and what `--meta` added; the class names that `--labels` stored. Null where there is none.
 */
PITH_API const char* pith_model_metadata_key(const pith_model* model, size_t index);
PITH_API const char* pith_model_metadata(const pith_model* model, const char* key);
PITH_API size_t pith_model_label_count(const pith_model* model);
PITH_API const char* pith_model_label(const pith_model* model, size_t index);

/* An output, with the sizes that the ONNX file declares wherever packing found none. No run is held to those. */
PITH_API const pith_port* pith_model_declared_output(const pith_model* model, size_t index);

/* Where ONNX gives an output as ZipMap's maps from integers, Pith gives their values as rows, and these are the keys.
 * For any other output, null and a count of zero. Nothing has checked that a row is that long. */
PITH_API const int64_t* pith_model_output_keys(const pith_model* model, size_t index, size_t* count);

/* What the ONNX file says of itself. Where it is silent, "" and 0. */
typedef struct pith_provenance {
  const char* producer;
  const char* domain;
  const char* description;
  const char* graph_name;
  const char* graph_description;
  int64_t version;
} pith_provenance;

PITH_API const pith_provenance* pith_model_provenance(const pith_model* model);

/* A node of the packed graph. */
typedef struct pith_layer {
  const char* name;     /* Of the ONNX node that it came from. */
  const char* op;       /* Such as "Conv". */
  const char* kernel;   /* How it runs on this CPU, such as "depthwise"; "" if there is only one way. */
  int32_t rank;         /* Of its first output, or -1 if that is not known ahead. Layers are channels-last. */
  const int64_t* shape; /* -1 for a free size. */
  float zeros;          /* The share of its weights that are zero, or -1 if it has none. */
  int32_t block_rows;   /* Both 0 unless the file stores its weights as sparse blocks. */
  int32_t block_columns;
  const char* note;         /* Why it does not have the sparse kernel, or "". */
  const char* float_reason; /* In a quantized model: why this layer does not run as integers. Otherwise "". */
  double
      flops; /* Two for each multiply-add of a dense layer, with a free batch as one. -1 if it depends on the input. */
  const pith_source* sources; /* Of its operands. */
  size_t source_count;
  const char* origin;   /* The operator of the ONNX node that it came from, such as "Sin". */
  const char* function; /* What a "Unary" computes, such as "Gelu", which may have taken many nodes. Otherwise "". */
} pith_layer;

PITH_API size_t pith_model_layer_count(const pith_model* model);
PITH_API const pith_layer* pith_model_layer(const pith_model* model, size_t index);

/* A layer of one of an If's two bodies, or of a Loop's one. Null past the last, and for any other `outer`. */
PITH_API const pith_layer* pith_model_inner_layer(const pith_model* model, const pith_layer* outer, size_t body,
                                                  size_t index);

/* Each op that the model uses, in its branches and loops too. Null past the last. */
PITH_API const char* pith_model_op(const pith_model* model, size_t index);
/* For selective builds: each way to run a float layer, or "" if no CPU would use it for this model. Null past the last.
 */
PITH_API const char* pith_model_method(const pith_model* model, size_t index);

/* The instruction set that the model runs on: "AVX-512", "AVX2", "SSE2" or "NEON". */
PITH_API const char* pith_model_isa(const pith_model* model);

/* ---- Sessions */

typedef struct pith_session pith_session;

typedef struct pith_session_options {
  size_t size;
  uint32_t threads;    /* The caller's included; never more than the process has cores. The default is one. */
  size_t memory_limit; /* In bytes. A call that needs more fails with PITH_OUT_OF_MEMORY. The default is none. */
  /* What the inputs, the outputs and the tensors between them should stay within. Convolutional layers then run in
   * strips where they must. The default is what was stored at pack time, or else none. */
  size_t activation_bytes;
} pith_session_options;

PITH_API pith_status pith_session_create(pith_model* model, const pith_session_options* options, pith_session** session,
                                         pith_error* error);
PITH_API void pith_session_destroy(pith_session* session);
/* The threads that it really uses. */
PITH_API uint32_t pith_session_threads(const pith_session* session);

/* The number of an input of either kind, or of an output. A failure lists the names that there are. */
PITH_API pith_status pith_session_find_input(const pith_session* session, const char* name, size_t* index,
                                             pith_error* error);
PITH_API pith_status pith_session_find_output(const pith_session* session, const char* name, size_t* index,
                                              pith_error* error);

/* Copies a dense, row-major tensor into the session. An input keeps its value from run to run. */
PITH_API pith_status pith_session_set_input(pith_session* session, size_t index, pith_type type, const int64_t* shape,
                                            size_t rank, const void* data, pith_error* error);

/* Sets an input's shape and gives its memory, for the caller to fill. The pointer lasts until that input is next set.
 */
PITH_API pith_status pith_session_map_input(pith_session* session, size_t index, pith_type type, const int64_t* shape,
                                            size_t rank, void** data, pith_error* error);

/* The bytes that kernels may read past the end of a tensor. They never write there. */
#define PITH_SLACK 64

/* Sets an input to a buffer of the app's, of `bytes` bytes, which each run and prepare reads anew until the input is
 * next set. It is read in place if the buffer has PITH_SLACK bytes to spare, or if it is a cache or the keys or values
 * of attention, which need none. Otherwise, or if it overlaps an output, each run starts by copying it. A tied input
 * cannot be bound. */
PITH_API pith_status pith_session_bind_input(pith_session* session, size_t index, pith_type type, const int64_t* shape,
                                             size_t rank, const void* data, size_t bytes, pith_error* error);

/* What happens when a result is larger than the buffer that is bound to it. */
typedef enum pith_overflow {
  PITH_OVERFLOW_FAILS = 0, /* The run fails with PITH_BAD_ARGUMENT. */
  PITH_OVERFLOW_SPILLS = 1 /* The result is in the session's memory, as pith_session_output() shows. */
} pith_overflow;

/* Has each later run leave an output in a buffer of the app's. It is computed right there where it can be, which for a
 * result that the model also reads may take PITH_SLACK bytes to spare. A prepare or a failed run may write to the
 * buffer too. Null `data` ends the binding. A result that lies in the buffer that was bound before ends with this call.
 */
PITH_API pith_status pith_session_bind_output(pith_session* session, size_t index, void* data, size_t bytes,
                                              pith_overflow overflow, pith_error* error);

/* Gives an optional input its default value again. */
PITH_API pith_status pith_session_restore_input(pith_session* session, size_t index, pith_error* error);

/* Nonzero if that input has been set, or has a default value. */
PITH_API int pith_session_has_input(const pith_session* session, size_t index);

/* Gets everything ready for the inputs' present shapes, by rehearsing a run through both branches of each If. It
 * changes no state. After it, on one thread, setting inputs, running and resetting do not allocate, lock, call the
 * system or touch a new page, unless a size inside the model depends on data and has grown. Call it once for each set
 * of shapes that you will use. */
PITH_API pith_status pith_session_prepare(pith_session* session, pith_error* error);

/* After a failure the session can still be used. */
PITH_API pith_status pith_session_run(pith_session* session, pith_error* error);

/* Makes the session's run or prepare return PITH_CANCELLED. Any thread may call these two at any time while the session
 * exists. A request that comes between runs is not lost: it stops the next one, unless it is withdrawn first. */
PITH_API void pith_session_cancel(pith_session* session);
PITH_API void pith_session_withdraw_cancel(pith_session* session);

/* One piece of the app's work, which may take several sessions and runs. Once a job is cancelled it stays so, and each
 * run, prepare or large picture of a session that is on it returns PITH_CANCELLED. Nothing of that is left when the
 * session goes on to another job, or to none, which is null. Any thread may cancel or ask until the job is destroyed.
 * It may be destroyed before its sessions. */
typedef struct pith_job pith_job;
PITH_API pith_job* pith_job_create(void); /* Null if there is no memory. */
PITH_API void pith_job_destroy(pith_job* job);
PITH_API void pith_job_cancel(pith_job* job);
PITH_API int pith_job_is_cancelled(const pith_job* job);
PITH_API void pith_session_set_job(pith_session* session, pith_job* job);

/* Each later run or prepare that takes longer returns PITH_TIMED_OUT. Zero, the default, means never. */
PITH_API void pith_session_set_timeout(pith_session* session, double seconds);

/* Is called about ten times a second during a long run or prepare, if that is on the thread that set it. It lets a
 * program with no second thread hear its user: it may cancel the session, and do nothing else to it. Null removes it.
 */
typedef void (*pith_poll)(void* context);
PITH_API void pith_session_poll(pith_session* session, pith_poll poll, void* context);

typedef struct pith_tensor {
  pith_type type;
  int32_t rank;
  const int64_t* shape;
  const void* data; /* Dense and row-major. */
  size_t count;     /* Of elements. */
} pith_tensor;

/* A result of the last run, valid until the next prepare, run, truncate or trim, so it can be fed back as an input. (If
 * the model passes an input straight to this output, or updates a tied cache of fixed size in place, setting that input
 * ends it too.) Null if there is none. Asking for a cache that grows in place costs a copy of it, and so does the next
 * run. */
PITH_API const pith_tensor* pith_session_output(const pith_session* session, size_t index);

/* Shows an input that has been set, such as what a recipe made of a picture. It is valid until the next call that
 * changes the session. */
PITH_API pith_status pith_session_get_input(pith_session* session, size_t index, pith_tensor* tensor,
                                            pith_error* error);

/* From now on, each run starts with the input holding what the output held after the last run that succeeded. They
 * exchange memory, so nothing is copied, and a cache of keys or values grows in place. The first run gets what was set;
 * an input of fixed shape that was not set starts as zeros. Setting the input later overrides the carried value once.
 */
PITH_API pith_status pith_session_tie(pith_session* session, size_t output, size_t input, pith_error* error);
/* Sets each tied input to zeros, in the shape that it was last given. */
PITH_API pith_status pith_session_reset(pith_session* session, pith_error* error);
/* Cuts each tied input back to its first `length` places along the axis where it grows: a decoder forgets its later
 * tokens. It cuts none if one is shorter, or is state of another kind. */
PITH_API pith_status pith_session_truncate(pith_session* session, int64_t length, pith_error* error);

/* Restarts the random operators. A new session has the seed 0. */
PITH_API void pith_session_seed(pith_session* session, uint64_t seed);

/* Is called on the running thread just before each layer (finished = 0) and just after it (1). Null removes it.
 * Layers that run together, a few lines at a time, do all their work in the turn of the last. */
typedef void (*pith_observer)(void* context, size_t layer, int finished);
PITH_API void pith_session_observe(pith_session* session, pith_observer observer, void* context);

/* Like an observer, but it also sees into bodies, and each turn of layers that run together. Those events lie between
 * the two of the If, the Loop or the last of those layers. It is called only on the thread that set it. */
typedef struct pith_trace_event {
  const pith_layer* layer;
  int32_t finished;
  double flops; /* When a layer has finished as a whole: its arithmetic at the present shapes. Otherwise 0. */
} pith_trace_event;
typedef void (*pith_tracer)(void* context, const pith_trace_event* event);
PITH_API void pith_session_trace(pith_session* session, pith_tracer tracer, void* context);

/* ---- Memory */

/* The bytes that each now has from the allocator. A model's mapped file is not among them. */
PITH_API size_t pith_model_memory(const pith_model* model);
PITH_API size_t pith_session_memory(const pith_session* session);

/* What `activation_bytes` is measured against, as of the last run or prepare. If that budget could not be met, this is
 * the least that Pith could do with. */
PITH_API size_t pith_session_activation_bytes(const pith_session* session);

typedef struct pith_shape {
  const int64_t* sizes;
  size_t rank;
} pith_shape;

typedef struct pith_memory_estimate {
  size_t bytes;
  int32_t is_complete; /* Zero if sizes inside the model depend on data. `bytes` is then the least that it needs. */
} pith_memory_estimate;

/* What a new session with these options needs to run on inputs of these shapes, one for each. It does not take that
 * memory. */
PITH_API pith_status pith_model_estimate_memory(pith_model* model, const pith_session_options* options,
                                                const pith_shape* inputs, size_t count, pith_memory_estimate* estimate,
                                                pith_error* error);

/* Gives back the memory of activations and outputs. Inputs and tied state stay, and the next run prepares again. */
PITH_API pith_status pith_session_trim(pith_session* session, pith_error* error);

/* ---- Pictures */

/* The bytes of a pixel in memory order. Alpha is ignored. */
typedef enum pith_pixel_format {
  PITH_PIXELS_BGRA = 0,
  PITH_PIXELS_RGBA = 1,
  PITH_PIXELS_RGB = 2,
  PITH_PIXELS_BGR = 3,
  PITH_PIXELS_GREY = 4,
  PITH_PIXELS_NV12 = 5, /* A plane of Y, then one of U and V in turn, for each 2x2 pixels, with the same row stride. */
  PITH_PIXELS_YUYV = 6  /* Also called YUY2. */
} pith_pixel_format;

typedef struct pith_picture {
  const void* top_row;
  int32_t width;
  int32_t height;
  ptrdiff_t row_stride; /* Bytes from a row to the one below: negative for a bottom-up bitmap, 0 for packed rows. */
  pith_pixel_format format;
} pith_picture;

typedef enum pith_fit {
  PITH_FIT_STRETCH = 0,   /* Scale each axis on its own. */
  PITH_FIT_CROP = 1,      /* Keep the proportions, and take the middle. */
  PITH_FIT_LETTERBOX = 2, /* Keep the proportions, and add margins on both sides. */
  PITH_FIT_TOP_LEFT = 3   /* Keep the proportions, and add a margin on the right or below. */
} pith_fit;

/* A channel's value is (pixel * scale - mean) / deviation. An input of type uint8 takes the pixels as they are.
 * Zero fields keep what was stored at pack time. But options that have both a scale and a deviation, as a copy of the
 * stored ones does, are whole: their zeros mean zero. */
typedef struct pith_picture_options {
  size_t size;
  pith_fit fit;
  int32_t bgr;         /* Nonzero if the model takes blue first. */
  float scale;         /* The default is 1/255. */
  float mean[3];       /* In the model's channel order. */
  float deviation[3];  /* The default is 1. */
  float margin;        /* The grey level of a letterbox's margins, from 0 to 255. */
  float crop_fraction; /* How much of the shorter side a crop keeps. The default is 1. */
  int32_t width;       /* For a model whose size is free. The default is the picture's own. */
  int32_t height;
} pith_picture_options;

/* What was stored at pack time, or null. */
PITH_API const pith_picture_options* pith_model_picture_options(const pith_model* model);

/* How a picture decides an input's free height and width. The steps are taken in this order; zero skips one. */
typedef struct pith_picture_sizes {
  size_t size;
  int32_t width; /* With only one of these two, the other keeps the proportions. */
  int32_t height;
  int32_t shortest_side; /* A picture with a shorter one is enlarged. */
  int32_t longest_side;  /* A picture with a longer one is shrunk. */
  int32_t multiple;      /* A stretched or cropped picture goes to the nearest, and one with margins to the next. */
  int32_t least_width;
} pith_picture_sizes;

/* What was stored at pack time, or null. */
PITH_API const pith_picture_sizes* pith_model_picture_sizes(const pith_model* model);

/* Maps a point of the input back onto the picture: picture x = left + input x * x_step, both in pixels. */
typedef struct pith_placement {
  float left;
  float top;
  float x_step;
  float y_step;
  int32_t input_width;
  int32_t input_height;
} pith_placement;

/* Fills an input of one or three channels, first or last, as a batch of one. Null options mean those stored at pack
 * time; `placement` may be null. It allocates only if the model's height or width is free and has grown. */
PITH_API pith_status pith_session_set_picture(pith_session* session, size_t index, const pith_picture* picture,
                                              const pith_picture_options* options, pith_placement* placement,
                                              pith_error* error);

/* In pixels. The top left corner of the first pixel is 0, 0. */
typedef struct pith_point {
  float x;
  float y;
} pith_point;

/* The colours of a camera frame. Y runs from 16 to 235, or in the full ranges from 0 to 255. */
typedef enum pith_yuv {
  PITH_YUV_BT601 = 0,
  PITH_YUV_BT709 = 1,
  PITH_YUV_BT601_FULL = 2,
  PITH_YUV_BT709_FULL = 3
} pith_yuv;

/* Zero fields mean the stored recipe, the whole picture, and a batch of one. */
typedef struct pith_drawing {
  size_t size;
  const pith_picture_options* options;
  const pith_picture_sizes* sizes; /* Its zero fields keep what was stored, and -1 skips a stored step. */
  /* Four: those of a crop that become its top left, top right, bottom right and bottom left. It is straightened as if
   * seen in perspective, and then counts as the picture. Beyond the picture's edges, their pixels are repeated. */
  const pith_point* corners;
  /* Fills only this slot of a batch. Slot 0 decides the free sizes; the others keep the input's shape and contents. */
  int32_t slot;
  int32_t batch; /* The default is the model's, or 1 if that is free. */
  pith_yuv yuv;
  const void* chroma; /* NV12's second plane, if it does not follow the first. */
} pith_drawing;

/* From the input back to the picture, for pith_map_point. */
typedef struct pith_mapping {
  float matrix[9]; /* Row by row. It takes (x, y, 1) to a multiple of the picture's (x, y, 1). */
  int32_t input_width;
  int32_t input_height;
} pith_mapping;

/* pith_session_set_picture with more choices. `drawing` and `mapping` may be null. Both calls hear a cancel, and call
 * the session's poll, after each few million pixels. The input then counts as not set. */
PITH_API pith_status pith_session_draw_picture(pith_session* session, size_t index, const pith_picture* picture,
                                               const pith_drawing* drawing, pith_mapping* mapping, pith_error* error);
PITH_API pith_point pith_map_point(const pith_mapping* mapping, pith_point in_input);
/* Gives the four corners of a rectangle that is turned clockwise about its centre. */
PITH_API void pith_rotated_corners(pith_point centre, float width, float height, float degrees, pith_point* corners);

/* ---- Point clouds */

/* Points become voxels as in spconv's PointToVoxel. Those outside the range, or not finite, are dropped. Voxels are
 * numbered by first appearance, and each keeps its first points. Only `xyz` has a default. */
typedef struct pith_voxel_options {
  size_t size;
  float voxel_size[3]; /* x, y, z */
  float range[6];      /* The lowest x, y and z, then the highest. */
  int32_t max_points;  /* In a voxel. */
  int32_t max_voxels;
  int32_t columns; /* The floats of a point. The first three are x, y and z. */
  int32_t xyz;     /* Nonzero for coordinates in that order. The default is z, y, x. */
} pith_voxel_options;

/* What was stored at pack time, or null. */
PITH_API const pith_voxel_options* pith_model_voxel_options(const pith_model* model);

/* The floats of a point that pith_session_set_points takes without options: the stored settings' columns, or else F if
 * the model's one input with a free number of rows is [N,F] or [1,N,F]. Zero if it takes no points. */
PITH_API int32_t pith_model_point_columns(const pith_model* model);

/* Voxelises one scan into the inputs that have a free number of rows. Features [N,F] get each voxel's mean and [N,P,F]
 * its points, both of the first F columns; coordinates [N,4] get a batch column of zeros; [N] gets the point counts.
 * Null options mean those stored at pack time. If there are none, a model that takes raw points gets them as they are.
 */
PITH_API pith_status pith_session_set_points(pith_session* session, const float* points, size_t count,
                                             const pith_voxel_options* options, pith_error* error);

/* The voxeliser on its own. It holds the memory of its last result. */
typedef struct pith_voxelizer pith_voxelizer;

typedef struct pith_voxels {
  size_t count;
  const float* points;         /* [count, max_points, columns], padded with zeros. */
  const int32_t* coordinates;  /* [count, 3] */
  const int32_t* point_counts; /* [count] */
  const int32_t* point_voxels; /* For each point given, its voxel even if that was full, or -1 if it has none. */
} pith_voxels;

/* Null if there is no memory. */
PITH_API pith_voxelizer* pith_voxelizer_create(void);
PITH_API void pith_voxelizer_destroy(pith_voxelizer* voxelizer);
PITH_API pith_status pith_voxelizer_run(pith_voxelizer* voxelizer, const float* points, size_t count,
                                        const pith_voxel_options* options, const pith_voxels** voxels,
                                        pith_error* error);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size) */

#endif
