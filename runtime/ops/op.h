// What an op is: a constant table of functions. The runtime and the converter both call them.
#pragma once

#include <array>
#include <optional>
#include <span>

#include "kernels/base/threads.h"
#include "kernels/base/window.h"
#include "runtime/core/flat.h"
#include "runtime/core/tensor.h"

namespace pith::runtime {

// Names the sizes that the converter cannot know. Equal arguments give equal names.
class Symbols {
 public:
  virtual Dim fresh() = 0;
  virtual Dim broadcast(Dim a, Dim b) = 0;
  virtual Dim scaled(Dim size, int64_t offset, int64_t divisor) = 0;

 protected:
  ~Symbols() = default;
};

inline constexpr size_t kWorkspaces = 3;

struct Call;
struct Environment;
struct Node;
struct Program;
class Execution;
class WeightStore;

// Some lines of one image: places on the axis after the batch.
struct Lines {
  int64_t begin = 0;
  int64_t end = 0;

  [[nodiscard]] int64_t count() const { return end - begin; }
};

// What some lines of a node's outputs read of one input.
struct Reach {
  static constexpr int kAll = 0;  // In place of an axis: the whole input.

  Lines lines;
  int axis = 1;         // Of the input's lines.
  int output_axis = 1;  // Of the outputs' lines. Only a change of layout has another, here or above.
};

// The share of a node's work that one strip has (execute/strips.cc).
struct Portion {
  const Call& whole;
  int64_t image;
  Lines lines;
};

// One node, as its op's functions see it.
struct Call {
  const void* attributes = nullptr;
  std::span<Tensor* const> inputs;  // Null where one is absent.
  std::span<Tensor* const> outputs;
  Error* error = nullptr;
  Symbols* symbols = nullptr;  // Null while running, when every size is known.
  const kernels::Machine* machine = nullptr;
  const pith_allocator* allocator = nullptr;
  const void* packed = nullptr;  // What load() made. Null if there was no load().
  void* state = nullptr;         // What prepare() leaves for run().
  int64_t scratch_bytes = 0;     // Set by prepare().
  std::byte* scratch = nullptr;  // That much memory, for the length of run().
  std::span<Buffer> workspaces;
  Environment* environment = nullptr;  // Null in the converter.
  const Program* programs = nullptr;   // As many as the op has bodies.
  Execution* bodies = nullptr;
  const Node* node = nullptr;  // Null in the converter.
  // If there is one, the operands are a batch of one, cut down to what it reaches.
  const Portion* portion = nullptr;
  // If there are any, the first input was never made, and these hold its channels in turn.
  std::span<Tensor* const> parts;
  // If there is one, the first input is these rows of the one part, from each image of that.
  const Tensor* row_list = nullptr;

  template <typename Table>
  [[nodiscard]] const Table& as() const {
    return *static_cast<const Table*>(attributes);
  }
  template <typename State>
  [[nodiscard]] State& kept() const {
    return *static_cast<State*>(state);
  }

  [[nodiscard]] const Tensor& input(size_t i) const { return *inputs[i]; }
  [[nodiscard]] const Tensor* optional(size_t i) const { return i < inputs.size() ? inputs[i] : nullptr; }
  [[nodiscard]] const float* optional_floats(size_t i) const {
    return optional(i) != nullptr ? input(i).as<float>() : nullptr;
  }
  [[nodiscard]] Tensor& output(size_t i = 0) const { return *outputs[i]; }

  Status fail(const char* pattern, std::initializer_list<Detail> details = {}) const {
    return error->fail(Status::kBadInput, pattern, details);
  }
  Status require(bool condition, const char* pattern, std::initializer_list<Detail> details = {}) const {
    return condition ? Status::kOk : fail(pattern, details);
  }

  // Whether this run's results will be thrown away, so that it must leave the session's state alone.
  [[nodiscard]] bool is_rehearsal() const;

  // Whether an element of an int64 input is a real number, not the converter's name for an unknown.
  [[nodiscard]] bool knows(int64_t element) const { return symbols == nullptr || !is_unknown_code(element); }

  // Arithmetic on sizes that may be unknown.
  [[nodiscard]] Dim size_from(int64_t element) const;
  [[nodiscard]] Dim sum(Dim a, Dim b) const;
  [[nodiscard]] Dim product(Dim a, Dim b) const;
  [[nodiscard]] Dim product(const Shape& sizes) const;
  // floor((size + offset) / divisor), or zero if that is negative.
  [[nodiscard]] Dim scaled(Dim size, int64_t offset, int64_t divisor = 1) const;

