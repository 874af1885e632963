#include "converter/ir/evaluate.h"
#include <utility>

#include "converter/ir/cost.h"
#include "runtime/platform/float_mode.h"

namespace pith::converter {
namespace {

using runtime::kAnyInteger;

constexpr int64_t kMostTrackedElements = 64;

bool is_trackable(const Value& value) {
  return (value.type == Element::kInt64 || value.type == Element::kInt32) && value.has_static_shape() &&
         value.shape->count() <= kMostTrackedElements;
}

// Their time can far outgrow their tensors, and no exporter leaves them on constants.
bool is_slow(format::Op op) {
  return op == format::Op::Suppress || op == format::Op::RoiAlign || op == format::Op::Fourier ||
         op == format::Op::Neighbours || op == format::Op::RoiPool || op == format::Op::DeformConv ||
         op == format::Op::Trees || op == format::Op::CouplePairs;
}

// The rank of a node's outputs, where it does not depend on what keeps their sizes unknown. Otherwise -1.
int64_t sure_rank(const Node& node) {
  using enum format::Op;
  switch (node.op.type) {
    case Pad:
    case Resize:
    case IntegerResize:
    case Slice:
    case Split:
    case Tile:
    case TopK: return node.inputs[0]->rank();
    case Reduce: return node.op.AsReduce()->keep_dims ? node.inputs[0]->rank() : node.input(1) == nullptr ? 0 : -1;
    case Reshape: return node.inputs[1]->has_static_shape() ? node.inputs[1]->shape->count() : -1;
    case Range: return 1;
    case Flatten:
    case NonZero: return 2;
    default: return -1;
  }
}

// What is known of a trackable value.
Array elements_of(const Value& value) {
  if (value.elements) return *value.elements;
  Array elements(Element::kInt64, *value.shape);
  if (!value.constant) {
    std::ranges::fill(elements.as<int64_t>(), kAnyInteger);
  } else if (value.type == Element::kInt32) {
    std::ranges::copy(value.constant->as<int32_t>(), elements.as<int64_t>().begin());
  } else {
    std::ranges::replace_copy_if(value.constant->as<int64_t>(), elements.as<int64_t>().begin(),
                                 runtime::is_unknown_code, kAnyInteger);
  }
  return elements;
}

void set_elements(Value& value, const Array& elements) {
  const auto wraps = [&](int64_t x) {
    return value.type == Element::kInt32 && !runtime::is_unknown_code(x) && !std::in_range<int32_t>(x);
  };
  if (std::ranges::any_of(elements.as<int64_t>(), wraps)) return;
  if (std::ranges::any_of(elements.as<int64_t>(), runtime::is_unknown_code)) {
    value.elements = elements;
  } else if (value.type == Element::kInt64) {
    value.constant = elements;
  } else {
    value.constant.emplace(value.type, elements.shape());
    std::ranges::transform(elements.as<int64_t>(), value.constant->as<int32_t>().begin(),
                           [](int64_t x) { return static_cast<int32_t>(x); });
  }
}

// A node, set up as the runtime would have it.
class Evaluation {
 public:
  Evaluation(Node& node, SymbolTable& symbols)
      : node_(node),
        op_(*runtime::find_op(node.op.type)),
        attributes_(serialize(node.op)),
        tensors_(node.inputs.size() + node.outputs.size()) {
    for (size_t i = 0; i < tensors_.size(); ++i) {
      const bool absent = i < node.inputs.size() && node.inputs[i] == nullptr;
      operands_.push_back(absent ? nullptr : &tensors_[i]);
    }
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] != nullptr) describe_input(i);
    }
    call_ = {.attributes = flatbuffers::GetRoot<flatbuffers::Table>(attributes_.data()),
             .inputs = std::span(operands_).first(node.inputs.size()),
             .outputs = std::span(operands_).last(node.outputs.size()),
             .symbols = &symbols,
             .machine = &machine_,
             .allocator = &allocator_};
  }

  void find_types() {
    invoke([&] { return runtime::check_node(op_, call_); });
    for (size_t i = 0; i < node_.outputs.size(); ++i) node_.outputs[i]->type = call_.output(i).type;
  }

  void find_shapes_and_contents(double& folding_allowance) {
    if (!find_shapes()) {
      find_ranks();
      return;
    }
    if (op_.has(runtime::kReadsOnlyShape)) {
      set_elements(*node_.output(), compute()[0]);
    } else if (is_worth_folding() && can_afford_folding(folding_allowance)) {
      call_.symbols = nullptr;
      for (size_t i = 0; i < node_.inputs.size(); ++i) {
        if (node_.inputs[i] != nullptr && tensors_[i].data == nullptr) attach(i, node_.inputs[i]->constant->widened());
      }
      const std::vector<Array> results = compute();
      for (size_t i = 0; i < results.size(); ++i) {
        node_.outputs[i]->constant = results[i];
        node_.outputs[i]->shape = results[i].shape();
      }
    } else if (std::ranges::all_of(node_.outputs, [](const Value* output) { return is_trackable(*output); })) {
      track_elements();
    }
  }

 private:
  template <typename Step>
  void invoke(const Step& step) {
    or_throw([&](runtime::Error& error) {
      call_.error = &error;
      return step();
    });
  }

  void attach(size_t i, const Array& array) {
    kept_.push_back(array);
    if (i == 0) first_ = array;
    tensors_[i].type = array.type();
    tensors_[i].data = array.bytes().data();
  }

  void describe_input(size_t i) {
    const Value& input = *node_.inputs[i];
    tensors_[i].type = input.type;
    tensors_[i].shape = input.shape.value_or(Shape{});
    if (input.constant) {
      // A narrow one is widened only if its elements are read.
      if (!input.constant->is_narrow() || (op_.operand(i) & runtime::kDecidesShape) != 0) attach(i, *input.constant);
    } else if (input.type == Element::kInt64 && is_trackable(input)) {
      attach(i, elements_of(input));
    }
  }

  bool find_shapes() {
    for (size_t i = 0; i < node_.inputs.size(); ++i) {
      const Value* input = node_.inputs[i];
      if (input == nullptr) continue;
      const bool unreadable =
          !input->has_static_shape() || (input->type == Element::kInt64 && tensors_[i].data == nullptr);
      if (!input->shape || ((op_.operand(i) & runtime::kDecidesShape) != 0 && unreadable)) return false;
    }
    bool decided = true;
    invoke([&] {
      const Status status = runtime::infer_node(op_, call_);
      decided = status != Status::kUndecided;
      return decided ? status : Status::kOk;
    });
    for (size_t i = 0; decided && i < node_.outputs.size(); ++i) node_.outputs[i]->shape = call_.output(i).shape;
    return decided;
  }

  void find_ranks() {
    const int64_t rank = sure_rank(node_);
    if (rank < 0 || rank > runtime::kMaxRank) return;
    for (Value* output : node_.outputs) {
      output->shape.emplace();
      while (output->rank() < rank) output->shape->push_back(call_.symbols->fresh());
    }
  }

  // A result much larger than its inputs is cheaper to compute once at run time than to store.
  [[nodiscard]] bool is_worth_folding() const {
    if (op_.has(runtime::kVaries)) return false;
    int64_t allowance = int64_t{1} << 20;
    for (const Value* input : node_.inputs) {
      if (input != nullptr && !input->constant) return false;
      if (input != nullptr) allowance += 8 * static_cast<int64_t>(input->constant->size_bytes());
    }
    for (const runtime::Tensor* output : call_.outputs) {
      if (output->element_bytes() == 0) return false;
      if (!output->shape.is_static() && !op_.has(runtime::kSizesItself)) return false;
      if (output->shape.is_static()) allowance -= output->bytes();
    }
    return allowance >= 0;
  }

  // Keeps the time and the memory of a pack in step with the model's size. Shape arithmetic is always free.
  bool can_afford_folding(double& allowance) const {
    constexpr double kFree = 1024;
    constexpr double kFlopsPerByte = 16;
    double cost = flops_of(node_).value_or(0) / kFlopsPerByte;
    const auto first = static_cast<double>(node_.inputs.empty() ? 0 : call_.input(0).count());
    for (const runtime::Tensor* output : call_.outputs)
      cost += output->shape.is_static() ? static_cast<double>(output->bytes()) : 64 * first;
    if (op_.has(runtime::kView)) return true;
    if (is_slow(node_.op.type)) return false;
    for (const Value* input : node_.inputs)
      cost +=
          input != nullptr && !op_.has(runtime::kMovesElements) ? static_cast<double>(input->constant->count()) / 4 : 0;
    if (cost > kFree && cost > allowance) return false;
    allowance -= cost;
    return true;
  }

  std::vector<Array> compute() {
    if (op_.has(runtime::kView)) return {first_->viewed_as(call_.output().shape)};
    std::vector<Array> results;
    for (runtime::Tensor* output : call_.outputs) {
      if (!op_.has(runtime::kSizesItself))
        output->data = results.emplace_back(output->type, output->shape).bytes().data();
    }
    if (runtime::has_work(op_, call_)) run();
    for (const runtime::Tensor* output : call_.outputs.subspan(results.size())) {
      std::copy_n(output->as<std::byte>(), output->bytes(),
                  results.emplace_back(output->type, output->shape).bytes().data());
    }
    return results;
  }

  void run() {
    std::vector<int64_t> state(op_.state_bytes / sizeof(int64_t) + 1);
    runtime::Buffer scratch;
    call_.state = state.data();
    call_.workspaces = workspaces_;
    invoke([&] {
      const runtime::FloatMode float_mode(runtime::Denormals::kKeep);
      if (op_.prepare != nullptr) PITH_TRY(op_.prepare(call_));
      PITH_TRY(scratch.reserve(allocator_, call_.scratch_bytes, *call_.error));
      call_.scratch = scratch.data();
      return op_.run(call_);
    });
  }

  // Follows sizes through shape arithmetic. Ops that only move elements simply run on the codes of the unknown ones.
  void track_elements() {
    if (node_.op.type == format::Op::Cast && is_trackable(*node_.inputs[0])) {
      set_elements(*node_.output(), elements_of(*node_.inputs[0]));
      return;
    }
    if (!op_.has(runtime::kMovesElements)) return;
    kept_.clear();
    for (size_t i = 0; i < node_.inputs.size(); ++i) {
      const Value* input = node_.inputs[i];
      const bool is_data = i == 0 || (op_.operand(i) & runtime::kLikeFirst) != 0;
      if (input != nullptr && (is_data ? !is_trackable(*input) : !input->constant)) return;
      if (is_data) attach(i, elements_of(*input));
      if (input != nullptr && !is_data) attach(i, *input->constant);
    }
    for (runtime::Tensor* output : call_.outputs) output->type = Element::kInt64;
    const std::vector<Array> results = compute();
    for (size_t i = 0; i < results.size(); ++i) set_elements(*node_.outputs[i], results[i]);
  }

  Node& node_;
  const runtime::Op& op_;
  flatbuffers::DetachedBuffer attributes_;
  pith_allocator allocator_ = runtime::system_allocator();
  std::vector<runtime::Tensor> tensors_;
  std::vector<runtime::Tensor*> operands_;
  std::vector<Array> kept_;
  std::optional<Array> first_;
  kernels::Threads one_thread_;
  kernels::Machine machine_ = {kernels::Cpu{}, &one_thread_};  // The baseline, so that every CPU packs the same bytes.
  std::array<runtime::Buffer, runtime::kWorkspaces> workspaces_;
  runtime::Call call_;
};

}  // namespace

void evaluate(Node& node, SymbolTable& symbols, double& folding_allowance) {
  Evaluation evaluation(node, symbols);
  evaluation.find_types();
  try {
    evaluation.find_shapes_and_contents(folding_allowance);
  } catch (const Failure& failure) {
    if (failure.status() != Status::kBadModel) throw;
    throw SureToFail(failure.what());
  }
}

}  // namespace pith::converter
