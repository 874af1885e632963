// An OrtCustomOp lists its types, and sizes its outputs while it computes. So its shape function here gives the types,
// and whatever ranks it can infer while packing; each run then resizes the results.
#include "apps/onnxruntime/operators.h"

#include <cstdio>

#include "apps/onnxruntime/kernel.h"
#include "apps/onnxruntime/platform/system.h"

namespace pith::ort {
namespace {

// The versions of the API in which an OrtCustomOp gained its later fields.
constexpr uint32_t kHasCharacteristics = 8;
constexpr uint32_t kHasStatuses = 16;
constexpr uint32_t kHasShapesAndVersions = 17;

constexpr ONNXTensorElementDataType kAnyType = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;

struct Kernel {
  const OrtCustomOp* op;
  OrtKernelInfo info;  // Some kernels keep a pointer to it.
  void* state = nullptr;
};

OrtCustomOpInputOutputCharacteristic input_kind(const OrtCustomOp* op, size_t index) {
  const bool can_tell = op->version >= kHasCharacteristics && op->GetInputCharacteristic != nullptr;
  return can_tell ? op->GetInputCharacteristic(op, index) : INPUT_OUTPUT_REQUIRED;
}

bool takes_inputs(const OrtCustomOp* op, const pith_node& node) {
  const size_t listed = op->GetInputTypeCount(op);
  if (node.input_count > listed && (listed == 0 || input_kind(op, listed - 1) != INPUT_OUTPUT_VARIADIC)) return false;
  for (size_t i = 0; i < std::max(listed, node.input_count); ++i) {
    const size_t index = std::min(i, listed - 1);
    const ONNXTensorElementDataType wanted = op->GetInputType(op, index);
    const ONNXTensorElementDataType given = i < node.input_count ? to_ort(node.input_types[i]) : kAnyType;
    if (given == kAnyType ? input_kind(op, index) == INPUT_OUTPUT_REQUIRED : wanted != kAnyType && wanted != given)
      return false;
  }
  return true;
}

bool serves_version(const OrtCustomOp* op, int64_t version) {
  if (op->version < kHasShapesAndVersions || op->GetStartVersion == nullptr || op->GetEndVersion == nullptr)
    return true;
  return op->GetStartVersion(op) <= version && version <= op->GetEndVersion(op);
}

const OrtCustomOp* choose_overload(const pith_node& node) {
  for (const OrtCustomOp* op : OrtKernelInfo{&node}.overloads().ops) {
    if (serves_version(op, node.version) && takes_inputs(op, node)) return op;
  }
  fail(ORT_NOT_IMPLEMENTED, "no custom operator of that name takes these inputs in version ", node.version);
}

// Nothing that is thrown may pass through the runtime.
template <typename Work>
pith_status report_to(pith_error* error, const Work& work) noexcept {
  try {
    work();
    return PITH_OK;
  } catch (...) {
    OrtStatus* status = current_status();
    const OrtErrorCode code = status->code;
    std::snprintf(error->message, sizeof(error->message), "%s", status->message.c_str());
    api().ReleaseStatus(status);
    if (code == ORT_NOT_IMPLEMENTED) return PITH_UNSUPPORTED;
    return code == ORT_INVALID_ARGUMENT ? PITH_BAD_ARGUMENT : PITH_BAD_INPUT;
  }
}

void set_output_types(const OrtCustomOp* op, const pith_node& node, std::span<pith_result> results) {
  // An output of any type has that of the input of any type.
  std::optional<pith_type> free_type;
  for (size_t i = 0; i < std::min(node.input_count, op->GetInputTypeCount(op)); ++i) {
    if (!free_type && op->GetInputType(op, i) == kAnyType && node.input_types[i] != 0) free_type = node.input_types[i];
  }
  const size_t listed = op->GetOutputTypeCount(op);
  for (size_t i = 0; listed > 0 && i < results.size(); ++i) {
    const ONNXTensorElementDataType type = op->GetOutputType(op, std::min(i, listed - 1));
    results[i].type = type != kAnyType ? to_pith(type) : free_type.value_or(results[i].type);
  }
}

pith_status find_shapes(const pith_node* node, const pith_tensor* inputs, pith_result* outputs, pith_error* error) {
  if (node->state != nullptr) return PITH_OK;
  return report_to(error, [&] {
    const OrtCustomOp* op = choose_overload(*node);
    OrtShapeInferContext context = {node, {}, {outputs, node->output_count}};
    set_output_types(op, *node, context.results);
    if (op->version < kHasShapesAndVersions || op->InferOutputShapeFn == nullptr) return;
    for (const pith_tensor& input : std::span(inputs, node->input_count)) {
      if (input.rank < 0) return;
      context.inputs.push_back({to_ort(input.type), {input.shape, input.shape + input.rank}});
    }
    throw_if_failed(op->InferOutputShapeFn(op, &context));
  });
}

pith_status create_kernel(const pith_node* node, void** state, pith_error* error) {
  return report_to(error, [&] {
    auto kernel = std::make_unique<Kernel>(Kernel{choose_overload(*node), {node}});
    const OrtCustomOp* op = kernel->op;
    if (op->version >= kHasStatuses && op->CreateKernelV2 != nullptr) {
      throw_if_failed(op->CreateKernelV2(op, &api(), &kernel->info, &kernel->state));
    } else {
      kernel->state = op->CreateKernel(op, &api(), &kernel->info);
    }
    *state = kernel.release();
  });
}

pith_status run_kernel(const pith_node* node, const pith_tensor* inputs, pith_result* outputs, pith_error* error) {
  return report_to(error, [&] {
    const Kernel& kernel = *static_cast<const Kernel*>(node->state);
    OrtKernelContext context = {kernel.info, {}, {outputs, node->output_count}};
    context.outputs.resize(node->output_count);
    for (const pith_tensor& input : std::span(inputs, node->input_count)) context.inputs.push_back(view_of(input));
    if (kernel.op->version >= kHasStatuses && kernel.op->KernelComputeV2 != nullptr) {
      throw_if_failed(kernel.op->KernelComputeV2(kernel.state, &context));
    } else {
      kernel.op->KernelCompute(kernel.state, &context);
    }
  });
}

void destroy_kernel(const pith_node* node) {
  const std::unique_ptr<Kernel> kernel(static_cast<Kernel*>(node->state));
  kernel->op->KernelDestroy(kernel->state);
}

void register_with(OrtSessionOptions& options, void* function) {
  throw_if_failed(reinterpret_cast<RegisterCustomOpsFn>(function)(&options, OrtGetApiBase()));
}

}  // namespace

Operators::Operators(const OrtSessionOptions& options, const OrtLogger& logger) {
  for (const OrtCustomOpDomain& domain : options.domains) {
    for (const OrtCustomOp* op : *domain.ops) {
      const char* provider = op->GetExecutionProviderType != nullptr ? op->GetExecutionProviderType(op) : nullptr;
      if (provider != nullptr && std::string_view(provider) != "CPUExecutionProvider") continue;
      const std::string name = elements(op->GetName(op), 1, "GetName()");
      const auto place = std::ranges::find_if(
          overloads_, [&](const Overloads& known) { return known.domain == domain.name && known.name == name; });
      (place != overloads_.end() ? *place
                                 : overloads_.emplace_back(Overloads{domain.name, name, {}, &options, &logger}))
          .ops.push_back(op);
    }
  }
  for (Overloads& overloads : overloads_) {
    all_.push_back({sizeof(pith_operator), overloads.domain.c_str(), overloads.name.c_str(), find_shapes, run_kernel,
                    &overloads, create_kernel, destroy_kernel});
  }
}

void serve_operators(OrtApi& table) {
  serve_kernels(table);
  PITH_SERVE(CreateCustomOpDomain, [](std::string_view name, OrtCustomOpDomain*& domain) {
    domain = new OrtCustomOpDomain{std::string(name), std::make_shared<std::vector<const OrtCustomOp*>>()};
  });
  PITH_SERVE_RELEASE(CustomOpDomain);
  PITH_SERVE(CustomOpDomain_Add, [](OrtCustomOpDomain& domain, const OrtCustomOp& op) { domain.ops->push_back(&op); });
  PITH_SERVE(AddCustomOpDomain,
             [](OrtSessionOptions& options, OrtCustomOpDomain& domain) { options.domains.push_back(domain); });
  PITH_SERVE(RegisterCustomOpsLibrary, [](OrtSessionOptions& options, std::string_view path, void*& library) {
    library = load_library(std::string(path));
    register_with(options, find_function(library, "RegisterCustomOps"));
  });
  PITH_SERVE(RegisterCustomOpsLibrary_V2, [](OrtSessionOptions& options, Path path) {
    register_with(options, find_function(load_library(to_utf8(path)), "RegisterCustomOps"));
  });
  PITH_SERVE(RegisterCustomOpsUsingFunction, [](OrtSessionOptions& options, std::string_view name) {
    register_with(options, find_function(nullptr, std::string(name)));
  });
}

}  // namespace pith::ort
