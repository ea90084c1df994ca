"""The operators of ai.onnx.ml on seeded draws, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
import tinsmith
from kernel_models import X86, on_targets, session_for
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper, numpy_helper
from onnx_engines import in_onnxruntime
from random_nodes import Draw
from test_commands import succeed

from bench import trees

FEATURES = 7
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]


def ml(op_type, inputs=("x",), outputs=("y",), **attributes):
    return helper.make_node(op_type, inputs, outputs, domain="ai.onnx.ml", **attributes)


def model_of(x, *nodes, opset=3, weights=()):
    """Its outputs are the results that no node reads."""
    read = {name for node in nodes for name in node.input}
    outputs = [onnx.ValueInfoProto(name=y) for node in nodes for y in node.output if y not in read]
    element = helper.np_dtype_to_tensor_dtype(x.dtype)
    inputs = [helper.make_tensor_value_info("x", element, ["rows", *x.shape[1:]])]
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", opset)]
    graph = helper.make_graph(nodes, "g", inputs, outputs, weights)
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    return onnx.shape_inference.infer_shapes(model), x


def rows(d, count=None, dtype=np.float32):
    """On a grid that the thresholds share, so that ties occur, and with some NaN."""
    x = (np.rint(4 * d.floats(count or d.one_of(1, 3, 20, 150), FEATURES)) / 4).astype(dtype)
    return np.where(d.random.random(x.shape) < 0.05, np.nan, x).astype(dtype)


def forest(d, stem, targets, modes=MODES):
    """The attributes of some trees. A leaf has weights for all targets, or for its tree's one."""
    nodes, leaves, is_wide = [], [], d.int(0, 1)

    def grow(tree, first, depth):
        number = len(nodes)
        nodes.append([tree, number - first, 0, 0.0, "LEAF", 0, 0, 0])
        if depth > 0 and (number == first or d.random.random() < 0.8):
            test = [d.int(0, FEATURES - 1), d.int(-4, 4) / 4, d.one_of(*modes), d.int(0, 1)]
            nodes[number][2:] = *test, grow(tree, first, depth - 1), grow(tree, first, depth - 1)
        else:
            own = range(targets) if is_wide else [tree % targets]
            leaves.extend([tree, number - first, target, float(d.floats())] for target in own)
        return number - first

    for tree in range(d.one_of(targets, 11, 30)):
        grow(tree, len(nodes), d.one_of(1, 3, 8))
    fields = "treeids nodeids featureids values modes missing_value_tracks_true"
    names = [f"nodes_{x}" for x in [*fields.split(), "truenodeids", "falsenodeids"]]
    names += [f"{stem}_{x}" for x in ["treeids", "nodeids", "ids", "weights"]]
    columns = [*zip(*nodes, strict=True), *zip(*leaves, strict=True)]
    return dict(zip(names, columns, strict=True))


def labels(d, count, integers="classlabels_int64s"):
    names = [f"class é{i}" for i in range(count)]
    return d.one_of({"classlabels_strings": names}, {integers: [3 * i + 1 for i in range(count)]})


def tree_regressor(d, count=None):
    targets = d.one_of(1, 1, 3, 10)
    how = {"aggregate_function": d.one_of("SUM", "SUM", "AVERAGE", "MIN", "MAX")}
    how |= d.one_of({}, {"base_values": d.floats(targets).tolist()})
    node = ml("TreeEnsembleRegressor", n_targets=targets, **forest(d, "target", targets), **how)
    return model_of(rows(d, count, d.one_of(np.float32, np.float32, np.float64)), node)


def tree_classifier(d):
    classes = d.one_of(3, 5)
    names = labels(d, classes)
    how = forest(d, "class", classes) | names | {"post_transform": d.one_of(*TRANSFORMS)}
    how |= d.one_of({}, {"base_values": d.floats(classes).tolist()})
    nodes = [ml("TreeEnsembleClassifier", outputs=["label", "scores"], **how)]
    return model_of(rows(d), *nodes, *[ml("ZipMap", ["scores"], **names)] * d.int(0, 1))


def two_classes(d):
    """As boosters have them."""
    how = forest(d, "class", 1, MODES[:2]) | labels(d, 2)
    how["class_weights"] = [-1.0, *how["class_weights"][1:]]
    how |= {"post_transform": d.one_of("NONE", "LOGISTIC")} | d.one_of({}, {"base_values": [0.25]})
    return model_of(rows(d), ml("TreeEnsembleClassifier", outputs=["label", "scores"], **how))


def listed_trees(d):
    def tensor(*values, dtype=np.float32):
        return numpy_helper.from_array(np.array(values, dtype))

    how = dict(n_targets=2, tree_roots=[0, 2], aggregate_function=d.int(0, 3))
    how |= dict(nodes_featureids=d.ints(0, FEATURES - 1, 3), nodes_splits=tensor(0, 0.25, -0.5))
    how |= dict(nodes_modes=tensor(d.int(0, 5), 6, d.int(0, 5), dtype=np.uint8))
    how |= dict(membership_values=tensor(0, 1, 2, np.nan))
    how |= dict(nodes_truenodeids=[1, 0, 3], nodes_trueleafs=[0, 1, 1])
    how |= dict(nodes_falsenodeids=[2, 1, 4], nodes_falseleafs=[1, 1, 1])
    how |= dict(leaf_targetids=[0, 1, 0, 1, 0], leaf_weights=tensor(*d.floats(5)))
    return model_of(np.nan_to_num(rows(d)), ml("TreeEnsemble", **how), opset=5)


