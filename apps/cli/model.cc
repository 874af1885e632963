#include "apps/cli/model.h"

#include <algorithm>
#include <cctype>
#include <iostream>

#include "apps/cli/inputs.h"
#include "apps/cli/progress.h"
#include "apps/cli/samples.h"
#include "apps/cli/table.h"
#include "apps/io/array.h"
#include "apps/io/text.h"

namespace pith::cli {

namespace {

// Zero if none was asked for.
size_t budget_of(const Request& request) {
  uint64_t bytes = 0;
  if (request.activation_bytes.empty()) return 0;
  if (pith_parse_bytes(request.activation_bytes.c_str(), &bytes) == 0)
    throw UsageError(io::text("--activation-bytes takes a number of bytes, kB, MB or GB, not ",
                              io::in_quotes(request.activation_bytes)));
  return bytes == 0 ? SIZE_MAX : static_cast<size_t>(std::min<uint64_t>(bytes, SIZE_MAX));
}

}  // namespace

std::string extension_of(const std::string& path) {
  std::string end = path.substr(std::min(path.rfind('.'), path.size()));
  std::ranges::transform(end, end.begin(), [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
  return end;
}

bool has_extension(const std::string& path, std::string_view extension) { return extension_of(path) == extension; }

Session session_for(const Model& model, const Request& request) {
  Session session;
  session.create(model, {sizeof(pith_session_options), request.threads, 0, budget_of(request)}).or_throw();
  return session;
}

void note_missed_budget(const Session& session, const Request& request) {
  if (const size_t budget = budget_of(request); budget > 0 && session.activation_bytes() > budget)
    std::cerr << "warning: the run cannot stay within " << size_text(budget) << ": the least that it takes is "
              << size_text(session.activation_bytes()) << '\n';
}

Packed::Packed(const std::string& path, const PackOptions& options)
    : packer_(pith_packer_create(), pith_packer_destroy) {
  if (!packer_) throw std::bad_alloc();
  std::optional<SampleFolder> samples;
  for (const auto& [name, value] : options) {
    const pith_status outcome = pith_packer_set(packer_.get(), name.c_str(), value.c_str());
    if (outcome == PITH_BAD_ARGUMENT) throw UsageError(pith_packer_message(packer()));
    if (outcome != PITH_OK) io::fail(pith_packer_message(packer()));
    if (name == "calibrate") samples.emplace(value, packer_.get());
  }
  pith_status status = PITH_OK;
  {
    Progress progress;
    pith_packer_observe(
        packer_.get(),
        [](void* line, const char* stage, double share) { static_cast<Progress*>(line)->show(stage, share); },
        &progress);
    status = pith_packer_pack_file(packer_.get(), path.c_str());
  }
  if (status == PITH_BAD_ARGUMENT) throw UsageError(pith_packer_message(packer()));
  if (status != PITH_OK)
    io::fail(status == PITH_IO_ERROR ? "" : io::in_quotes(path) + ": ", pith_packer_message(packer()));
  for (size_t i = 0; const char* warning = pith_packer_warning(packer(), i); ++i)
    std::cerr << "warning: " << io::printable(warning) << '\n';
  if (samples && samples->lacked_recipe()) note_missing_recipe();
  std::cerr << io::printable(pith_packer_report(packer()), true);
}

std::string_view Packed::bytes() const {
  size_t size = 0;
  const void* data = pith_packer_bytes(packer(), &size);
  return {static_cast<const char*>(data), size};
}

OpenModel::OpenModel(const std::string& path, const Request& request, const std::vector<std::string>& fed) {
  PackOptions options = request.pack_options;
  const pith_model_options settings = {.size = sizeof(settings),
                                       .no_mmap = request.no_mmap ? 1 : 0,
                                       .cache_path = request.cache.empty() ? nullptr : request.cache.c_str()};
  const Status status = model.open(path, &settings);
  if (status && !options.empty())
    throw UsageError(
        io::text("--", options[0].first, " is for packing, but ", io::in_quotes(path), " is packed already"));
  const auto pack_and_open = [&] {
    model = {};
    const std::string_view bytes = packed.emplace(path, options).bytes();
    model.open_memory(bytes.data(), bytes.size(), &settings).or_throw();
  };
  if (status.code() != PITH_BAD_MODEL || has_extension(path, ".pith")) {
    status.or_throw();
  } else {
    pack_and_open();
  }
  for (size_t i = 0; const char* name = pith_model_fixed_input(model.get(), i); ++i) {
    if (std::ranges::count(fed, name) == 0) continue;
    if (!packed)
      io::fail("input ", io::in_quotes(name), " was packed as a constant: pack the model with --feed ",
               io::printable(name));
    options.emplace_back("feed", name);
  }
  if (options.size() > request.pack_options.size()) pack_and_open();
}

const pith_port* any_input(const pith_model* model, size_t index) {
  const size_t required = pith_model_input_count(model);
  return index < required ? pith_model_input(model, index) : pith_model_optional_input(model, index - required);
}

std::string describe(const pith_port& port) {
  std::string sizes = port.rank < 0 ? "..." : "";
  for (int axis = 0; axis < port.rank; ++axis) {
    const std::string name = io::printable(port.dimension_names[axis]);
    sizes += (axis > 0 ? "," : "") + (port.shape[axis] >= 0 ? io::text(port.shape[axis]) : name.empty() ? "?" : name);
  }
  return io::text(pith_type_name(port.type), " [", sizes, "]");
}

std::string shape_text(const pith_layer& layer) {
  std::string shape = layer.rank < 0 ? "" : io::shape_text({layer.shape, static_cast<size_t>(layer.rank)});
  for (size_t free = 0; (free = shape.find("-1")) != std::string::npos;) shape.replace(free, 2, "?");
  return shape;
}

std::string suggestion(const std::string& name, const std::vector<std::string>& candidates) {
  std::vector<const char*> texts(candidates.size());
  std::ranges::transform(candidates, texts.begin(), [](const std::string& candidate) { return candidate.c_str(); });
  const char* closest = pith_closest_name(name.c_str(), texts.data(), texts.size());
  return closest != nullptr ? io::text(" (did you mean ", io::in_quotes(closest), "?)") : "";
}

}  // namespace pith::cli
