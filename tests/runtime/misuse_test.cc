#include <pith/pack.h>

#include "tests/support/graphs.h"

namespace pith::tests {
namespace {

// Calls a function with `first`, and with zero or null for all else.
template <typename Result, typename First, typename... Rest>
Result call_with(Result (*function)(First, Rest...), std::type_identity_t<First> first = {}) {
  return function(first, Rest{}...);
}

template <typename... Functions>
bool all_refuse(Functions... functions) {
  return ((call_with(functions) == PITH_BAD_ARGUMENT) && ...);
}

template <typename... Functions>
bool all_give_nothing(Functions... functions) {
  return (!call_with(functions) && ...);
}

TEST_CASE("every function takes null for its handle") {
  CHECK(all_refuse(pith_model_open, pith_model_open_memory, pith_model_estimate_memory, pith_session_create,
                   pith_session_set_input, pith_session_map_input, pith_session_prepare, pith_session_run,
                   pith_session_tie, pith_session_reset, pith_session_trim, pith_session_set_picture,
                   pith_session_set_points, pith_voxelizer_run, pith_packer_set, pith_packer_pack_file,
                   pith_packer_pack_memory, pith_packer_set_samples, pith_session_draw_picture, pith_session_get_input,
                   pith_onnx_tensor_read));
  CHECK(all_give_nothing(pith_model_input_count, pith_model_output_count, pith_model_input, pith_model_output,
                         pith_model_metadata_key, pith_model_metadata, pith_model_label_count, pith_model_label,
                         pith_model_layer_count, pith_model_layer, pith_model_op, pith_model_isa, pith_model_memory,
                         pith_model_picture_options, pith_model_voxel_options, pith_session_threads,
                         pith_session_has_input, pith_session_output, pith_session_memory, pith_packer_bytes,
                         pith_packer_warning, pith_packer_source, pith_packer_graph_text, pith_closest_name,
                         pith_model_picture_sizes, pith_model_inner_layer));
  CHECK(call_with(pith_model_find_input) == -1);
  CHECK(call_with(pith_model_find_output) == -1);
  [](auto... functions) {
    (call_with(functions), ...);
  }(pith_model_close, pith_session_destroy, pith_session_cancel, pith_session_withdraw_cancel, pith_session_set_timeout,
    pith_session_seed, pith_session_observe, pith_voxelizer_destroy, pith_packer_destroy, pith_packer_observe,
    pith_onnx_tensor_destroy);
}

TEST_CASE("null arguments and calls in the wrong order give errors") {
  Loaded loaded(small_network());
  pith_session* session = loaded.session.get();
  CHECK(call_with(pith_session_create, loaded.model.get()) == PITH_BAD_ARGUMENT);
  CHECK(call_with(pith_model_estimate_memory, loaded.model.get()) == PITH_BAD_ARGUMENT);
  CHECK(call_with(pith_session_map_input, session) == PITH_BAD_ARGUMENT);
  CHECK(call_with(pith_session_set_picture, session) == PITH_BAD_ARGUMENT);
  CHECK(call_with(pith_session_set_points, session) == PITH_BAD_ARGUMENT);
  check_fails(loaded.session.set_input(0, PITH_FLOAT32, nullptr, 4, session), PITH_BAD_ARGUMENT, "shape");
  check_fails(loaded.session.set_input<float>(0, {1, 3, 2, 2}, nullptr), PITH_BAD_ARGUMENT, "data");
  check_fails(loaded.session.run(), PITH_BAD_ARGUMENT, "has not been set");
  check_fails(loaded.session.prepare(), PITH_BAD_ARGUMENT, "has not been set");
  check_fails(loaded.session.tie(0, 0), PITH_BAD_ARGUMENT, "set it once");
  check_fails(loaded.session.tie(9, 0), PITH_BAD_ARGUMENT, "no output 9");
  CHECK(!loaded.session.output(0));
  require_ok(loaded.session.reset());
  require_ok(loaded.session.trim());
}

}  // namespace

}  // namespace pith::tests