def linear(d):
    x, count = d.floats(d.int(1, 9), FEATURES), d.one_of(1, 2, 4)
    how = {"coefficients": d.floats(count * FEATURES).tolist()}
    how["intercepts"] = d.floats(count).tolist()
    if d.int(0, 1):
        return model_of(x, ml("LinearRegressor", targets=count, **how))
    how |= labels(d, max(count, 2), "classlabels_ints")
    how["post_transform"] = d.one_of(*TRANSFORMS[: 3 if count > 1 else 1])
    return model_of(x, ml("LinearClassifier", outputs=["label", "scores"], **how))


def support_vectors(d):
    x, classes = d.floats(d.int(1, 9), FEATURES), d.int(2, 4)
    counts, pairs = d.ints(1, 3, classes), classes * (classes - 1) // 2
    how = {"kernel_type": d.one_of("LINEAR", "POLY", "RBF", "SIGMOID")}
    how |= {"kernel_params": [0.2, 0.5, 3.0]}
    how |= {"support_vectors": d.floats(sum(counts) * FEATURES).tolist()}
    if d.int(0, 2) == 0:
        how |= {"coefficients": d.floats(sum(counts)).tolist(), "one_class": d.int(0, 1)}
        return model_of(x, ml("SVMRegressor", n_supports=sum(counts), rho=[0.3], **how))
    how |= {"coefficients": d.floats((classes - 1) * sum(counts)).tolist()}
    how |= {"vectors_per_class": counts, "rho": d.floats(pairs).tolist()}
    how |= labels(d, classes, "classlabels_ints")
    if d.int(0, 1):
        how |= {"prob_a": (-np.abs(d.floats(pairs))).tolist(), "prob_b": d.floats(pairs).tolist()}
    return model_of(x, ml("SVMClassifier", outputs=["label", "scores"], **how))


def features(d):
    x, some = rows(d), d.floats(2, d.one_of(1, FEATURES)).tolist()
    clean, columns = np.nan_to_num(x), numpy_helper.from_array(np.array([5, 0, 5]), "columns")
    return d.one_of(
        model_of(x, ml("Scaler", offset=some[0], scale=some[1])),
        model_of(x, ml("Imputer", imputed_value_floats=some[0], replaced_value_float=np.nan)),
        model_of(clean, ml("Binarizer", threshold=0.25)),
        model_of(clean, ml("Normalizer", norm=d.one_of("MAX", "L1", "L2"))),
        model_of(x, ml("ArrayFeatureExtractor", ["x", "columns"]), weights=[columns]),
        model_of(x, ml("FeatureVectorizer", ["x", "x"], inputdimensions=[FEATURES, FEATURES])),
    )


def encoders(d):
    x, count = d.random.integers(-3, 25, (d.int(1, 9), 2)), d.one_of(3, 20)
    keys, names = d.random.permutation(22)[:count].tolist(), [f"k{i}" for i in range(count)]
    reals = d.floats(count).tolist()
    return d.one_of(
        model_of(x, ml("OneHotEncoder", cats_int64s=keys)),
        model_of(x, ml("LabelEncoder", keys_int64s=keys, values_floats=reals, default_float=0.5)),
        model_of(x, ml("LabelEncoder", keys_int64s=keys, values_strings=names)),
        model_of(x / np.float32(1), ml("OneHotEncoder", cats_int64s=keys)),
        model_of(
            x.astype("f4"), ml("LabelEncoder", keys_floats=[*map(float, keys)], values_int64s=keys)
        ),
        model_of(
            x,
            ml("CategoryMapper", outputs=["name"], cats_int64s=keys, cats_strings=names),
            ml("LabelEncoder", ["name"], keys_strings=names[1:], values_floats=reals[1:]),
        ),
    )


def assert_same(results, expected):
    for actual, wanted in zip(results, expected, strict=True):
        if isinstance(wanted, list):
            assert [list(x) for x in actual] == [list(x) for x in wanted]
            actual, wanted = (np.array([[*x.values()] for x in y]) for y in (actual, wanted))
        assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind == "f":
            assert_allclose(actual, wanted, rtol=1e-4, atol=1e-5)
        else:
            assert_array_equal(actual, wanted)


def interpreted(model, x):
    return tinsmith.load(model, exportable=False).interpret({"x": x})


def compiled(model, x):
    return tinsmith.Session(tinsmith.compile(model), threads=2).run(None, {"x": x})


def optimized(model, x):
    return in_onnxruntime(onnx.load_from_string(tinsmith.optimize(model).to_onnx()), [x])


