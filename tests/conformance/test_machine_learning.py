"""The operators of ai.onnx.ml, against ONNX Runtime."""

import itertools

import numpy as np
import pytest
from models import Graph, assert_close, reference
from onnx import numpy_helper

import pith

f32 = np.float32
ML = "ai.onnx.ml"
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]


def check(g, *outputs, version=1):
    g.domains[ML] = version
    g.check(*outputs)


def floats(g, count):
    return g.noise(count).tolist()


@pytest.mark.parametrize("dtype", [f32, np.float64, np.int64, np.int32])
@pytest.mark.parametrize("shape", [(4,), (5, 4)])
def test_preparing_features(shape, dtype):
    g = Graph()
    values = (g.noise(*shape) * 3).astype(dtype)
    values[0] = 0
    x = g.input(values)
    check(
        g,
        g.Scaler(x, offset=floats(g, 4), scale=floats(g, 4), domain=ML),
        g.Scaler(x, offset=[1.0], scale=[0.5], domain=ML),
        *(g.Normalizer(x, norm=norm, domain=ML) for norm in ("MAX", "L1", "L2")),
        g.Binarizer(g.Cast(x, to=1), threshold=1.0, domain=ML),
        g.ArrayFeatureExtractor(x, [[3, 0], [1, 1]], domain=ML),
        g.FeatureVectorizer(x, x, x, inputdimensions=[4, 2, 6], domain=ML),
        g.OneHotEncoder(g.Cast(x, to=7), cats_int64s=[2, -1, 0, 5, 1], domain=ML),
    )


def test_imputer():
    g = Graph()
    x, whole = g.input(f32([[1, np.nan, 0], [np.nan, 2, 1]])), g.input([[1, 0, 3], [3, 3, 0]])
    check(
        g,
        g.Imputer(x, imputed_value_floats=[7.0, 8.0, 9.0], replaced_value_float=np.nan, domain=ML),
        g.Imputer(x, imputed_value_floats=[7.0], replaced_value_float=1.0, domain=ML),
        g.Imputer(whole, imputed_value_int64s=[7, 8, 2**60 + 1], replaced_value_int64=0, domain=ML),
    )


@pytest.mark.parametrize("count", [1, 2, 7, 8, 100])
def test_label_encoder(count):
    g = Graph()
    keys, whole = g.rng.permutation(120)[:count] - 10, g.input(np.arange(-12, 112).reshape(2, -1))
    real = g.input(f32([*range(-12, 112), np.nan]))
    tensors = {"keys_tensor": keys, "values_tensor": keys * 0.1, "default_tensor": np.array([5.0])}
    check(
        g,
        g.LabelEncoder(whole, keys_int64s=keys, values_int64s=keys[::-1], domain=ML),
        g.LabelEncoder(g.Mul(whole, np.int64(2**40)), keys_int64s=keys * 2**40, values_int64s=keys, domain=ML),
        g.OneHotEncoder(whole, cats_int64s=[*keys, *range(200, 250)], domain=ML),
        g.LabelEncoder(whole, keys_int64s=keys, values_floats=floats(g, count), default_float=9.0, domain=ML),
        g.LabelEncoder(real, keys_floats=[np.nan, *keys * 1.0], values_int64s=range(count + 1), domain=ML),
        g.LabelEncoder(whole, domain=ML, **{name: numpy_helper.from_array(x) for name, x in tensors.items()}),
        version=4,
    )


def test_an_unknown_category_may_be_an_error():
    g = Graph()
    session = pith.InferenceSession(g.model(g.OneHotEncoder(g.input([3]), cats_int64s=[1, 2], zeros=0, domain=ML)))
    with pytest.raises(pith.Error, match="unknown category"):
        session.run(None, g.feed)


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("count", [1, 2, 5])
@pytest.mark.parametrize("shape", [(3,), (20, 3)])
def test_linear_models(shape, count, transform):
    g = Graph()
    x = g.input(shape)
    model = {"coefficients": floats(g, 3 * count), "intercepts": floats(g, count), "post_transform": transform}
    labels = [7, 3, 9, 1, 4][: max(count, 2)]
    check(
        g,
        g.LinearRegressor(x, targets=count, domain=ML, **model),
        *g.LinearClassifier(x, classlabels_ints=labels, outputs=2, domain=ML, **model),
    )