  // For ops with kSizesItself: sets an output's shape during run(), and gives it memory.
  Status size_output(size_t i, const Shape& shape) const;
  // Likewise: one of kWorkspaces pieces of memory, which lasts until it is asked for again or run() returns.
  Status workspace(size_t i, int64_t bytes, std::byte*& memory) const;
};

// What load() works with. The inputs that are `stored` are constants; the others have no shape yet.
struct Loading {
  Pool& memory;
  WeightStore& store;
  const format::Model& model;
  Shape expected;  // Of the first output, with -1 for a free size. It is only a hint, and may have any rank.
  bool is_exact = false;
  const char* node_name = "";
  const pith_model_options* options = nullptr;
  bool has_background = false;
  const void* packed = nullptr;
  uint32_t absorbed = 0;  // A bit for each input whose data run() will not read.
  uint32_t traits = 0;    // LayerTraits.
  const char* kernel = "";
  const char* note = nullptr;  // Replaces the file's.
};

// A prepared layer that can compute its output a few lines at a time.
struct Bands {
  kernels::Window window;
  int64_t weight_bytes = 0;
  bool pairs_lines = false;  // As in kernels::Method.
  bool reads_whole = false;  // It reads its inputs where they lie, so it can only begin a chain.
};

// Some lines of one image. The window covers just these.
struct Band {
  const kernels::Machine& machine;
  kernels::Window window;
  const void* input;
  void* output;
  int64_t offset;  // Of these lines in the whole output, in elements.
  std::byte* scratch;
};

// An operand is a set of types, and flags.
constexpr uint32_t type_bit(Element type) { return uint32_t{1} << static_cast<int>(type); }
inline constexpr uint32_t kFloat = type_bit(Element::kFloat32);
inline constexpr uint32_t kIndex = type_bit(Element::kInt64);
inline constexpr uint32_t kNumber = kFloat | kIndex | type_bit(Element::kFloat64) | type_bit(Element::kInt32);
inline constexpr uint32_t kAnyType = (uint32_t{1} << 17) - 1;
inline constexpr uint32_t kNeedsNoSlack = 1U << 21;  // Nothing past its end is read.
inline constexpr uint32_t kMayHaveRoom = 1U << 22;   // run() follows its layout(), which may change at any run.
inline constexpr uint32_t kOptional = 1U << 24;
inline constexpr uint32_t kLikeFirst = 1U << 25;     // Has the type of the first input.
inline constexpr uint32_t kDecidesShape = 1U << 26;  // infer() reads its elements.
inline constexpr uint32_t kMayOverwrite = 1U << 27;  // The output may share its memory, if they are alike.
inline constexpr uint32_t kRepeats = 1U << 28;       // Describes all later inputs too.
inline constexpr uint32_t kMayBeNone = 1U << 29;     // With kRepeats: there may be no such input.
inline constexpr uint32_t kStaysStored = 1U << 30;   // If it is a constant, it has no data yet when load() is called.

// Traits of an op.
inline constexpr uint32_t kView = 1;  // The output is the first input's memory, and there is no run().
inline constexpr uint32_t kReadsOnlyShape = 2;
inline constexpr uint32_t kSizesItself = 4;    // The outputs' sizes depend on data, and run() sets them.
inline constexpr uint32_t kMovesElements = 8;  // Output elements are copies of elements of the data inputs.
inline constexpr uint32_t kVaries = 16;        // It gives other results at each run.

// What a prepared node can take besides dense tensors (execute/placement.cc).
inline constexpr uint32_t kWritesWithRoom = 1;  // Room along the last axis of its output.
inline constexpr uint32_t kReadsWithRoom = 2;   // Room along the last axis of its first input.
inline constexpr uint32_t kJoins = 4;           // Room along any axis of its inputs, which are the parts of its output.
// Its output is rows of its first input, which the second lists. run() must pass over a view of that input.
inline constexpr uint32_t kListsRows = 8;
inline constexpr uint32_t kReadsRowList = 16;

// Where the first of some consecutive parts lies in a whole.
struct Stretch {
  int axis = -1;  // Negative if there are no such parts.
  Dim start = 0;
};

struct Op {
  std::array<uint32_t, 8> operands;
  int most_outputs = 1;
  int bodies = 0;
  uint32_t traits = 0;
  size_t state_bytes = 0;

  // Validates the attributes. The outputs come with the first input's type, which it may change.
  Status (*check)(Call&) = nullptr;
  // Validates the inputs' shapes and sets those of the outputs. Without it, the output has the first input's.
  Status (*infer)(Call&) = nullptr;
  // Once for each model: packs constant inputs.
  Status (*load)(Call&, Loading&) = nullptr;
  // Once for each set of shapes, unless all outputs are empty.
  Status (*prepare)(Call&) = nullptr;
  // Likewise skipped if all outputs are empty. It does not allocate.
  Status (*run)(Call&) = nullptr;
  // For a sliding window: whether run_band() can take the place of run() at these shapes.
  bool (*bands)(const Call&, Bands&) = nullptr;
  void (*run_band)(const Call&, const Band&) = nullptr;
  // For an op whose prepare() and run() can take a Portion. Nothing if they cannot at these shapes.
  std::optional<Reach> (*reach)(const Call&, size_t input, Lines output) = nullptr;
  // Whether run() can read those tensors as Call::parts.
  bool (*reads_parts)(const Call&, std::span<Tensor* const> parts) = nullptr;
  // Those of kWritesWithRoom and its kin that hold at these shapes.
  uint32_t (*layouts)(const Call&) = nullptr;
  // For an op that joins parts, or whose outputs are parts of its first input. run() must pass over a part that is in
  // place already.
  Stretch (*stretch)(const Call&) = nullptr;
  // For an op that can append to its first input in place (cache.h): along which axis. It may be negative.
  int (*growing_axis)(const Call&) = nullptr;

  [[nodiscard]] uint32_t operand(size_t index) const;
  [[nodiscard]] bool has(uint32_t trait) const { return (traits & trait) != 0; }
};

// The reach of ops that work pixel by pixel. The first broadcasts all its inputs; the second reads all but the first
// whole.
std::optional<Reach> broadcast_reach(const Call& call, size_t input, Lines output);
std::optional<Reach> first_input_reach(const Call& call, size_t input, Lines output);

// Null for an op that this build lacks.
const Op* find_op(format::Op type);

// Checks the operands' number and types, calls check(), and leaves the outputs' types set.
Status check_node(const Op& op, Call& call);

// Calls infer(), and refuses impossible results.
Status infer_node(const Op& op, Call& call);

// Whether prepare() and run() are to be called for the shapes that infer_node() left.
bool has_work(const Op& op, const Call& call);

}  // namespace pith::runtime
