// Runs a model of one float image twice on one thread, the second time between the marks of instruction_counter.c.
//   counted_run MODEL INPUT OUTPUT    The last two are raw floats.
// It is built on Pith, or with -DONNXRUNTIME on that.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const int64_t kShape[] = {1, 3, 224, 224};
static float image[3 * 224 * 224];

static void fail(const char* message) {
  fprintf(stderr, "%s\n", message);
  exit(1);
}

#ifdef ONNXRUNTIME
#include <onnxruntime_c_api.h>

static const OrtApi* api;
static OrtSession* session;
static OrtValue* input;
static char* names[2];

static void check(OrtStatus* status) {
  if (status != NULL) fail(api->GetErrorMessage(status));
}

static void open_model(const char* path) {
  OrtEnv* environment = NULL;
  OrtSessionOptions* options = NULL;
  OrtAllocator* allocator = NULL;
  OrtMemoryInfo* memory = NULL;
  api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  check(api->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "", &environment));
  check(api->DisableTelemetryEvents(environment));
  check(api->CreateSessionOptions(&options));
  check(api->SetIntraOpNumThreads(options, 1));
  check(api->CreateSession(environment, path, options, &session));
  check(api->GetAllocatorWithDefaultOptions(&allocator));
  check(api->SessionGetInputName(session, 0, allocator, &names[0]));
  check(api->SessionGetOutputName(session, 0, allocator, &names[1]));
  check(api->CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &memory));
  check(api->CreateTensorWithDataAsOrtValue(memory, image, sizeof(image), kShape, 4,
                                            ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &input));
}

static const void* run(size_t* count) {
  OrtValue* output = NULL;
  OrtTensorTypeAndShapeInfo* shape = NULL;
  void* data = NULL;
  check(api->Run(session, NULL, (const char* const*)&names[0], (const OrtValue* const*)&input, 1,
                 (const char* const*)&names[1], 1, &output));
  check(api->GetTensorTypeAndShape(output, &shape));
  check(api->GetTensorShapeElementCount(shape, count));
  check(api->GetTensorMutableData(output, &data));
  return data;
}

#else
#include <pith/pith.h>

static pith_session* session;
static pith_error error;

static void open_model(const char* path) {
  pith_model* model = NULL;
  if (pith_model_open(path, NULL, &model, &error) || pith_session_create(model, NULL, &session, &error))
    fail(error.message);
}

static const void* run(size_t* count) {
  if (pith_session_set_input(session, 0, PITH_FLOAT32, kShape, 4, image, &error) || pith_session_run(session, &error))
    fail(error.message);
  *count = (size_t)pith_session_output(session, 0)->count;
  return pith_session_output(session, 0)->data;
}

#endif

int main(int argc, char** argv) {
  if (argc != 4) fail("usage: counted_run MODEL INPUT OUTPUT");
  FILE* file = fopen(argv[2], "rb");
  if (file == NULL || fread(image, sizeof(image), 1, file) != 1) fail("cannot read the input");
  fclose(file);
  open_model(argv[1]);
  size_t count = 0;
  run(&count);
  getppid();
  const void* output = run(&count);
  getppid();
  file = fopen(argv[3], "wb");
  if (file == NULL || fwrite(output, sizeof(float), count, file) != count || fclose(file) != 0)
    fail("cannot write the output");
  return 0;
}
