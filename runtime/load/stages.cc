#include "runtime/load/stages.h"

namespace pith::runtime {
namespace {

bool is_data_dependent(const Program& program, const Node& node) {
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const bool decides = node.inputs[i] >= 0 && (node.op->operand(i) & kDecidesShape) != 0;
    if (decides && !program.values[node.inputs[i]].follows_shapes) return true;
  }
  return node.op->has(kSizesItself);
}

bool follows_shapes(const Program& program, const Node& node) {
  if (node.op->has(kSizesItself | kVaries)) return false;
  return node.op->has(kReadsOnlyShape) || std::ranges::all_of(node.inputs, [&](int32_t input) {
           return input < 0 || program.values[input].follows_shapes;
         });
}

void note_use(Program& program, int value, int node, int stage) {
  Value& root = program.values[program.values[value].root];
  root.last_use = node;
  if (root.location == Location::kArena && root.stage != stage) root.location = Location::kOwn;
}

void place_node(Program& program, int index, int stage) {
  Node& node = program.nodes[index];
  node.follows_shapes = follows_shapes(program, node);
  for (const int32_t input : node.inputs) {
    if (input >= 0 && !node.op->has(kReadsOnlyShape)) note_use(program, input, index, stage);
  }
  for (int output = node.first_output; output < node.first_output + node.output_count; ++output) {
    Value& value = program.values[output] = {Location::kArena, node.follows_shapes, output, index, stage};
    if (node.op->has(kView)) {
      value.location = Location::kAlias;
      value.root = program.values[node.inputs[0]].root;
    } else if (node.follows_shapes || node.op->has(kSizesItself)) {
      value.location = Location::kOwn;
    }
  }
}

Status list_watched(Program& program, Pool& memory, Error& error) {
  Pool temporary(memory.allocator());
  std::span<int> lists;
  std::span<const Stage*> listed_by;
  PITH_TRY(memory.make(program.operand_count, lists, error));
  PITH_TRY(temporary.make(std::ssize(program.values), listed_by, error));
  for (Stage& stage : program.stages) {
    size_t count = 0;
    for (const Node& node : program.nodes.subspan(stage.begin, stage.end - stage.begin)) {
      for (const int32_t input : node.inputs) {
        if (input < 0 || input >= program.nodes[stage.begin].first_output) continue;
        if (program.values[input].location == Location::kConstant || listed_by[input] == &stage) continue;
        listed_by[input] = &stage;
        lists[count++] = input;
      }
    }
    stage.watched = lists.first(count);
    lists = lists.subspan(count);
  }
  return Status::kOk;
}

}  // namespace

Status plan_stages(Program& program, Pool& memory, Error& error) {
  for (int i = 0; i < std::ssize(program.values); ++i) {
    program.values[i].root = i;
    program.values[i].follows_shapes = program.values[i].location == Location::kConstant;
  }
  PITH_TRY(memory.make(std::ssize(program.nodes), program.stages, error));
  int count = 0;
  for (int i = 0; i < std::ssize(program.nodes); ++i) {
    const bool data_dependent = is_data_dependent(program, program.nodes[i]);
    if (count == 0 || data_dependent || program.stages[count - 1].data_dependent)
      program.stages[count++] = {i, i, data_dependent, {}};
    program.stages[count - 1].end = i + 1;
    place_node(program, i, count - 1);
  }
  program.stages = program.stages.first(count);
  for (const int32_t output : program.outputs) note_use(program, output, static_cast<int>(program.nodes.size()), count);
  return list_watched(program, memory, error);
}

}  // namespace pith::runtime
