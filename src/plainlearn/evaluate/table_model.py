"""The model that the command line saves: an encoder and an estimator that answer for raw rows."""

from dataclasses import replace
from typing import Any, Self

from sklearn.base import clone, is_classifier, is_regressor
from sklearn.metrics import accuracy_score, r2_score
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from plainlearn.core.arrays import Array, Data, Floats
from plainlearn.core.checks import check_targets
from plainlearn.core.estimator import Estimator, fitting
from plainlearn.core.stored import require
from plainlearn.features import TableEncoder
from plainlearn.tables import Column, Layout, find_column


class TableModel(Estimator):
    """A model of a raw table, with its numbers, categories, dates, text and gaps.

    ``compare`` and ``fit_table`` return one, and so does ``load`` for a file that the command
    line wrote. Its methods take a pandas or polars frame, and find their columns by name.

    Parameters
    ----------
    model : estimator
        A classifier or regressor, or one that needs no target.
    encoder : TableEncoder, optional
        By default, one that scales numbers and gives each category a column.
    target : str, optional
        The name of the predicted column, by which ``assess`` finds it in another table.
    scale_target : bool
        Train on a standardised target, as a network needs. Predictions are in the user's units.

    Attributes
    ----------
    encoder_, model_ : the two fitted parts
    classes_ : array, for a classifier
    target_offset_, target_scale_ : float
        An amount is ``model_``'s answer times the scale, plus the offset.
    layout_ : dict, if it was fitted from a file
        How that file was read, so that later files are read alike.
    importances_ : dict, if it was fitted by ``compare`` or ``fit_table``
        Each column's share in moving the predictions. Absent where that is slow to measure.

    Examples
    --------
    >>> import polars as pl, plainlearn
    >>> rows = pl.DataFrame({"sky": ["clear", "grey"] * 4})
    >>> model = TableModel(plainlearn.LogisticRegression()).fit(rows, ["dry", "wet"] * 4)
    >>> model.predict(pl.DataFrame({"Sky": ["GREY"]})).tolist()
    ['wet']
    """

    _parameter_constraints = {
        "model": [Estimator, Pipeline],
        "encoder": [TableEncoder, None],
        "target": [str, None],
        "scale_target": ["boolean"],
    }
    stored_form = {
        "encoder_": "TableEncoder | none",
        "model_": "model",
        "target_offset_": "float",
        "target_scale_": "float",
        "layout_": "plain | absent",
        "importances_": "plain | absent",
    }
    layout_: dict[str, Any]
    importances_: dict[str, float]

    def __init__(
        self,
        model: Any,
        encoder: TableEncoder | None = None,
        target: str | None = None,
        scale_target: bool = False,
    ) -> None:
        self.model = model
        self.encoder = encoder
        self.target = target
        self.scale_target = scale_target

    @fitting
    def fit(self, X: Data, y: Data = None) -> Self:
        """Fit the encoder to the table, and then the model to its features."""
        encoder = TableEncoder(scale=True) if self.encoder is None else clone(self.encoder)
        return self.fit_encoded(encoder, encoder.fit_transform(X), y)

    def fit_encoded(self, encoder: TableEncoder, Z: Data, y: Data) -> Self:
        """Fit to features that ``encoder`` has made already, so that models can share them."""
        model, offset, scale = clone(self.model), 0.0, 1.0
        if encoder.categorical_features_.any() and "categorical_features" in model.get_params():
            model.set_params(categorical_features=encoder.categorical_features_)
        if self.scale_target and not is_classifier(model):
            y = check_targets(self, y, len(Z))
            offset, scale = float(y.mean()), float(y.std()) or 1.0
            y = (y - offset) / scale
        self.model_ = model.fit(Z, y)
        self.encoder_: Any = encoder
        self.target_offset_, self.target_scale_ = offset, scale
        for stale in ("layout_", "importances_"):
            self.__dict__.pop(stale, None)
        return self

    @property
    def classes_(self) -> Array:
        """The classes, in the order of ``predict_proba``'s columns."""
        return self.model_.classes_

    def encode(self, X: Data) -> Data:
        """The features that ``model_`` sees."""
        check_is_fitted(self)
        if self.encoder_ is not None:
            return self.encoder_.transform(X)
        if hasattr(self.model_, "feature_names_in_"):
            names = list(self.model_.feature_names_in_)
            X = X[[find_column(X.columns, name) for name in names]]
            return X.rename(dict(zip(X.columns, names, strict=True)))
        return X.to_numpy()

    def predict_encoded(self, Z: Data) -> Array:
        """``predict``, for the result of ``encode``."""
        predicted = self.model_.predict(Z)
        if self.scale_target and not is_classifier(self.model_):
            return predicted * self.target_scale_ + self.target_offset_
        return predicted

    def predict(self, X: Data) -> Array:
        """The class or amount for each row."""
        return self.predict_encoded(self.encode(X))

    @available_if(lambda self: hasattr(self.model, "predict_proba"))
    def predict_proba(self, X: Data) -> Floats:
        """The probability of each class for each row."""
        Z = self.encode(X)
        return self.model_.predict_proba(Z)

    @available_if(lambda self: hasattr(self.model, "decision_function"))
    def decision_function(self, X: Data) -> Floats:
        """The model's raw scores."""
        Z = self.encode(X)
        return self.model_.decision_function(Z)

    def score(self, X: Data, y: Data) -> float:
        """Accuracy for a classifier, and R² for a regressor."""
        return (accuracy_score if is_classifier(self) else r2_score)(y, self.predict(X))

    def reading_options(
        self, reading: dict[str, Any], needs_target: bool = False
    ) -> dict[str, Any]:
        """Options under which a new file gets the column types of the training file.

        Columns that are not needed stay text, so that nothing in them can stop a prediction.
        """
        if not hasattr(self, "layout_"):
            return reading
        layout = Layout.from_dict(self.layout_)
        needed = {*self.encoder_.feature_sources_, *([self.target] if needs_target else [])}
        columns = [
            one if one.name in needed else Column(one.name, "text") for one in layout.columns
        ]
        return {"like": replace(layout, columns=tuple(columns)), **reading}

    def _from_stored(self, fields: dict[str, Any]) -> None:
        super()._from_stored(fields)
        last = self.model_
        while hasattr(last, "steps"):  # asked of a Pipeline, each level would triple the work
            last = last.steps[-1][1]
        require(hasattr(last, "fit"), "Its last step is not a model.")
        check_is_fitted(last)
        can_answer = hasattr(self.model_, "predict") or hasattr(self.model_, "transform")
        require(can_answer, "Its model can neither predict nor transform.")
        if "layout_" in fields:
            Layout.from_dict(self.layout_)
            require(self.encoder_ is not None, "It has the layout of a table, but no encoder.")
        shares = fields.get("importances_", {})
        is_shares = isinstance(shares, dict) and all(isinstance(v, float) for v in shares.values())
        require(is_shares, "Its importances are not numbers by column.")

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self.model)
        tags.estimator_type, tags.target_tags = inner.estimator_type, inner.target_tags
        tags.classifier_tags, tags.regressor_tags = inner.classifier_tags, inner.regressor_tags
        tags.input_tags.sparse, tags.input_tags.allow_nan = False, True
        return tags


def as_table_model(model: Any) -> TableModel:
    """Any fitted predictor as a TableModel, so that one saved from Python serves commands too."""
    if not hasattr(model, "predict"):
        raise ValueError(f"A {type(model).__name__} is not a model that predicts.")
    check_is_fitted(model)
    if isinstance(model, TableModel):
        return model
    encoder = None
    if isinstance(model, Pipeline) and isinstance(model[0], TableEncoder):
        encoder, model = model[0], model[1:] if len(model) > 2 else model[1]
    wrapped = TableModel(model)
    wrapped.encoder_, wrapped.model_ = encoder, model
    wrapped.target_offset_, wrapped.target_scale_ = 0.0, 1.0
    return wrapped


def as_supervised(model: Any) -> TableModel:
    """``as_table_model``, for the jobs that judge a model by its answers."""
    model = as_table_model(model)
    if not (is_classifier(model) or is_regressor(model)):
        name = type(model.model_).__name__
        raise ValueError(f"A {name} has no target, so only predict can use it.")
    return model
