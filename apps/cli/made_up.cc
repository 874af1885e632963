#include "apps/cli/made_up.h"

#include <algorithm>
#include <iostream>
#include <map>
#include <random>

#include "apps/cli/inputs.h"
#include "apps/cli/model.h"
#include "apps/io/literal.h"
#include "apps/io/text.h"

namespace pith::cli {
namespace {

using NamedSizes = std::map<std::string, std::vector<int64_t>>;

std::vector<std::string> names_of_free_sizes(const Model& model) {
  std::vector<std::string> names;
  for (size_t i = 0; const pith_port* port = model.input(i); ++i) {
    for (int axis = 0; axis < port->rank; ++axis) {
      const char* name = port->dimension_names[axis];
      if (port->shape[axis] < 0 && *name != '\0' && std::ranges::count(names, name) == 0) names.emplace_back(name);
    }
  }
  return names;
}

NamedSizes read_dims(const Model& model, const std::vector<std::string>& dims) {
  const std::vector<std::string> known = names_of_free_sizes(model);
  NamedSizes named;
  for (const std::string& dim : dims) {
    const size_t equals = dim.rfind('=');
    const std::string name = dim.substr(0, equals);
    const std::optional<io::Array> array =
        equals == std::string::npos ? std::nullopt : io::read_literal(dim.substr(equals + 1));
    std::vector<int64_t> sizes;
    if (array && array->type == PITH_INT64)
      sizes.assign(static_cast<const int64_t*>(array->view().data),
                   static_cast<const int64_t*>(array->view().data) + array->view().count);
    const bool is_input = model.find_input(name.c_str()) >= 0;
    if (sizes.empty() || std::ranges::min(sizes) < 0 || (!is_input && sizes.size() > 1))
      throw UsageError(io::text("--dim takes NAME=SIZE or INPUT=1,3,224,224, not ", io::in_quotes(dim)));
    if (!is_input && std::ranges::count(known, name) == 0) {
      std::string list;
      for (const std::string& other : known) list += (list.empty() ? "" : ", ") + io::in_quotes(other);
      io::fail("--dim names ", io::in_quotes(name), ", but the model's named free sizes are ",
               list.empty() ? "none" : list, suggestion(name, known));
    }
    if (!named.emplace(name, sizes).second) throw UsageError(io::text("--dim gives ", io::in_quotes(name), " twice"));
  }
  return named;
}

void learn_from_given(const Model& model, Session& session, NamedSizes& named) {
  for (size_t i = 0; const pith_port* port = model.input(i); ++i) {
    for (int axis = 0; session.has_input(i) && axis < port->rank; ++axis) {
      if (port->shape[axis] < 0 && *port->dimension_names[axis] != '\0')
        named.try_emplace(port->dimension_names[axis], 1, input_of(session, i).shape[axis]);
    }
  }
}

// -1 where nothing decides it.
std::vector<int64_t> shape_for(const pith_port& port, const NamedSizes& named) {
  if (named.contains(port.name) &&
      std::count(port.dimension_names, port.dimension_names + std::max(port.rank, 0), std::string_view(port.name)) == 0)
    return named.at(port.name);
  if (port.rank < 0)
    io::fail("input ", io::in_quotes(port.name), " has no declared shape: give it with -i, or with --dim ",
             io::printable(port.name), "=SIZES");
  std::vector<int64_t> shape(port.shape, port.shape + port.rank);
  for (int axis = 0; axis < port.rank; ++axis) {
    if (shape[axis] < 0 && named.contains(port.dimension_names[axis]))
      shape[axis] = named.at(port.dimension_names[axis])[0];
  }
  return shape;
}

// float32 is noise. A mask is ones, so that it hides nothing. The rest are zeros, which any table has a row for.
void fill_input(Session& session, size_t index, const pith_port& port, const std::vector<int64_t>& shape) {
  void* data = nullptr;
  Status::of([&](pith_error* error) {
    return pith_session_map_input(session.get(), index, port.type, shape.data(), shape.size(), &data, error);
  }).or_throw();
  const size_t count = input_of(session, index).count;
  const bool is_mask = std::string_view(port.name).find("mask") != std::string_view::npos;
  if (port.type == PITH_FLOAT32 && !is_mask) {
    std::minstd_rand random;
    std::generate_n(static_cast<float*>(data), count,
                    [&] { return std::uniform_real_distribution<float>(-1, 1)(random); });
    return;
  }
  const io::Array element = io::converted_to(port.type, *io::read_literal(is_mask ? "1" : "0"));
  for (size_t i = 0; i < count; ++i)
    std::ranges::copy(element.bytes, static_cast<char*>(data) + i * element.bytes.size());
}

}  // namespace

std::string make_up_inputs(const Model& model, Session& session, const std::vector<std::string>& dims) {
  NamedSizes named = read_dims(model, dims);
  learn_from_given(model, session, named);
  std::vector<std::string> guessed;
  for (size_t i = 0; const pith_port* port = model.input(i); ++i) {
    if (session.has_input(i)) continue;
    std::vector<int64_t> shape = shape_for(*port, named);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] >= 0) continue;
      const std::string name = port->dimension_names[axis];
      const std::string flag = io::printable(name.empty() ? io::text(port->name, "=SIZES") : name + "=SIZE");
      if (std::ranges::count(guessed, flag) == 0) guessed.push_back(flag);
      shape[axis] = 1;
    }
    fill_input(session, i, *port, shape);
  }
  std::string advice = guessed.empty() ? "" : "free sizes were taken as 1; set them with";
  for (const std::string& flag : guessed) advice += " --dim " + flag;
  return advice;
}

}  // namespace pith::cli
