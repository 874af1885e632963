#include "apps/io/platform/system.h"
#include "converter/import/model.h"
#include "converter/passes/passes.h"
#include "converter/write/file.h"
#include "tests/fuzz/target.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace pith::converter;
  static const std::string kModel =
      pith::io::read_file(PITH_SOURCE_DIR "/tests/data/cases/sparse/aimet_dense_cnn_quantsim/model.onnx");
  try {
    Options options;
    options.encodings = onnx::parse_encodings({reinterpret_cast<const char*>(data), size});
    onnx::Files files;
    const auto model = import_model(onnx::parse_model(kModel), options, files);
    optimize(model->graph);
    const std::vector<std::byte> packed = write_file(*model, options);
    pith::tests::open_and_run(packed.data(), packed.size());
  } catch (const Failure&) {
    return 0;
  }
  return 0;
}
