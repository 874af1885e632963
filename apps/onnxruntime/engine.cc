#include "apps/onnxruntime/engine.h"

#include <cstring>

namespace pith::ort {
namespace {

void check_run(const Status& status, OrtErrorCode code_for_bad_input) {
  switch (status.code()) {
    case PITH_OK: return;
    case PITH_CANCELLED: fail(ORT_FAIL, "Exiting due to terminate flag being set to true.");  // Programs look for this.
    case PITH_BAD_ARGUMENT: fail(ORT_INVALID_ARGUMENT, status.message());
    case PITH_UNSUPPORTED: fail(ORT_NOT_IMPLEMENTED, status.message());
    case PITH_BAD_INPUT: fail(code_for_bad_input, status.message());
    default: fail(ORT_FAIL, status.message());
  }
}

[[noreturn]] void refuse_name(const Model& model, const char* role, const char* name,
                              const pith_port* (*port_at)(const pith_model*, size_t)) {
  std::string names;
  for (size_t i = 0; const pith_port* port = port_at(model.get(), i); ++i)
    names += (i > 0 ? ", " : "") + in_quotes(port->name);
  fail(ORT_INVALID_ARGUMENT, "the model has no ", role, " ", in_quotes(name), "; it has ",
       names.empty() ? "none" : names);
}

// A single element fits whatever its rank, because a scalar input may be fed as [1].
bool has_room_for(const OrtValue& value, const pith_tensor& result) {
  return value.type == result.type && (std::ranges::equal(value.shape, std::span(result.shape, result.rank)) ||
                                       (result.count == 1 && value.count() == 1));
}

OrtValue with_keys(OrtValue value, const Model& model, size_t output) {
  size_t count = 0;
  const int64_t* keys = pith_model_output_keys(model.get(), output, &count);
  if (count == 0) return value;
  if (value.shape.empty() || std::cmp_not_equal(value.shape.back(), count))
    fail(ORT_FAIL, "ZipMap has ", count, " labels for scores of shape ", shape_text(value.shape));
  value.kind = ONNX_TYPE_SEQUENCE;
  value.keys.assign(keys, keys + count);
  return value;
}

}  // namespace

Engine::Engine(const Recipe& recipe, uint32_t threads, const std::string& copy_path)
    : opened_(recipe, copy_path),
      allocator_(recipe.allocator != nullptr ? *recipe.allocator : default_allocator()),
      threads_(threads) {
  borrow_lane().is_busy = false;
}

Engine::Lane& Engine::borrow_lane() {
  const std::scoped_lock lock(mutex_);
  for (Lane& lane : lanes_) {
    if (!lane.is_busy.exchange(true)) return lane;
  }
  Session session;
  check_run(session.create(model(), lanes_.empty() ? threads_ : 1), ORT_FAIL);
  session.seed(lanes_.size());
  Lane& lane = lanes_.emplace_back();
  lane.session = std::move(session);
  lane.is_busy = true;
  return lane;
}

void Engine::feed(Session& session, std::span<const Feed> feeds) const {
  const size_t required = model().input_count();
  for (size_t i = 0; model().optional_input(i) != nullptr; ++i)
    check_run(session.restore_input(required + i), ORT_FAIL);
  std::vector<bool> is_fed(required);
  for (const auto& [name, value] : feeds) {
    const int32_t found = model().find_any_input(name);
    if (found < 0) refuse_name(model(), "input", name, pith_model_input);
    const auto index = static_cast<size_t>(found);
    const pith_port* port = index < required ? model().input(index) : model().optional_input(index - required);
    const size_t rank = port->rank == 0 && value->count() == 1 ? 0 : value->shape.size();
    check_run(session.set_input(index, as_tensor(*value).type, value->shape.data(), rank, value->data),
              ORT_INVALID_ARGUMENT);
    if (index < required) is_fed[index] = true;
  }
  for (size_t i = 0; i < required; ++i) {
    if (!is_fed[i]) fail(ORT_INVALID_ARGUMENT, "input ", in_quotes(model().input(i)->name), " is missing");
  }
}

void Engine::run(const OrtRunOptions* options, std::span<const Feed> feeds, std::span<Fetch> fetches) {
  if (fetches.empty()) fail(ORT_INVALID_ARGUMENT, "a run needs at least one output");
  std::vector<size_t> wanted;
  for (const Fetch& fetch : fetches) {
    const int32_t index = model().find_output(fetch.name);
    if (index < 0) refuse_name(model(), "output", fetch.name, pith_model_output);
    wanted.push_back(static_cast<size_t>(index));
  }
  const std::unique_ptr<Lane, void (*)(Lane*)> lane(&borrow_lane(), [](Lane* used) { used->is_busy = false; });
  Session& session = lane->session;
  feed(session, feeds);
  {
    const OrtRunOptions::Watch watch(options, session.get());
    check_run(session.run(), ORT_FAIL);
  }

  std::vector<std::optional<OrtValue>> made(fetches.size());
  for (size_t i = 0; i < fetches.size(); ++i) {
    const pith_tensor& result = *session.output(wanted[i]).get();
    const std::optional<OrtValue>& given = fetches[i].value;
    if (given && has_room_for(*given, result)) continue;
    if (given && !fetches[i].is_replaceable) {
      fail(ORT_INVALID_ARGUMENT, "output ", in_quotes(fetches[i].name), " is ", pith_type_name(result.type),
           shape_text(std::span(result.shape, result.rank)), ", but the tensor given for it is ",
           pith_type_name(given->type), shape_text(given->shape));
    }
    made[i] = with_keys(copy_of(result, allocator_), model(), wanted[i]);
  }
  for (size_t i = 0; i < fetches.size(); ++i) {
    if (made[i]) {
      fetches[i].value = std::move(made[i]);
    } else if (const size_t bytes = fetches[i].value->bytes(); bytes > 0) {
      std::memcpy(fetches[i].value->data, session.output(wanted[i]).get()->data, bytes);
    }
  }
}

}  // namespace pith::ort
