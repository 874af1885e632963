#include "converter/import/ml/forest.h"

#include <map>
#include <utility>

namespace pith::converter {
namespace {

using runtime::Branch;

// In the order of TreeEnsemble's numbers.
constexpr std::string_view kModes[] = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"};
constexpr int32_t kPassing[] = {Branch::kBelow | Branch::kEqual,
                                Branch::kBelow,
                                Branch::kAbove | Branch::kEqual,
                                Branch::kAbove,
                                Branch::kEqual,
                                Branch::kBelow | Branch::kAbove | Branch::kMissing};
constexpr int32_t kMemberMode = 6;

std::vector<double> tensor_reals(Source& s, std::string_view name) {
  const std::optional<Array> array = s.tensor(name);
  if (!array) return {};
  const Array wide = converted(*array, Element::kFloat64);
  return {wide.as<double>().begin(), wide.as<double>().end()};
}

// The attributes that both forms have, with an entry for each node.
class NodeLists {
 public:
  explicit NodeLists(Source& s)
      : if_passed(s.smalls("nodes_truenodeids")),
        if_failed(s.smalls("nodes_falsenodeids")),
        features_(s.smalls("nodes_featureids")),
        passes_missing_(s.integers("nodes_missing_value_tracks_true")) {
    s.ignore({"nodes_hitrates", "nodes_hitrates_as_tensor"});  // Hints for speed.
  }

  [[nodiscard]] Branch branch(size_t node, int32_t passing, int32_t passed, int32_t failed) const {
    if (features_.at(node) < 0) invalid("a branch cannot test feature ", features_[node]);
    if (node < passes_missing_.size() && passes_missing_[node] != 0) passing |= Branch::kMissing;
    return {passing, features_[node], passed, failed};
  }

  const std::vector<int32_t> if_passed;
  const std::vector<int32_t> if_failed;