def written_from_ops(model, x):
    # The probabilities of support vectors take a loop.
    keeps = model.graph.node[0].op_type == "SVMClassifier"
    content = tinsmith.load(model, keep_unknown_ops=keeps).to_onnx()
    return in_onnxruntime(onnx.load_from_string(content), [x])


FAMILIES = [tree_regressor, tree_classifier, two_classes, listed_trees, linear, support_vectors]


@pytest.mark.parametrize("family", [*FAMILIES, features, encoders])
@pytest.mark.parametrize(
    ("engine", "trials"), [(interpreted, 30), (compiled, 6), (optimized, 6), (written_from_ops, 6)]
)
def test_matches_onnxruntime(family, engine, trials):
    for seed in range(trials):
        model, x = family(Draw(seed))
        try:
            assert_same(engine(model, x), in_onnxruntime(model, [x]))
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise


def test_the_votes_for_two_classes_are_probabilities():
    """As scikit-learn's forests have them. ONNX Runtime 1.26 negates the first class's."""
    d = Draw(0)
    how, x = forest(d, "class", 1), rows(d, 150)
    how["class_weights"] = d.random.random(len(how["class_ids"])) / len({*how["nodes_treeids"]})
    as_targets = {key.replace("class", "target"): value for key, value in how.items()}
    regressor, _ = model_of(x, ml("TreeEnsembleRegressor", n_targets=1, **as_targets))
    [votes] = in_onnxruntime(regressor, [x])
    node = ml("TreeEnsembleClassifier", outputs=["y", "p"], classlabels_int64s=[3, 8], **how)
    expected = [np.where(votes[:, 0] > 0.5, 8, 3), np.hstack([1 - votes, votes])]
    assert set(expected[0]) == {3, 8}
    assert_same(compiled(*model_of(x, node)), expected)


@on_targets([*X86, "cortex-a76", "rv64gc", "rv64gcv"])
@pytest.mark.parametrize("seed", range(4))
def test_a_row_gets_the_same_bits_in_any_batch(seed, target):
    model, x = tree_regressor(Draw(seed), 150)
    session = session_for(model, target)
    [together] = session.run(None, {"x": x})
    assert_same([together], in_onnxruntime(model, [x]))
    for count in (0, 1, 17):
        assert_array_equal(session.run(None, {"x": x[:count]})[0], together[:count])


def test_labels_reach_a_saved_artifact_and_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    d, names = Draw(0), {"classlabels_strings": ["a", "b é", "c"]}
    classifier = ml(
        "TreeEnsembleClassifier", ["x"], ["label", "s"], **forest(d, "class", 3), **names
    )
    model, x = model_of(rows(d, 5), classifier, ml("ZipMap", ["s"], **names))
    label, maps = expected = in_onnxruntime(model, [x])
    tinsmith.compile(model).save("m.tin")
    session = tinsmith.InferenceSession("m.tin")
    assert [y.type for y in session.get_outputs()] == [
        "tensor(string)",
        "seq(map(string,tensor(float)))",
    ]
    assert_same(session.run(None, {"x": x}), expected)
    assert_same(session.run(["y"], {"x": x}), [maps])
    np.save("x.npy", x)
    succeed("run m.tin --input x=x.npy -o out.npz")
    saved = np.load("out.npz")
    assert saved["label"].tolist() == label.tolist()
    assert saved["y#keys"].tolist() == names["classlabels_strings"]
    assert tinsmith.verify(model)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "node 0 of tree 0 leads back to node 0"),
        ({"nodes_falsenodeids": [9, 0, 0]}, "names node 9 of tree 0, which does not exist"),
        ({"nodes_featureids": [FEATURES, 0, 0]}, f"tests feature {FEATURES}"),
        ({"nodes_nodeids": [0, 1, 1]}, "is listed twice"),
        ({"nodes_values": [0.0]}, "'nodes_values' must have 3"),
        ({"target_ids": [0, 1]}, "has a weight for the target or class 1"),
    ],
)
def test_a_malformed_tree_is_refused(change, message):
    how = dict(nodes_treeids=[0] * 3, nodes_nodeids=[0, 1, 2], nodes_featureids=[0] * 3)
    how |= dict(nodes_values=[0.0] * 3, nodes_modes=["BRANCH_LEQ", "LEAF", "LEAF"], n_targets=1)
    how |= dict(nodes_truenodeids=[1, 0, 0], nodes_falsenodeids=[2, 0, 0], target_treeids=[0, 0])
    how |= dict(target_nodeids=[1, 2], target_ids=[0, 0], target_weights=[1.0, 2.0])
    model, _ = model_of(rows(Draw(0)), ml("TreeEnsembleRegressor", **how | change))
    with pytest.raises(tinsmith.Error, match=message):
        tinsmith.compile(model)


@pytest.mark.sample(0)
@pytest.mark.parametrize("name", trees.NAMES)
def test_the_libraries_exports(name):
    model, x = onnx.load(trees.exported(name)), trees.features(name, 300)
    session = tinsmith.InferenceSession(model)
    for batch in x[:1], x:
        assert_same(session.run(None, {"x": batch}), in_onnxruntime(model, [batch]))