def test_probit():
    g = Graph()
    x = g.input(f32([[0.001], [0.2], [0.35], [0.7], [0.99]]))
    check(g, g.LinearRegressor(x, coefficients=[1.0], post_transform="PROBIT", domain=ML))


def test_string_labels_leave_the_scores_and_zip_map_gives_its_tensor():
    g = Graph()
    model = {"coefficients": floats(g, 6), "intercepts": floats(g, 2), "classlabels_strings": ["a", "b"]}
    labels, scores = g.LinearClassifier(g.input((4, 3)), outputs=2, domain=ML, **model)
    maps = g.model(g.ZipMap(scores, classlabels_strings=["a", "b"], domain=ML))
    expected = f32([[row["a"], row["b"]] for row in reference(maps).run(None, g.feed)[0]])
    assert_close(pith.InferenceSession(maps).run(None, g.feed), [expected])
    with pytest.raises(pith.UnsupportedError, match="labels are strings"):
        pith.InferenceSession(g.model(labels))


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
@pytest.mark.parametrize("transform", TRANSFORMS[:3])
@pytest.mark.parametrize("sizes", [[3, 2], [2, 1, 3], [2, 3, 0, 1, 2]])
def test_support_vector_machines(kernel, transform, sizes):
    g = Graph()
    x, vectors, classes = g.input((20, 4), ["N", 4]), sum(sizes), len(sizes)
    pairs = classes * (classes - 1) // 2
    common = {"kernel_type": kernel, "kernel_params": [0.2, 0.1, classes * 1.0], "post_transform": transform}
    common |= {"support_vectors": floats(g, 4 * vectors), "domain": ML}
    regressor = common | {"n_supports": vectors, "coefficients": floats(g, vectors), "rho": [0.1]}
    classifier = common | {"vectors_per_class": sizes, "classlabels_ints": [7, 3, 9, 1, 4][:classes], "outputs": 2}
    classifier |= {"coefficients": floats(g, (classes - 1) * vectors), "rho": floats(g, pairs)}
    linear = {"kernel_params": [0.0] * 3, "rho": [0.2], "post_transform": transform, "domain": ML}
    check(
        g,
        g.SVMRegressor(x, **regressor),
        g.SVMRegressor(x, one_class=1, **regressor),
        g.SVMRegressor(x, coefficients=floats(g, 4), n_supports=0, **linear),
        *g.SVMClassifier(x, **classifier),
        *g.SVMClassifier(x, prob_a=floats(g, pairs), prob_b=floats(g, pairs), **classifier),
        *g.SVMClassifier(x, coefficients=floats(g, 4 * classes), classlabels_ints=range(classes), outputs=2, **linear),
    )


def test_a_radial_kernel_on_features_that_were_not_scaled():
    g = Graph()
    vectors = g.noise(6, 3) * 1000 + 5000
    model = {"support_vectors": vectors.ravel().tolist(), "coefficients": floats(g, 6), "rho": [0.0], "n_supports": 6}
    x = g.input(vectors + g.noise(6, 3))
    check(g, g.SVMRegressor(x, kernel_type="RBF", kernel_params=[0.3, 0.0, 0.0], domain=ML, **model))


def features(g, dtype=f32):
    """Halves, so that many equal a threshold, and some missing."""
    values = g.rng.integers(-4, 5, (300, 4)) / 2
    if np.issubdtype(dtype, np.floating):
        values[g.rng.random(values.shape) < 0.1] = np.nan
    return g.input(values.astype(dtype), ["N", 4])


