"""The lab's methods as scikit-learn estimators. They train in memory, and write no file."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from lab.config import Config, Preprocessing
from lab.data.domain import Split
from lab.data.problem import Problem
from lab.data.readers.arrays import domain_of_arrays
from lab.data.readers.inputs import read_inputs
from lab.data.readers.sheets import tidy
from lab.data.readers.tables import frame_domains
from lab.errors import ConfigError, DataWarning
from lab.methods import requested_method
from lab.methods.base import Method
from lab.training.calibration import Calibration
from lab.training.device import choose_device
from lab.training.evaluation import infer
from lab.training.fit import fit
from lab.training.resolve import configure
from lab.training.setup import Pipeline, make_loaders, with_lengths
from lab.training.state import Callback

_NAMES = Path("X"), Path("X_target")  # what messages call the two domains
_LABEL = "class index of y"


def _is_table(x: Any) -> bool:
    """Whether ``x`` is a frame that says more than an array could: by its columns' names, or by text or gaps."""
    return isinstance(x, pd.DataFrame) and (
        any(isinstance(name, str) for name in x.columns)
        or not all(map(pd.api.types.is_numeric_dtype, x.dtypes))
        or x.isna().any(axis=None)
    )


class AdaptiveClassifier(ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier that learns from labelled ``X`` and adapts to unlabelled ``X_target``.

    Parameters
    ----------
    method : str or type, optional
        Any closed-set method. By default, the one that ``lab.train`` uses on your own data.
    settings : dict, optional
        Settings and the method's options, as ``lab.train`` takes them.
    random_state : int, RandomState or None
        Seeds training.
    device : str
        ``"auto"``, ``"cpu"``, ``"mps"``, ``"cuda"`` or ``"cuda:N"``.
    callbacks : list of Callback
        They follow training. There is no evaluation, so ``on_evaluation`` is not called.

    Attributes
    ----------
    classes_ : ndarray of shape (K,)
        The labels, in their own type and in the order of ``predict_proba``'s columns.
    model_ : torch.nn.Module
        The adapted network.
    findings_ : dict
        What the method says about its work, if anything.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(200, 4))
    >>> y, X_new = X[:, 0] > 0, X + 0.3
    >>> model = lab.AdaptiveClassifier(method="muda").fit(X, y, X_target=X_new)
    >>> model.predict(X_new[:3])
    """

    __metadata_request__fit = {"X_target": True}  # so that a Pipeline's transform_input can route it here

    def __init__(
        self,
        method: str | type[Method] | None = None,
        *,
        settings: dict[str, Any] | None = None,
        random_state: Any = 0,
        device: str = "auto",
        callbacks: Sequence[Callback] = (),
    ) -> None:
        self.method, self.settings, self.random_state = method, settings, random_state
        self.device, self.callbacks = device, callbacks

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.three_d_array = True
        return tags

    def fit(self, X: Any, y: Any, X_target: Any = None) -> Self:  # noqa: N803
        """Train on the source, and adapt to the target.

        Parameters
        ----------
        X : array of shape (N, D) or (N, H, W, C), or data frame
            The source's inputs. A frame is read as a user's table is, with any ``roles`` in ``settings``.
        y : array of shape (N,)
            Their labels.
        X_target : like X, optional
            The target's inputs. Without them, training ends after pre-training.

        Returns
        -------
        AdaptiveClassifier
            This estimator.

        Examples
        --------
        >>> lab.AdaptiveClassifier().fit(X, y, X_target=X_new).score(X_new, y)
        """
        self._columns = list(X.columns) if isinstance(X, pd.DataFrame) and any(map(_is_table, (X, X_target))) else None
        source = self._checked(X, reset=True)
        if y is None:
            raise ConfigError("AdaptiveClassifier requires y to be passed, but the target y is None.")
        check_consistent_length(source, y := check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None))
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ConfigError("y holds only one class. A classifier needs at least two.")
        target = source if X_target is None else self._checked(X_target, reset=False)

        if isinstance(source, pd.DataFrame):
            frames = [tidy(source, "X").assign(**{_LABEL: labels}), tidy(target, "X_target")]
            reading = Config(label_column=_LABEL, roles=(self.settings or {}).get("roles"))
            domains, table = frame_domains(frames, _NAMES, reading)
            for note in domains[0].notes[1:]:  # the first only names the label column
                warnings.warn(note, DataWarning, stacklevel=2)
        else:
            arrays = ({"x": source, "y": labels}, {"x": target})
            domains, table = list(map(domain_of_arrays, arrays, _NAMES)), Preprocessing()
        problem = replace(Problem.of(domains[:1], domains[1]), table=table)

        config = with_lengths(self._config({domain.kind for domain in domains}, adapts=X_target is not None), problem)
        self.pipeline_ = Pipeline.choose(config, problem, choose_device(self.device, config.network), cached=False)
        data = make_loaders(problem, self.pipeline_, self.callbacks)[0]
        state = fit(self.pipeline_, data, [Calibration(), *self.callbacks])
        self.model_, self.findings_ = state.model, state.method.findings()
        if self.pipeline_.preprocessing.features and self.pipeline_.device.type == "cpu":
            self.model_.double()  # as scikit-learn expects, a row's answer then agrees to 1e-7 in any batch
        return self

    def predict_proba(self, X: Any) -> np.ndarray:  # noqa: N803
        """Give each class's probability, for inputs from the target domain.

        Parameters
        ----------
        X : like the X of ``fit``
            N inputs.

        Returns
        -------
        ndarray of shape (N, K)
            One column for each of ``classes_``.

        Examples
        --------
        >>> model.predict_proba(X_new[:3])
        """
        check_is_fitted(self)
        splits: Any = read_inputs(self._checked(X, reset=False), self.pipeline_.preprocessing)
        scores = np.concatenate([self._scores(split) for split in splits], dtype=np.float64)
        return scores / scores.sum(axis=1, keepdims=True)  # type: ignore[no-any-return]

    def predict(self, X: Any) -> np.ndarray:  # noqa: N803
        """Classify inputs from the target domain.

        Parameters
        ----------
        X : like the X of ``fit``
            N inputs.

        Returns
        -------
        ndarray of shape (N,)
            Labels, in the type that ``y`` had.

        Examples
        --------
        >>> model.predict(X_new[:3])
        """
        indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[indices]  # type: ignore[no-any-return]

    def _scores(self, split: Split) -> np.ndarray:
        dtype = next(self.model_.parameters()).dtype
        return infer(self.model_, (x.to(dtype) for x in self.pipeline_.loader(split).clean())).scores

    def _checked(self, x: Any, reset: bool) -> Any:
        """``x`` as a frame if the estimator reads tables, and otherwise as a dense array of finite numbers."""
        if self._columns is not None and isinstance(x, pd.DataFrame):
            return validate_data(self, x, reset=reset, skip_check_array=True)
        if self._columns is not None:
            return pd.DataFrame(
                validate_data(self, x, reset=False, dtype=None, ensure_all_finite=False), columns=self._columns
            )
        x = validate_data(self, x, reset=reset, accept_sparse="csr", allow_nd=True, order="C")
        return x.toarray() if hasattr(x, "toarray") else x

    def _config(self, kinds: set[Any], adapts: bool) -> Config:
        seed = self.random_state
        seed = seed if isinstance(seed, int | np.integer) else check_random_state(seed).randint(2**31)
        request = {"source": ["X"], "target": "X_target", "recipe": "quick", "seed": int(seed), "device": self.device}
        settings = dict(self.settings or {}) | ({} if adapts else {"adapt_steps": 0})
        config = configure(kinds, request, self.method, settings)
        if config.universal or requested_method(config.method).oracle:
            raise ConfigError(f"{config.method} is not a closed-set method with these settings. Use lab.train for it.")
        return config