 private:
  std::vector<int32_t> features_;
  Integers passes_missing_;
};

Forest::Vote vote_for(const Forest& forest, int32_t target, double weight) {
  if (target < 0 || target >= forest.targets) invalid("a leaf votes for target ", target, " of ", forest.targets);
  return {target, weight};
}

// The branches, each before those that it leads to, and mostly just before one of them.
std::vector<int32_t> from_the_roots_down(const Forest& forest) {
  std::vector<int32_t> parents(forest.branches.size());
  for (const Branch& branch : forest.branches) {
    for (const int32_t child : {branch.if_passed, branch.if_failed}) {
      if (child >= 0) ++parents[child];
    }
  }
  std::vector<int32_t> ready;
  for (auto i = static_cast<int32_t>(parents.size()); i-- > 0;) {
    if (parents[i] == 0) ready.push_back(i);
  }
  std::vector<int32_t> order;
  while (!ready.empty()) {
    const Branch& branch = forest.branches[order.emplace_back(ready.back())];
    ready.pop_back();
    for (const int32_t child : {branch.if_failed, branch.if_passed}) {
      if (child >= 0 && --parents[child] == 0) ready.push_back(child);
    }
  }
  if (order.size() != forest.branches.size()) invalid("one of its trees has a cycle");
  return order;
}

}  // namespace

std::vector<double> precise_reals(Source& s, std::string_view name) {
  const std::vector<float> list = s.reals(name);
  const std::vector<double> tensor = tensor_reals(s, text(name, "_as_tensor"));
  return tensor.empty() ? std::vector<double>(list.begin(), list.end()) : tensor;
}

Forest read_listed_forest(Source& s, std::string_view votes, int32_t targets) {
  Forest forest = {.targets = targets};
  const NodeLists lists(s);
  const Integers trees = s.integers("nodes_treeids");
  const Integers ids = s.integers("nodes_nodeids");
  const std::vector<std::string_view> modes = s.strings("nodes_modes");
  const std::vector<double> thresholds = precise_reals(s, "nodes_values");
  std::map<std::pair<int64_t, int64_t>, int32_t> places;
  std::set<int64_t> begun;
  for (int32_t i = 0, branches = 0, leaves = 0; i < std::ssize(trees); ++i) {
    const int32_t place = modes.at(i) == "LEAF" ? -1 - leaves++ : branches++;
    if (!places.emplace(std::pair(trees[i], ids.at(i)), place).second)
      invalid("tree ", trees[i], " has two nodes ", ids[i]);
    if (begun.insert(trees[i]).second) forest.roots.push_back(place);
    forest.leaves.resize(leaves);
  }
  const auto place_of = [&](int64_t tree, int64_t id) {
    const auto found = places.find({tree, id});
    if (found == places.end()) invalid("tree ", tree, " has no node ", id);
    return found->second;
  };
  for (size_t i = 0; i < trees.size(); ++i) {
    if (modes[i] == "LEAF") continue;
    const auto* mode = std::ranges::find(kModes, modes[i]);
    if (mode == std::end(kModes)) unsupported("a node of its trees cannot be ", in_quotes(modes[i]));
    forest.branches.push_back(lists.branch(i, kPassing[mode - kModes], place_of(trees[i], lists.if_passed.at(i)),
                                           place_of(trees[i], lists.if_failed.at(i))));
    forest.thresholds.push_back(thresholds.at(i));
  }
  const Integers vote_trees = s.integers(text(votes, "_treeids"));
  const Integers vote_nodes = s.integers(text(votes, "_nodeids"));
  const std::vector<int32_t> vote_targets = s.smalls(text(votes, "_ids"));
  const std::vector<double> weights = precise_reals(s, text(votes, "_weights"));
  for (size_t i = 0; i < vote_trees.size(); ++i) {
    // Old converters also wrote votes for branches, which no row ends at.
    if (const int32_t place = place_of(vote_trees[i], vote_nodes.at(i)); place < 0)
      forest.leaves[-1 - place].push_back(vote_for(forest, vote_targets.at(i), weights.at(i)));
  }
  return forest;
}

Forest read_indexed_forest(Source& s) {
  Forest forest = {.targets = s.small("n_targets")};
  const NodeLists lists(s);
  const std::vector<double> modes = tensor_reals(s, "nodes_modes");
  const std::vector<double> members = tensor_reals(s, "membership_values");
  const std::vector<double> weights = tensor_reals(s, "leaf_weights");
  const Integers passes_to_leaf = s.integers("nodes_trueleafs");
  const Integers fails_to_leaf = s.integers("nodes_falseleafs");
  forest.thresholds = tensor_reals(s, "nodes_splits");
  if (forest.thresholds.size() != modes.size()) invalid("its nodes_splits and nodes_modes differ in length");
  for (const int32_t target : s.smalls("leaf_targetids"))
    forest.leaves.push_back({vote_for(forest, target, weights.at(forest.leaves.size()))});
  const auto place_of = [&](int32_t id, bool is_leaf) {
    if (id < 0 || id >= (is_leaf ? std::ssize(forest.leaves) : std::ssize(modes)))
      invalid("it has no ", is_leaf ? "leaf " : "node ", id);
    return is_leaf ? -1 - id : id;
  };
  for (const int32_t root : s.smalls("tree_roots")) forest.roots.push_back(place_of(root, false));
  forest.branches.resize(modes.size());
  for (size_t i = 0, member = 0; i < modes.size(); ++i) {
    if (!(modes[i] >= 0 && modes[i] <= kMemberMode)) invalid("its node ", i, " has no valid mode");
    const auto mode = static_cast<int32_t>(modes[i]);
    Branch branch = lists.branch(i, mode == kMemberMode ? 0 : kPassing[mode],
                                 place_of(lists.if_passed.at(i), passes_to_leaf.at(i) != 0),
                                 place_of(lists.if_failed.at(i), fails_to_leaf.at(i) != 0));
    // A set ends with NaN. It becomes a chain of tests for each of its members.
    while (mode == kMemberMode && !std::isnan(members.at(member++))) {
      forest.branches.push_back({Branch::kEqual, branch.feature, branch.if_passed, branch.if_failed});
      forest.thresholds.push_back(members[member - 1]);
      branch.if_failed = static_cast<int32_t>(forest.branches.size() - 1);
    }
    forest.branches[i] = branch;
  }
  return forest;
}

Term add_forest(Builder& b, const Forest& forest, Value* x, ReduceKind aggregate) {
  const std::vector<int32_t> order = from_the_roots_down(forest);
  const std::vector<int32_t> new_places = inverse(order);
  const auto moved = [&](int32_t place) { return place < 0 ? place : new_places[place]; };
  std::vector<int32_t> roots = forest.roots;
  std::ranges::transform(roots, roots.begin(), moved);
  std::vector<int32_t> branches;
  std::vector<double> thresholds;
  for (const int32_t place : order) {
    const Branch& branch = forest.branches[place];
    if (runtime::is_known((*x->shape)[1]) && branch.feature >= (*x->shape)[1])
      invalid("a branch tests feature ", branch.feature, ", but its input has shape ", *x->shape);
    branches.insert(branches.end(), {branch.passing, branch.feature, moved(branch.if_passed), moved(branch.if_failed)});
    thresholds.push_back(forest.thresholds[place]);
  }
  std::vector<int32_t> starts = {0};
  std::vector<int32_t> targets;
  std::vector<double> weights;
  for (const std::vector<Forest::Vote>& leaf : forest.leaves) {
    for (const Forest::Vote& vote : leaf) {
      if (vote.weight == 0 && aggregate == ReduceKind::Sum) continue;
      targets.push_back(vote.target);
      weights.push_back(vote.weight);
    }
    starts.push_back(static_cast<int32_t>(targets.size()));
  }
  const auto table = [&](const std::vector<int32_t>& list) {
    return b.model_constant(Array::of<int32_t>(Element::kInt32, {std::ssize(list)}, list));
  };
  const auto reals = [&](const std::vector<double>& list) {
    return b.model_constant(converted(Array::of<double>(Element::kFloat64, {std::ssize(list)}, list), x->type));
  };
  return {b, b.add(format::TreesT{{}, forest.targets, aggregate},
                   {x, table(roots), b.reshape(table(branches), b.integers({-1, 4})), reals(thresholds), table(starts),
                    table(targets), reals(weights)})};
}

std::vector<bool> always_voted(const Forest& forest) {
  using Targets = std::set<int32_t>;
  std::vector<Targets> below(
      forest.branches.size());  // Those of all the leaves under a branch, until its parent is done.
  const auto targets_at = [&](int32_t place) {
    if (place >= 0) return std::exchange(below[place], {});
    Targets targets;
    for (const Forest::Vote& vote : forest.leaves[-1 - place]) targets.insert(vote.target);
    return targets;
  };
  const std::vector<int32_t> order = from_the_roots_down(forest);
  for (size_t i = order.size(); i-- > 0;) {
    const Targets others = targets_at(forest.branches[order[i]].if_failed);
    Targets& common = below[order[i]] = targets_at(forest.branches[order[i]].if_passed);
    std::erase_if(common, [&](int32_t target) { return !others.contains(target); });
  }
  std::vector<bool> result(forest.targets);
  for (const int32_t root : forest.roots) {
    for (const int32_t target : targets_at(root)) result[target] = true;
  }
  return result;
}

}  // namespace pith::converter