def forest(g, prefix, votes_of, trees=5):
    """Random trees whose nodes, but for the root, are listed in any order. votes_of(tree) gives a leaf's votes."""
    nodes, votes = [], []
    for tree in range(trees):
        size = 2 * int(g.rng.integers(0, 8)) + 1
        ids = [0, *g.rng.permutation(size - 1) + 1]
        for i in [0, *g.rng.permutation(size - 1) + 1]:
            is_leaf = 2 * i + 1 >= size
            children = (0, 0) if is_leaf else (ids[2 * i + 1], ids[2 * i + 2])
            test = g.rng.integers(4), g.rng.integers(-3, 4) / 2, g.rng.integers(2)
            nodes.append((tree, ids[i], "LEAF" if is_leaf else str(g.rng.choice(MODES)), *children, *test))
            votes += [(tree, ids[i], *vote) for vote in votes_of(tree)] if is_leaf else []
    names = "treeids nodeids modes truenodeids falsenodeids featureids values missing_value_tracks_true"
    columns = [f"nodes_{name}" for name in names.split()]
    columns += [f"{prefix}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    return dict(zip(columns, [*zip(*nodes, strict=True), *zip(*votes, strict=True)], strict=True)) | {"domain": ML}


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize(("targets", "transform"), list(itertools.product([1, 3], TRANSFORMS)))
@pytest.mark.parametrize("dtype", [f32, np.float64])
def test_tree_regressor(aggregate, targets, transform, dtype):
    g = Graph(seed=targets)
    x = features(g, dtype)
    model = forest(g, "target", lambda _: [(g.rng.integers(targets), g.rng.normal())])
    model |= {"n_targets": targets, "aggregate_function": aggregate, "post_transform": transform}
    plain, based = (g.TreeEnsembleRegressor(x, base_values=base, **model) for base in (None, floats(g, targets)))
    check(g, plain, based, version=3)


def test_tree_thresholds_keep_double_precision():
    g = Graph()
    model = forest(g, "target", lambda _: [(0, g.rng.normal())])
    model["nodes_values_as_tensor"] = numpy_helper.from_array(np.array(model.pop("nodes_values")) + 1e-12)
    model["target_weights_as_tensor"] = numpy_helper.from_array(np.array(model.pop("target_weights")))
    check(g, g.TreeEnsembleRegressor(features(g, np.float64), n_targets=1, **model), version=3)


VOTES = {
    "boosted": lambda g, classes, tree: [(tree % classes, g.rng.normal())],
    "bagged": lambda g, classes, _: [(i, g.rng.random() / 5) for i in range(classes)],
    "scattered": lambda g, classes, _: [(g.rng.integers(classes), g.rng.normal() - 1)],
    "margin": lambda g, *_: [(0, g.rng.normal())],
    "probability": lambda g, *_: [(0, g.rng.random() / 5)],
    "second": lambda g, *_: [(1, g.rng.random() / 5)],
}


CLASSIFIERS = [
    *((votes, classes, bases) for votes in VOTES for classes, bases in [(2, 0), (4, 0), (4, 4)]),
    # With scattered votes and a base value, ONNX Runtime leaves some scores unwritten.
    *((votes, 2, 1) for votes in VOTES if votes != "scattered"),
    *((votes, 2, 2) for votes in ("margin", "probability")),
]


@pytest.mark.parametrize(("votes", "classes", "bases"), CLASSIFIERS)
@pytest.mark.parametrize("transform", TRANSFORMS[:3])
def test_tree_classifier(votes, transform, classes, bases):
    g = Graph(seed=bases)
    model = forest(g, "class", lambda tree: VOTES[votes](g, classes, tree))
    model |= {"classlabels_int64s": [7, 3, 9, 1][:classes], "base_values": (g.noise(bases) / 9).tolist() or None}
    x = features(g, np.int64 if transform == "SOFTMAX" else f32)
    check(g, *g.TreeEnsembleClassifier(x, post_transform=transform, outputs=2, **model), version=3)


@pytest.mark.parametrize(("aggregate", "transform"), list(itertools.product(range(4), range(4))))
@pytest.mark.parametrize("dtype", [f32, np.float64])
def test_tree_ensemble(aggregate, transform, dtype):
    g = Graph(seed=aggregate)
    modes = g.rng.permutation(np.uint8([0, 1, 2, 3, 4, 5, 6, 6, 6]))
    members = [value for _ in range(3) for value in (*g.rng.permutation(4)[:2], np.nan)]
    reals = {"nodes_splits": g.rng.integers(-3, 4, 9) / 2, "membership_values": members, "leaf_weights": g.noise(12)}
    y = g.TreeEnsemble(
        g.Floor(features(g, dtype)),  # ONNX Runtime's sets are of whole numbers.
        tree_roots=[0, 3, 6],
        nodes_modes=numpy_helper.from_array(modes),
        nodes_featureids=g.rng.integers(0, 4, 9),
        nodes_missing_value_tracks_true=g.rng.integers(0, 2, 9),
        nodes_truenodeids=[1, 0, 1, 4, 4, 5, 7, 8, 9],
        nodes_falsenodeids=[2, 2, 3, 5, 6, 7, 8, 10, 11],
        nodes_trueleafs=[0, 1, 1] * 3,
        nodes_falseleafs=[0, 1, 1] * 3,
        leaf_targetids=g.rng.integers(0, 2, 12),
        n_targets=2,
        aggregate_function=aggregate,
        post_transform=transform,
        domain=ML,
        **{name: numpy_helper.from_array(np.asarray(x, dtype)) for name, x in reals.items()},
    )
    check(g, y, version=5)


STUMP = {
    "nodes_treeids": [0, 0, 0],
    "nodes_nodeids": [0, 1, 2],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
    "nodes_truenodeids": [1, 0, 0],
    "nodes_falsenodeids": [2, 0, 0],
    "nodes_featureids": [1, 0, 0],
    "nodes_values": [0.0] * 3,
    "target_treeids": [0, 0],
    "target_nodeids": [1, 2],
    "target_ids": [0, 0],
    "target_weights": [1.0, 2.0],
}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "cycle"),
        ({"nodes_truenodeids": [5, 0, 0]}, "no node 5"),
        ({"nodes_featureids": [2, 0, 0]}, "more than 2 features"),
        ({"target_ids": [0, 1]}, "target 1 of 1"),
        ({"target_weights": [1.0]}, "too short"),
    ],
)
def test_a_broken_tree_is_an_error_that_names_its_node(change, message):
    g = Graph()
    y = g.TreeEnsembleRegressor(g.input((3, 2), ["N", "F"]), n_targets=1, domain=ML, **STUMP | change)
    with pytest.raises(pith.Error, match=f"TreeEnsembleRegressor_0.*{message}"):
        pith.InferenceSession(g.model(y)).run(None, g.feed)


@pytest.mark.parametrize("value", [0, 1, 5, -5, 2**31 - 1, -(2**31)])
def test_damaged_tree_tables_give_a_result_or_an_error(value, tmp_path):
    g = Graph()
    y = g.TreeEnsembleRegressor(g.input(f32([[0, -1], [0, 1]])), n_targets=1, domain=ML, **STUMP)
    packed = pith.pack(g.model(y), tmp_path / "m.pith").read_bytes()
    errors = []
    for table in ([3, 1, -1, -2], [0, 1, 2]):  # The branch, and where each leaf's votes start.
        start = packed.rindex(np.int32(table).tobytes())
        for at in range(start, start + 4 * len(table), 4):
            session = pith.InferenceSession(packed[:at] + np.int32(value).tobytes() + packed[at + 4 :])
            try:
                assert set(session.run(None, g.feed)[0].ravel()) <= {0, 1, 2, 3}
            except pith.Error as error:
                errors.append(str(error))
    assert errors
    assert all("damaged" in error for error in errors)
