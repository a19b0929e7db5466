"""A Hugging Face `Dataset`, in and out."""

import numpy as np
import pytest
from datasets import ClassLabel, Dataset, DatasetDict, load_from_disk
from sklearn.linear_model import LogisticRegression

import downsift as ds
from downsift._base.registry import make_sampler
from downsift.base import BaseSampler


@pytest.fixture
def dataset():
    rng = np.random.default_rng(0)
    columns = {
        "embedding": rng.normal(size=(80, 3)).tolist(),
        "label": (np.arange(80) % 4 == 0) * 1,
    }
    dataset = Dataset.from_dict(columns | {"source": np.arange(80) % 3})
    dataset = dataset.cast_column("label", ClassLabel(names=["no", "yes"]))
    return dataset.cast_column("source", ClassLabel(names=[*"abc"])).shuffle(seed=0)


@pytest.mark.parametrize(
    "method", ["random", "enn", "nearmiss-1", "centroids", "smote", "smote-enn"]
)
def test_dataset_gives_the_rows_of_an_array(dataset, method):
    sampler = (
        ds.ClusterCentroids(voting="soft", random_state=0)
        if method == "centroids"
        else make_sampler(method, 0)
    )
    X, y = np.array(dataset["embedding"][:]), np.array(dataset["label"][:])
    expected_X, expected_y = sampler.fit_resample(X, y)
    assert sampler.fit_resample(dataset["embedding"], dataset["label"])[0][:] == expected_X.tolist()
    if method != "random":
        sampler.set_params(columns="embedding")
    output, labels = sampler.fit_resample(dataset, dataset["label"])
    assert isinstance(output, Dataset) and output.features == dataset.features
    assert output["embedding"][:] == expected_X.tolist()
    assert output["label"][:] == labels[:] == expected_y.tolist()


def test_class_label_is_a_category_and_format_is_kept(dataset):
    sampler = ds.SMOTE(ignore="label")
    output, _ = sampler.fit_resample(dataset.with_format("numpy"), dataset["label"])
    assert sampler.summary().categorical == ["source"]
    assert isinstance(output[0]["embedding"], np.ndarray)


def test_dataset_on_disk_gets_no_cache_file(dataset, tmp_path):
    dataset.save_to_disk(tmp_path)
    paths, stored = sorted(tmp_path.iterdir()), load_from_disk(tmp_path)
    assert len(ds.RandomUnderSampler().fit_resample(stored, stored["label"])[0]) == 40
    assert sorted(tmp_path.iterdir()) == paths


def test_models_take_a_dataset(dataset):
    X, y = dataset.remove_columns("label"), dataset["label"]
    for model in (
        ds.BalancedRandomForestClassifier(3),
        ds.ResampledClassifier(ds.SMOTE(), LogisticRegression()),
    ):
        assert model.fit(X, y).predict_proba(X).shape == (80, 2)
    assert not ds.compare(X, y, [ds.TomekLinks()], cv=2).errors


def test_invalid_datasets_are_explained(dataset):
    with pytest.raises(TypeError, match=r"dataset\['train'\]"):
        ds.RandomUnderSampler().fit_resample(DatasetDict(train=dataset), dataset["label"])
    unlabeled = dataset.map(lambda row, index: {"label": -1 if index == 3 else row["label"]}, True)
    with pytest.raises(ValueError, match=r"missing label.*row 3"):
        ds.RandomUnderSampler().fit_resample(unlabeled, unlabeled["label"])


def test_format_is_respected(dataset):
    visible = dataset.with_format("numpy", columns=["embedding"])
    for X in (visible, dataset["embedding"]):
        model = ds.BalancedRandomForestClassifier(3).fit(X, dataset["label"])
        assert len(model.encoder_.get_feature_names_out()) == 3 and len(model.predict(X)) == 80
    transformed = dataset.with_transform(lambda batch: batch)
    assert len(ds.RandomUnderSampler().fit_resample(transformed, dataset["label"])[0]) == 40
    with pytest.raises(ValueError, match="with a transform"):
        ds.RandomUnderSampler().fit_resample(dataset, transformed["label"])


def test_custom_sampler_returns_a_dataset(dataset):
    class SkipRows(BaseSampler):
        def _fit_resample(self, X, y):
            return X[5:], y[5:]

    output, _ = SkipRows().fit_resample(dataset, dataset["label"])
    assert output.features == dataset.features and output[:] == dataset[5:]
